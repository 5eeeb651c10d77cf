"""Serves a worker's /metrics, /livez and /readyz."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from ..errors import StreamError
from ..processing.labels import class_named
from ..processing.outcome import Outcome
from .monitor import Monitor

STUCK_AFTER = 60.0
"""Seconds. Every wait for a broker ends sooner, so only a stuck loop is silent for this long."""
_MOST_CLASSES = 20
_BUCKETS = np.array([0.025, 0.05, 0.1, 0.15, 0.25, 0.5, 1, 2.5, 10, 60, 600, np.inf])
_OUTCOMES = {"predicted": "predicted", "rejected": "rejected", "tombstone": "tombstones"}
_COUNTERS = {
    "labels": ("labelled", "Labels scored against their prediction."),
    "unseen_events": ("unseen", "Predicted events that had a never-seen value."),
    "expired_events": ("expired", "Events whose label window closed with no label."),
    "expired_labels": ("unmatched_labels", "Labels that found no event."),
    "evicted": ("evicted", "Events that were not kept for their labels, because of --max-waiting."),
    "aborted_transactions": ("aborted", "Transactions that failed or had an unknown outcome."),
}
_GAUGES = {
    "lag": "Offsets not yet processed in this worker's partitions.",
    "waiting": "Events and labels that wait for each other.",
    "checkpoint_age_seconds": "How long lessons have gone without a checkpoint.",
    "model_learnt": "Labelled events behind the model.",
    "model_bytes": "Memory that the model's counts take.",
    "model_classes": "Classes in the model.",
    "model_features": "Features in the model.",
    "model_values": "Categories and tokens in the model.",
    "model_evicted_classes": "Classes that the model has evicted, each seen only once.",
    "model_evicted_features": "Features that the model has evicted.",
    "model_evicted_values": "Categories and tokens that the model has evicted.",
    "model_conflicts": "Labelled rows that the model did not learn.",
}


class _Collector:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._latencies, self._total_latency = np.zeros(len(_BUCKETS), np.int64), 0.0
        monitor.observers.append(self._time)

    def _time(self, outcome: Outcome) -> None:
        seconds = np.maximum(
            time.time() - np.fromiter(filter(None, outcome.records.timestamps), float) / 1000, 0
        )
        self._latencies = self._latencies + np.bincount(
            np.searchsorted(_BUCKETS, seconds), minlength=len(_BUCKETS)
        )
        self._total_latency += seconds.sum()

    def collect(self) -> Iterator[Metric]:
        counters, gauges = self._monitor.counters.copy(), self._monitor.gauges
        events = CounterMetricFamily(
            "streamnb_events", "Committed records, by outcome.", labels=["outcome"]
        )
        for outcome, name in _OUTCOMES.items():
            events.add_metric([outcome], counters[name])
        yield events
        for metric, (name, description) in _COUNTERS.items():
            yield CounterMetricFamily(f"streamnb_{metric}", description, counters[name])
        for name, description in _GAUGES.items():
            yield GaugeMetricFamily(f"streamnb_{name}", description, gauges.get(name, 0))
        yield GaugeMetricFamily(
            "streamnb_ready", "Whether /readyz succeeds.", self._monitor.is_ready
        )
        bounds = [str(bound).replace("inf", "+Inf") for bound in _BUCKETS]
        buckets = list(zip(bounds, np.cumsum(self._latencies).tolist(), strict=True))
        description = "From an event's timestamp to its committed prediction."
        yield HistogramMetricFamily(
            "streamnb_latency_seconds", description, buckets, self._total_latency
        )
        yield from self._rolling()

    def _rolling(self) -> Iterator[Metric]:
        summary = self._monitor.rolling().summary()
        over = "over the last 10,000 labels or so."
        for measure in ("accuracy", "log_loss"):
            yield GaugeMetricFamily(
                f"streamnb_rolling_{measure}", f"The {measure} {over}", summary[measure]
            )
        positive = class_named(self._monitor.positive, summary["classes"])
        classes = sorted(
            summary["classes"].items(),
            key=lambda item: (item[0] != positive, -item[1]["labelled"]),
        )
        for measure in ("precision", "recall"):
            family = GaugeMetricFamily(
                f"streamnb_rolling_{measure}",
                f"The commonest classes' {measure} {over}",
                labels=["class"],
            )
            for name, scores in classes[:_MOST_CLASSES]:
                if scores[measure] is not None:
                    family.add_metric([name], scores[measure])
            yield family


@contextmanager
def serving(monitor: Monitor, host: str, port: int) -> Iterator[None]:
    registry = CollectorRegistry()
    registry.register(_Collector(monitor))

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            is_live = monitor.silence() < STUCK_AFTER
            checks = {"/livez": is_live, "/readyz": is_live and monitor.is_ready}
            path, status, body = self.path.partition("?")[0], 404, b"not found\n"
            if path == "/metrics":
                status, body = 200, generate_latest(registry)
            elif path in checks:
                status, body = (200, b"ok\n") if checks[path] else (503, b"not ok\n")
            self.send_response(status)
            self.send_header("Content-Type", CONTENT_TYPE_PLAIN_0_0_4)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

    try:
        server = Server((host, port), Handler)
    except OSError as error:
        raise StreamError(f"can't serve metrics on {host}:{port}: {error.strerror}") from None
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with server:
        try:
            yield
        finally:
            server.shutdown()
