"""Running scores of predictions against labels, in constant memory."""

from collections import Counter
from collections.abc import Sequence
from operator import eq
from typing import Any, NamedTuple

import numpy as np

from streamnb.batches.layout import Array

CLIP = 1e-15
CALIBRATION_BINS = 10
# Average precision needs a ranking. Bins of the log-odds, finest near even odds, stand in for it.
_RANK_BINS, _LARGEST_LOG_ODDS = 1 << 17, 750.0


class Scored(NamedTuple):
    """Predictions whose labels are known, by column."""

    classes: list[str]
    proba: Array
    decisions: Array
    labels: Sequence[Any]
    baselines: Sequence[str | None]
    """The last label known when each prediction was made."""

    def between(self, start: int, stop: int) -> "Scored":
        return Scored(self.classes, *(column[start:stop] for column in self[1:]))  # type: ignore[arg-type]

    def columns(self) -> Array:
        """Each label's column. One past the last stands for a class that the model lacked."""
        column = dict.fromkeys(self.labels, len(self.classes))
        column |= {name: index for index, name in enumerate(self.classes)}
        return np.fromiter(map(column.__getitem__, self.labels), np.intp, len(self.labels))

    def hits_and_losses(self) -> tuple[Array, Array]:
        columns = self.columns()
        rows = np.flatnonzero(columns < len(self.classes))
        likelihood = np.zeros(len(columns))
        likelihood[rows] = self.proba[rows, columns[rows]]
        return self.decisions == columns, -np.log(np.maximum(likelihood, CLIP))


class Scores:
    def __init__(self, positive: str | None = None) -> None:
        self.positive = positive
        self.confusion: Counter[tuple[str, str | None]] = Counter()
        """By label and prediction."""
        self.calibration = np.zeros((3, CALIBRATION_BINS))
        """For each bin of the likeliest class's probability: events, that probability, hits."""
        self._loss = 0.0
        self._repeats = 0
        self._ranks = np.zeros((2, _RANK_BINS if positive is not None else 0))

    @classmethod
    def pooled(cls, parts: list["Scores"]) -> "Scores":
        whole = cls()
        for part in parts:
            whole.confusion.update(dict(part.confusion))  # a copy, as another thread may be adding
            whole.calibration += part.calibration
            whole._loss += part._loss
            whole._repeats += part._repeats
        return whole

    def add(self, scored: Scored) -> None:
        if not scored.labels:
            return
        hits, losses = scored.hits_and_losses()
        predicted = map([*scored.classes, None].__getitem__, scored.decisions.tolist())
        self.confusion.update(zip(scored.labels, predicted, strict=True))
        self._loss += float(losses.sum())
        self._repeats += sum(map(eq, scored.labels, scored.baselines))
        if scored.classes:
            self._add_calibration(scored, hits)
        if self.positive is not None:
            self._add_ranks(scored)

    def _add_calibration(self, scored: Scored, hits: Array) -> None:
        made = np.flatnonzero(scored.decisions >= 0)
        confidence = scored.proba[made, scored.decisions[made]]
        bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
        for totals, weights in zip(self.calibration, (None, confidence, hits[made]), strict=True):
            totals += np.bincount(bins, weights, CALIBRATION_BINS)

    def _add_ranks(self, scored: Scored) -> None:
        known = self.positive in scored.classes
        column = scored.classes.index(self.positive) if self.positive and known else None
        p = np.zeros(len(scored.labels)) if column is None else scored.proba[:, column]
        with np.errstate(divide="ignore"):
            odds = np.clip(np.log(p) - np.log1p(-p), -_LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS)
        place = (1 - np.arcsinh(odds) / np.arcsinh(_LARGEST_LOG_ODDS)) / 2
        is_positive = np.array([label == self.positive for label in scored.labels], np.intp)
        np.add.at(self._ranks, (is_positive, (place * (_RANK_BINS - 1)).astype(np.intp)), 1)

    def summary(self) -> dict[str, Any]:
        actual: Counter[str] = Counter()
        predicted: Counter[str | None] = Counter()
        for (label, prediction), count in self.confusion.items():
            actual[label] += count
            predicted[prediction] += count
        labelled = actual.total()
        names = sorted({*actual, *filter(None, predicted)})
        right = {name: self.confusion[name, name] for name in names}
        events, confidence, hits = self.calibration
        return {
            "labelled": labelled,
            "accuracy": _ratio(sum(right.values()), labelled),
            "log_loss": _ratio(self._loss, labelled),
            "calibration_error": _ratio(np.abs(confidence - hits).sum(), events.sum()),
            **({} if self.positive is None else {"average_precision": self._average_precision()}),
            "baselines": {
                "majority": _ratio(max(actual.values(), default=0), labelled),
                "repeat_last_label": _ratio(self._repeats, labelled),
            },
            "classes": {
                name: {
                    "labelled": actual[name],
                    "precision": _ratio(right[name], predicted[name]),
                    "recall": _ratio(right[name], actual[name]),
                }
                for name in names
            },
        }

    def _average_precision(self) -> float | None:
        positives, events = self._ranks[1], self._ranks.sum(axis=0)
        precision = np.cumsum(positives) / np.maximum(np.cumsum(events), 1)
        return _ratio((precision * positives).sum(), positives.sum())


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
