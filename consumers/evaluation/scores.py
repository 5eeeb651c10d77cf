"""Running scores of predictions against labels, in constant memory."""

from collections import Counter
from typing import Any

import numpy as np

from streamnb.records import Array

from ..processing.labels import class_named
from ..processing.scored import Scored

CALIBRATION_BINS = 10
OTHERS = "(others)"
"""Stands for the rarest labels, once there are too many to score each."""
MOST_CLASSES = 1000
# Average precision needs a ranking. Bins of the log-odds, finest near even odds, stand in for it.
_RANK_BINS, _LARGEST_LOG_ODDS = 1 << 17, 750.0


class Scores:
    def __init__(self, positive: str | None = None, most_classes: int = 0) -> None:
        self.positive, self._most_classes = positive, max(most_classes, MOST_CLASSES)
        self._names: set[str | None] = set()
        self.confusion: Counter[tuple[Any, str | None]] = Counter()
        """By label and prediction."""
        self.calibration = np.zeros((3, CALIBRATION_BINS))
        """For each bin of the predicted class's probability: events, that probability, hits."""
        self._loss = 0.0
        self._hits = self._repeats = 0
        self._ranks = np.zeros((2, _RANK_BINS if positive is not None else 0))

    @classmethod
    def pooled(cls, parts: list["Scores"]) -> "Scores":
        whole = cls()
        for part in parts:
            whole.confusion.update(dict(part.confusion))  # a copy, as another thread may be adding
            whole.calibration += part.calibration
            whole._loss += part._loss
            whole._hits += part._hits
            whole._repeats += part._repeats
        return whole

    def add(self, scored: Scored) -> None:
        if not len(scored.labels):
            return
        hits, losses = scored.hits_and_losses()
        names = [None, *scored.classes]
        pairs = np.unique(
            (scored.labels + 1) * len(names) + scored.decisions + 1, return_counts=True
        )
        for pair, count in np.transpose(pairs).tolist():
            cell = names[pair // len(names)], names[pair % len(names)]
            self.confusion[cell] += count
            self._names.update(cell)
        if len(self._names) > 1.5 * self._most_classes:
            self._pool_the_rarest()
        self._hits += int(hits.sum())
        self._loss += float(losses.sum())
        self._repeats += int(scored.repeats.sum())
        self._add_calibration(scored, hits)
        if self.positive is not None:
            self._add_ranks(scored)

    def _pool_the_rarest(self) -> None:
        """Among labels of equal count the newest are kept, since they may yet prove common."""
        sizes: Counter[str | None] = Counter()
        for (label, _), count in reversed(self.confusion.items()):
            sizes[label] += count
        self._names = {name for name, _ in sizes.most_common(self._most_classes)}
        self._names |= {None, class_named(self.positive, sizes)}
        pooled: Counter[Any] = Counter()
        for cell, count in self.confusion.items():
            pooled[tuple(name if name in self._names else OTHERS for name in cell)] += count
        self.confusion = pooled

    def _add_calibration(self, scored: Scored, hits: Array) -> None:
        made = np.flatnonzero(scored.decisions >= 0)
        confidence = scored.proba[made, scored.decisions[made]]
        bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
        for totals, weights in zip(self.calibration, (None, confidence, hits[made]), strict=True):
            totals += np.bincount(bins, weights, CALIBRATION_BINS)

    def _add_ranks(self, scored: Scored) -> None:
        positive = class_named(self.positive, scored.classes)
        column = [*scored.classes, positive].index(positive)
        is_known = column < scored.proba.shape[1]
        p = scored.proba[:, column] if is_known else np.zeros(len(scored.labels))
        with np.errstate(divide="ignore"):
            odds = np.clip(np.log(p) - np.log1p(-p), -_LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS)
        place = (1 - np.arcsinh(odds) / np.arcsinh(_LARGEST_LOG_ODDS)) / 2
        is_positive = (scored.labels == column).astype(np.intp)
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
        right.pop(OTHERS, None)  # one rare label predicted for another lands in that cell too
        commonest = max((count for name, count in actual.items() if name != OTHERS), default=0)
        events, confidence, hits = self.calibration
        return {
            "labelled": labelled,
            "accuracy": _ratio(self._hits, labelled),
            "log_loss": _ratio(self._loss, labelled - predicted[None]),
            "calibration_error": _ratio(np.abs(confidence - hits).sum(), events.sum()),
            **({} if self.positive is None else {"average_precision": self._average_precision()}),
            "baselines": {
                "majority": _ratio(commonest, labelled),
                "repeat_last_label": _ratio(self._repeats, labelled),
            },
            "classes": {
                name: {
                    "labelled": actual[name],
                    "precision": _ratio(right.get(name), predicted[name]),
                    "recall": _ratio(right.get(name), actual[name]),
                }
                for name in names
            },
        }

    def _average_precision(self) -> float | None:
        positives, events = self._ranks[1], self._ranks.sum(axis=0)
        precision = np.cumsum(positives) / np.maximum(np.cumsum(events), 1)
        return _ratio((precision * positives).sum(), positives.sum())


def _ratio(part: float | None, whole: float) -> float | None:
    return float(part / whole) if whole and part is not None else None
