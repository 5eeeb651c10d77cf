"""Predictions paired with the labels that they are to be scored against."""

from typing import Any, NamedTuple, Self

import numpy as np

from streamnb.records import NO_CLASS, Array, Labels

CLIP = 1e-15


class Scored(NamedTuple):
    """Predictions whose labels are known, by column."""

    classes: list[Any]
    """Those of `proba`, then the labels that the model lacked."""
    proba: Array
    decisions: Array
    labels: Array
    """With `decisions`, indices into `classes`."""
    repeats: Array
    """Whether each label was the last one known when its prediction was made."""

    @classmethod
    def of(
        cls, classes: list[str], proba: Array, decisions: Array, labels: Labels, repeats: Array
    ) -> Self:
        codes, names = labels.renamed(labels.names, first=classes)
        return cls(names, proba, decisions, codes, repeats)

    def between(self, start: int, stop: int) -> "Scored":
        return Scored(self.classes, *(column[start:stop] for column in self[1:]))

    def hits_and_losses(self) -> tuple[Array, Array]:
        """A row with no prediction is a miss, and has no loss: leave it out of any mean."""
        rows = np.flatnonzero(self.labels < self.proba.shape[1])
        likelihood = np.zeros(len(self.labels))
        likelihood[rows] = self.proba[rows, self.labels[rows]]
        losses = -np.log(np.maximum(likelihood, CLIP))
        return self.decisions == self.labels, np.where(self.decisions == NO_CLASS, 0, losses)
