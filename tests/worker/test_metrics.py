import signal
import socket
import threading
import urllib.error
import urllib.request

from prometheus_client.parser import text_string_to_metric_families

from streamnb_consumers import Connection, Deployment, Options, Worker
from streamnb_consumers.worker import metrics
from tests.support import topics
from tests.support.broker import free_port
from tests.support.streams import events


def get(port, path):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            f"http://127.0.0.1:{port}{path}"
        ) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, ""


def scrape(port):
    families = text_string_to_metric_families(get(port, "/metrics")[1])
    return {
        (s.name.removeprefix("streamnb_"), *s.labels.values()): s.value
        for family in families
        for s in family.samples
    }


def test_metrics_count_what_was_committed_and_keep_labels_bounded(site):
    odd = [{"label": f'c{index} "}}\n'} for index in range(100)]
    site.create().send([*events(500), b"junk", None, *odd])
    worker = site.start("--metrics-port", port := free_port())
    found = topics.wait_for(lambda: (found := scrape(port))["model_learnt",] == 600 and found)
    assert [
        found["events_total", outcome] for outcome in ("predicted", "rejected", "tombstone")
    ] == [600, 1, 1]
    assert (found["lag",], found["latency_seconds_count",], found["model_classes",]) == (
        0,
        600,
        103,
    )
    truth = [event["label"] for event in (*events(500), *odd)]
    hits = sum(p["prediction"] == label for p, label in zip(site.predictions(), truth, strict=True))
    assert found["rolling_accuracy",] == hits / 600
    assert found["unseen_events_total",] == sum(bool(p["unseen"]) for p in site.predictions())
    assert sum(name == "rolling_recall" for name, *_ in found) == 20
    assert [get(port, path)[0] for path in ("/livez", "/readyz", "/other")] == [200, 200, 404]
    with socket.socket() as probe:  # it listens on 127.0.0.1 alone
        assert probe.connect_ex(("127.0.0.2", port)) != 0
    site.stop(worker)


def test_evictions_are_logged_and_measured(site):
    site.create().send({"label": f"junk{index}"} for index in range(1100))
    worker = site.start("--model", "naive", "--metrics-port", port := free_port())
    found = topics.wait_for(lambda: (found := scrape(port))["model_learnt",] == 1100 and found)
    evicted = int(found["model_evicted_classes",])
    assert evicted == 1100 - found["model_classes",] > 0
    assert f"the model has evicted {evicted:,} classes" in site.stop(worker)


def test_a_worker_whose_broker_is_away_is_live_but_not_ready(site, broker):
    worker = site.create().start("--metrics-port", port := free_port())
    broker.process.send_signal(signal.SIGSTOP)
    try:
        topics.wait_for(lambda: get(port, "/readyz")[0] == 503)
        assert get(port, "/livez")[0] == 200
    finally:
        broker.process.send_signal(signal.SIGCONT)
    site.send(events(5)).await_predictions(5)
    assert get(port, "/readyz")[0] == 200
    site.stop(worker)


def test_a_stuck_loop_fails_liveness(site, client, monkeypatch):
    monkeypatch.setattr(metrics, "STUCK_AFTER", 1.0)
    release, stop, port = threading.Event(), threading.Event(), free_port()
    site.create().send([b"x"])
    options = Options(decoder=lambda raw: release.wait() and {})
    worker = Worker(
        Connection(site.address, client=client), Deployment(site.topic, site.group), options=options
    )
    running = threading.Thread(target=worker.run, args=[stop], daemon=True)
    with metrics.serving(worker.monitor, "127.0.0.1", port):
        running.start()
        topics.wait_for(lambda: worker.monitor.is_ready and get(port, "/livez")[0] == 503)
        release.set()
        topics.wait_for(lambda: get(port, "/livez")[0] == 200)
    stop.set()
    running.join()
