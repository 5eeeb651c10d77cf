"""Probabilities become decisions, and the predictions that users see."""

from collections.abc import Iterator, Sequence
from itertools import islice, repeat
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamnb.batches.layout import Array

from ..options import Options
from ..records import Records, picked

NO_CLASS = -1


class Prediction(msgspec.Struct, gc=False, omit_defaults=True):
    id: Any
    prediction: str | None
    proba: dict[str, float]
    n_learnt: int
    unseen: Sequence[str]
    topic: str | None
    partition: int | None
    offset: int
    explanation: dict[str, float | None] | None = None


class Verdicts(NamedTuple):
    """What the model said of some events, by column."""

    classes: list[str]
    proba: Array
    decisions: Array
    """An index into `classes`, or NO_CLASS."""
    n_classes: Array
    """How many of `classes` the model knew at the time."""
    n_learnt: Array
    unseen: Sequence[Sequence[str]]
    explanations: Sequence[Any]

    def taken(self, rows: Sequence[int]) -> "Verdicts":
        index = np.asarray(rows, np.intp)
        return self._replace(
            proba=self.proba[index],
            decisions=self.decisions[index],
            n_classes=self.n_classes[index],
            n_learnt=self.n_learnt[index],
            unseen=picked(self.unseen, rows),
            explanations=picked(self.explanations, rows),
        )

    def predictions(self, ids: Sequence[Any], records: Records) -> Iterator[Prediction]:
        decisions = np.array([*self.classes, None], object)[self.decisions].tolist()
        said = (decisions, self._dictionaries(), self.n_learnt.tolist(), self.unseen)
        place = (records.topics, records.partitions, records.offsets)
        return map(Prediction, ids, *said, *place, self.explanations)

    def _dictionaries(self) -> Iterator[dict[str, float]]:
        classes, proba = self.classes, self.proba
        if len(classes) == 2 and (self.n_classes == 2).all():  # usual, and three times as fast
            (first, second), pairs = classes, zip(*proba.T.tolist(), strict=True)
            return ({first: p, second: q} for p, q in pairs)
        known = map(islice, repeat(classes), self.n_classes.tolist())
        return map(dict, map(zip, known, map(np.ndarray.tolist, proba)))


def decide(
    proba: Array, n_classes: Array, classes: list[str], order: list[int], options: Options
) -> Array:
    """Each row's predicted column. `order` lists the columns as ties are settled."""
    if not classes:
        return np.full(len(proba), NO_CLASS)
    ranked = proba[:, order]
    if options.threshold is not None and options.positive in classes:
        column = order.index(classes.index(options.positive))
        ranked[:, column] = np.where(ranked[:, column] >= options.threshold, 2, -1)
    if (n_classes < len(classes)).any():
        ranked[np.array(order) >= n_classes[:, np.newaxis]] = -2
    return np.where(n_classes > 0, np.array(order)[ranked.argmax(axis=1)], NO_CLASS)
