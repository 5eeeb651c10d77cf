"""Takes back a label that an event was learnt with, once it has been learnt with the right one."""

from functools import cache
from typing import Any, NamedTuple

from streamnb.counts.gathering import gather
from streamnb.counts.layout import MEAN, VARIANCE, WEIGHT, Counts
from streamnb.counts.terms import NUMBER
from streamnb.inputs.batch import Struct
from streamnb.jit.arguments import Arguments, content_of
from streamnb.jit.compiling import Kernel, inlined

ROUNDING = 1e-9
"""What is left of a total, as a share of the weight taken from it, that counts as nothing."""


class Correction(NamedTuple):
    label: str
    """The label that the event was learnt with."""
    n_learnt: int
    """The model's `n_learnt` before that, by which a `half_life` has decayed the event since."""


@cache
def take_back_with(
    derive: Any, unlearn: Any, workspace: Any
) -> Kernel[[Arguments, int, int], bool]:
    def take_back(arguments: Arguments, index: int, label: int) -> bool:
        """Returns False, having changed nothing, if the scratch is too small."""
        counts, scratch, batch, _, _ = content_of(arguments)
        cursor, row = scratch.cursor[0], batch.rows[index]
        first = cursor.term
        is_whole = gather(counts, batch, row, scratch) and derive(counts, scratch, first)
        terms, cursor.term = scratch.terms[first : cursor.term], first
        if is_whole and cursor.new_values == 0:
            counts.by_class[0, label] = _less(counts.by_class[0, label] - row.weight, row.weight)
            counts.classes[label].seen = max(counts.classes[label].seen - 1, 0)
            unlearn(counts, terms, scratch, label, -row.weight)
            for at in range(len(terms)):
                _tidy(counts, terms[at], label, row.weight)
        return is_whole

    return Kernel(take_back)


@inlined
def _less(total: float, weight: float) -> float:
    return total if total > ROUNDING * weight else 0.0


@inlined
def _tidy(counts: Counts, term: Struct, label: int, weight: float) -> None:
    """Clear what rounding leaves, and the arrivals that correcting a label counted."""
    feature, planes = counts.features[term.feature], counts.by_feature[term.feature]
    feature.arrivals = max(feature.arrivals - 2, 0)
    planes[WEIGHT, label] = _less(planes[WEIGHT, label], weight)
    if term.value != NUMBER:
        counts.by_value[term.value, 0, label] = _less(counts.by_value[term.value, 0, label], weight)
    elif planes[WEIGHT, label] == 0:
        planes[MEAN, label] = planes[VARIANCE, label] = 0.0
    planes[VARIANCE, label] = max(planes[VARIANCE, label], 0.0)
    feature.variance = max(feature.variance, 0.0)
