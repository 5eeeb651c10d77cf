"""Chooses each row's class from its probabilities."""

from typing import NamedTuple

import numpy as np

from streamnb.inputs.batch import Array

NO_CLASS = -1
# Stand-ins for a probability, which force a class to win or to lose.
_CHOSEN, _PASSED_OVER, _UNKNOWN = 2, -1, -2


class DecisionRule(NamedTuple):
    positive: str | None = None
    threshold: float | None = None
    """Choose `positive` when it is at least this likely, and otherwise the best other class."""
    explain: int = 0
    """How many shares of the log-odds to give with each decision."""


def decide(
    proba: Array, is_known: Array, classes: list[str], order: list[int], rule: DecisionRule
) -> Array:
    """Each row's predicted column. A tie goes to the column that comes first in `order`."""
    if not classes:
        return np.full(len(proba), NO_CLASS)
    ranked = proba[:, order]
    if rule.threshold is not None and rule.positive in classes:
        column = order.index(classes.index(rule.positive))
        ranked[:, column] = np.where(ranked[:, column] >= rule.threshold, _CHOSEN, _PASSED_OVER)
    if is_known.all():
        return np.array(order)[ranked.argmax(axis=1)]  # type: ignore[no-any-return]
    ranked[~is_known[:, order]] = _UNKNOWN
    return np.where(is_known.any(axis=1), np.array(order)[ranked.argmax(axis=1)], NO_CLASS)
