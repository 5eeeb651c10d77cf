"""Scores an event once, leaving every part in the tally for predicting, explaining and learning.

    steady = log prior + the line, slow counts and corrections, each by its mix
    final  = stretch * steady + fresh * (fast counts + recent priors, each by its mix)

`steady` stands alone when labels are late. `fresh` is how far this event looks like the successor
of the last one learnt, and so how far recent evidence applies to it.
"""

import math

from streamnb.counts.layout import PROSE, Counts
from streamnb.counts.terms import NUMBER, Scratch
from streamnb.inputs.batch import Array, Struct
from streamnb.inputs.hashing import U
from streamnb.jit.compiling import inlined
from streamnb.models.adaptive import bins, tuning
from streamnb.models.adaptive import layout as at
from streamnb.models.adaptive.arithmetic import (
    evidence,
    left_after,
    mix_of,
    rough_log,
    smoothing,
    totals,
)
from streamnb.models.adaptive.deriving import derive_terms


@inlined
def derive_and_score(counts: Counts, scratch: Scratch, first: int) -> bool:
    if not derive_terms(counts, scratch, first):
        return False
    tally, work, n_classes = scratch.tally, scratch.work, counts.state[0].n_classes
    work[at.N_CLASSES], work[at.TOTAL] = n_classes, _priors(counts.by_class, tally, n_classes)
    fresh, n_values = 1.0, 0
    for index in range(first, scratch.cursor[0].term):
        term = scratch.terms[U(index)]
        if term.source == at.MUTE:
            continue
        if term.value == NUMBER:
            size, slopes = line_input(counts, term), counts.by_feature[U(term.feature), at.SLOPE]
            for label in range(n_classes):
                tally[at.LINE, label] += size * slopes[label]
        else:
            fresh = min(fresh, _add_value(counts, term, tally))
            n_values += 1
    work[at.N_VALUES], work[at.FRESH] = n_values, fresh
    work[at.STRETCH] = _combine(counts.own, tally, n_classes, fresh)
    return True


@inlined
def line_input(counts: Counts, term: Struct) -> float:
    own = counts.own[U(term.source)]
    return bins.standardised(own, bins.in_scales(own, term.amount))


@inlined
def corrections_of(source: int) -> int:
    return at.CORRECTIONS if source >= at.FIRST_FEATURE else at.TUPLE_CORRECTIONS


@inlined
def _priors(by_class: Array, tally: Array, n_classes: int) -> float:
    """Start each part of the score, and return the slow count of all classes."""
    (slow, fast), last = totals(by_class, n_classes), 0.0
    for label in range(n_classes):
        last += by_class[at.LAST, label]
    for label in range(n_classes):
        rarity = (slow + 1) / (by_class[at.SLOW, label] + 1 / n_classes)
        tally[at.SLOW_RARITY, label], tally[at.LOG_PRIOR, label] = (
            rarity,
            -math.log(rarity / n_classes),
        )
        tally[at.FAST_RARITY, label] = (fast + 1) / (by_class[at.FAST, label] + 1 / n_classes)
        tally[at.FAST_PRIOR, label] = rough_log(
            (by_class[at.FAST, label] * rarity + 1) / (fast + 1)
        )
        tally[at.LAST_PRIOR, label] = rough_log(
            (by_class[at.LAST, label] * rarity + 1) / (last + 1)
        )
        tally[at.LINE, label] = by_class[at.BIAS, label]
        tally[at.COUNTS, label] = tally[at.FAST_COUNTS, label] = 0.0
        tally[at.CORRECTIONS, label] = tally[at.TUPLE_CORRECTIONS, label] = 0.0
    return slow


@inlined
def _add_value(counts: Counts, term: Struct, tally: Array) -> float:
    """Add a category, token, bin or cell to the parts, and return how fresh it finds the event."""
    state, planes, own = counts.state[0], counts.by_value[U(term.value)], counts.own[U(term.source)]
    n_classes, age = state.n_classes, state.n_learnt - counts.values[U(term.value)].stamp
    left, total = left_after(age), totals(planes, n_classes)
    slow, fast = smoothing(total[0], left[0]), smoothing(total[1], left[1])
    slow_weight, fast_weight = own[at.SLOW_WEIGHT], own[at.FAST_WEIGHT]
    corrections = tally[corrections_of(term.source)]
    for label in range(n_classes):
        old = evidence(planes[at.SLOW, label], tally[at.SLOW_RARITY, label], slow)
        new = evidence(planes[at.FAST, label], tally[at.FAST_RARITY, label], fast)
        tally[at.COUNTS, label] += slow_weight * old
        tally[at.FAST_COUNTS, label] += fast_weight * new
        corrections[label] += planes[at.CORRECTION, label]
    if age == 0 or term.source < at.FIRST_FEATURE or counts.features[U(term.feature)].kind == PROSE:
        return 1.0
    # The value has changed since the last lesson. If it seldom does, this event isn't the next.
    seen = own[at.SEEN] + tuning.PSEUDO_COUNTS
    return tuning.DOUBT * (seen - own[at.REPEATS]) / (seen - own[at.BY_CHANCE])  # type: ignore[no-any-return]


@inlined
def _combine(own: Array, tally: Array, n_classes: int, fresh: float) -> float:
    """Make the steady and final scores, and return the stretch."""
    trust = min(1.0, (own[at.WHOLE, at.FINAL_ERROR] + 1) / (own[at.WHOLE, at.STEADY_ERROR] + 1))
    stretch = fresh * (1 + mix_of(own, at.STEADY)) + (1 - fresh) * trust**tuning.TRUST_POWER
    for label in range(n_classes):
        steady, recent = tally[at.LOG_PRIOR, label], tally[at.FAST_COUNTS, label]
        for part in range(at.LINE, at.STEADY):
            steady += mix_of(own, part) * tally[part, label]
        for part in range(at.FAST_PRIOR, at.LAST_PRIOR + 1):
            recent += mix_of(own, part) * tally[part, label]
        tally[at.STEADY, label], tally[at.FINAL, label] = steady, stretch * steady + fresh * recent
    return stretch
