"""Scores an event, and leaves every part of the score in `Parts` for explaining and learning.

    steady = log prior + the linear term, slow counts, corrections and the forest, each by its mix
    final  = temperature * steady + freshness * (fast counts + recent priors, each by its mix)

`freshness` is how far this event looks like the successor of the last one learnt, and so how far
recent evidence applies to it. When labels are late it is low, and `steady` stands alone.
"""

import numpy as np

from streamnb.counts.layout import Counts
from streamnb.counts.terms import NUMBER, Scratch
from streamnb.inputs.batch import Array, Struct
from streamnb.inputs.hashing import U
from streamnb.inputs.readings import TEXT
from streamnb.jit.compiling import inlined
from streamnb.likelihoods.scores import add_log
from streamnb.models.adaptive import bins, tuning
from streamnb.models.adaptive.arithmetic import evidence, mix_of, rough_log, smoothings
from streamnb.models.adaptive.forest import trees
from streamnb.models.adaptive.records import (
    FIRST_FEATURE,
    MUTE,
    ClassPlanes,
    Parts,
    planes_of,
    slopes_of,
)


@inlined
def score(counts: Counts, terms: Array, scratch: Scratch) -> None:
    work, n_classes = scratch.work, counts.state[0].n_classes
    event, parts = work.event[0], work.parts
    event.slow_total = _start_parts(work.classes, parts, n_classes)
    freshness, n_values = 1.0, 0
    for index in range(len(terms)):
        term = terms[index]
        if term.source == MUTE:
            continue
        if term.value == NUMBER:
            size = bins.standardised(work.scales[U(term.source)], term.amount)
            slopes = slopes_of(counts, term.feature)[0]
            for label in range(n_classes):
                parts.linear[label] += size * slopes[label]
        else:
            source, in_full = (
                work.sources[U(term.source)],
                not work.visits[U(term.source)].on_probation,
            )
            its_freshness = _add_value(counts, term, source, parts, in_full)
            if in_full:
                freshness, n_values = min(freshness, its_freshness), n_values + 1
    trees.score(work.forest, work.visits, event, parts.slow_rarity, parts.forest)
    event.n_values, event.freshness = n_values, freshness
    event.temperature = _combine(work.whole[0], parts, n_classes, freshness)
    for label in range(n_classes):
        add_log(scratch, label, parts.final[label])


@inlined
def _start_parts(classes: ClassPlanes, parts: Parts, n_classes: int) -> float:
    """Set the priors and clear the rest. Returns the slow count of all classes."""
    slow = fast = last = 0.0
    for label in range(n_classes):
        slow += classes.slow[label]
        fast += classes.fast[label]
        last += classes.last[label]
    for label in range(n_classes):
        rarity = parts.slow_rarity[label] = (slow + 1) / (classes.slow[label] + 1 / n_classes)
        parts.fast_rarity[label] = (fast + 1) / (classes.fast[label] + 1 / n_classes)
        parts.log_prior[label] = -np.log(rarity / n_classes)
        parts.fast_prior[label] = rough_log((classes.fast[label] * rarity + 1) / (fast + 1))
        parts.last_prior[label] = rough_log((classes.last[label] * rarity + 1) / (last + 1))
        parts.linear[label] = classes.bias[label]
        parts.slow_counts[label] = parts.fast_counts[label] = parts.forest[label] = 0.0
        parts.corrections[label] = parts.cross_corrections[label] = 0.0
    return slow


@inlined
def _add_value(counts: Counts, term: Struct, source: Struct, parts: Parts, in_full: bool) -> float:
    """Add a category, token, bin or cell to the parts, and return how fresh it finds the event."""
    state, planes = counts.state[0], planes_of(counts, term.value)
    n_classes, age = state.n_classes, state.n_learnt - counts.values[U(term.value)].stamp
    slow, fast = smoothings(planes, age, n_classes)
    slow_weight, fast_weight = source.slow_weight, source.fast_weight
    is_cross = term.source < FIRST_FEATURE
    corrections = parts.cross_corrections if is_cross else parts.corrections
    for label in range(n_classes):
        old = evidence(planes.slow[label], parts.slow_rarity[label], slow)
        new = evidence(planes.fast[label], parts.fast_rarity[label], fast)
        parts.slow_counts[label] += slow_weight * old
        parts.fast_counts[label] += fast_weight * new
        corrections[label] += in_full * planes.correction[label]
    if age == 0 or is_cross or counts.features[U(term.feature)].kind == TEXT:
        return 1.0
    # The value differs from the last labelled event's. If it seldom does, events came between.
    seen = source.seen + tuning.PSEUDO_COUNTS
    return tuning.DOUBT * (seen - source.repeats) / (seen - source.repeats_by_chance)  # type: ignore[no-any-return]


@inlined
def _combine(whole: Struct, parts: Parts, n_classes: int, freshness: float) -> float:
    """Make the steady and final scores, and return the temperature."""
    mix, trust = mix_of(whole), min(1.0, (whole.final_error + 1) / (whole.steady_error + 1))
    temperature = freshness * (1 + mix.steady) + (1 - freshness) * trust**tuning.TRUST_POWER
    for label in range(n_classes):
        steady = parts.steady[label] = (
            parts.log_prior[label]
            + mix.linear * parts.linear[label]
            + mix.slow_counts * parts.slow_counts[label]
            + mix.corrections * parts.corrections[label]
            + mix.cross_corrections * parts.cross_corrections[label]
            + mix.forest * parts.forest[label]
        )
        recent = (
            parts.fast_counts[label]
            + mix.fast_prior * parts.fast_prior[label]
            + mix.last_prior * parts.last_prior[label]
        )
        parts.final[label] = temperature * steady + freshness * recent
    return temperature
