"""What a worker has done since it started, for the status line and for metrics."""

import logging
from collections import Counter, deque
from collections.abc import Callable

from streamnb import Model

from ..evaluation.caveats import mostly_rejected
from ..evaluation.diagnostics import Diagnostics
from ..evaluation.display import evictions
from ..evaluation.scores import Scores
from ..processing.join_buffer import JoinBuffer
from ..processing.outcome import Outcome
from ..processing.scored import Scored
from ..records import log_rejects
from .replica import Replica

log = logging.getLogger("streamnb")
_STATUS_EVERY = 30.0
_ROLLING_PARTS, _PART_LABELS = 10, 1000


class Monitor:
    def __init__(self, clock: Callable[[], float], positive: str | None) -> None:
        self.positive = positive
        self.counters: Counter[str] = Counter()
        self.gauges: dict[str, float] = {}
        self.is_ready = False
        self.last_beat = clock()
        self.diagnostics = Diagnostics()
        self.observers: list[Callable[[Outcome], object]] = []
        self._clock, self._checkpoint = clock, (-1, clock())
        self._evictions: dict[str, int] = {}
        self._reported_evictions = ""
        self._recent: deque[Scores] = deque([Scores()], _ROLLING_PARTS)
        self._reported, self._reported_at = Counter[str](), clock()

    def silence(self) -> float:
        """Seconds since the worker's loop last came round."""
        return self._clock() - self.last_beat

    def committed(self, outcome: Outcome) -> None:
        log_rejects(outcome.rejects, self.counters["rejected"] - self._reported["rejected"])
        if outcome.counters["evicted"] and self.counters["evicted"] == self._reported["evicted"]:
            log.warning("--max-waiting is reached: only a sample of the events will be learnt")
        self.counters = (
            self.counters + outcome.counters + Counter(labelled=len(outcome.scored.labels))
        )
        self._roll(outcome.scored)
        for observe in self.observers:
            observe(outcome)

    def _roll(self, scored: Scored) -> None:
        """The last ten thousand labels or so, in parts that drop off one at a time."""
        size = len(scored.labels)
        for start in range(max(size - _ROLLING_PARTS * _PART_LABELS, 0), size, _PART_LABELS):
            if self._recent[-1].confusion.total() >= _PART_LABELS:
                self._recent.append(Scores())
            self._recent[-1].add(scored.between(start, start + _PART_LABELS))

    def measure(self, model: Model, replica: Replica, lag: int, waiting: list[JoinBuffer]) -> None:
        if not replica.backlog.lessons or replica.checkpoints[-1] != self._checkpoint[0]:
            self._checkpoint = replica.checkpoints[-1], self._clock()
        self._evictions = model.evictions
        self.gauges = {
            "checkpoint_age_seconds": self._clock() - self._checkpoint[1],
            "lag": lag,
            "model_learnt": model.n_learnt,
            "model_conflicts": replica.conflicts,
            **{f"model_{name}": size for name, size in model.size._asdict().items()},
            **{f"model_evicted_{what}": count for what, count in self._evictions.items()},
            **({"waiting": sum(buffer.state.waiting for buffer in waiting)} if waiting else {}),
        }

    def rolling(self) -> Scores:
        return Scores.pooled(list(self._recent))

    def report(self, force: bool = False) -> None:
        """Log a status line, if one is due and anything has happened since the last."""
        seconds = self._clock() - self._reported_at
        if not (force or (seconds >= _STATUS_EVERY and self.counters != self._reported)):
            return
        counters, summary = self.counters, self.rolling().summary()
        rate = (counters["predicted"] - self._reported["predicted"]) / max(seconds, 1e-9)
        status = {name: counters[name] for name in ("predicted", "labelled", "rejected")}
        status |= {
            name: counters[name] for name in ("tombstones", "expired", "evicted") if counters[name]
        }
        status |= {
            name: int(self.gauges[name]) for name in ("waiting", "lag") if name in self.gauges
        }
        line = (
            ", ".join(f"{count:,} {name}" for name, count in status.items())
            + f", {rate:,.0f} events/s"
        )
        if summary["labelled"]:
            line += f", rolling accuracy {summary['accuracy']:.1%}"
        if summary["log_loss"] is not None:
            line += f" and log loss {summary['log_loss']:.3f}"
        figures = {"rate": rate, "accuracy": summary["accuracy"], "log_loss": summary["log_loss"]}
        log.info("%s", line, extra={"fields": status | figures})
        if (evicted := evictions(self._evictions)) not in ("", self._reported_evictions):
            log.warning("in all, the model has %s", evicted, extra={"fields": self._evictions})
            self._reported_evictions = evicted
        recent = counters - self._reported
        for caveat in mostly_rejected(recent["rejected"], recent["rejected"] + recent["predicted"]):
            log.warning("%s", caveat["message"])
        self._reported, self._reported_at = counters.copy(), self._clock()
