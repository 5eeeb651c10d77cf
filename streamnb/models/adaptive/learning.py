"""Learns the event that has just been scored: first the weights, by gradient, and then the counts.

The line, the steady score and the final score each learn from their own misses, so that none of
them leans on a later one.
"""

import math

from streamnb.counts.layout import Counts
from streamnb.counts.terms import NUMBER, Scratch
from streamnb.engine.likelihoods import count_terms
from streamnb.engine.tally import softmax
from streamnb.inputs.batch import Array, Struct
from streamnb.inputs.hashing import U
from streamnb.jit.compiling import inlined
from streamnb.models.adaptive import bins, tuning, tuples
from streamnb.models.adaptive import layout as at
from streamnb.models.adaptive.arithmetic import (
    ABOVE_SUBNORMAL,
    LEFT,
    evidence,
    left_after,
    mix_of,
    smoothing,
    step_classes,
    stepped,
    totals,
)
from streamnb.models.adaptive.scoring import line_input

_HEAVIEST = 1e30
"""The most that an event weighs in a gradient. Trials raise it to the fourth power."""


@inlined
def learn(counts: Counts, terms: Array, scratch: Scratch, label: int, weight: float) -> None:
    tally, work = scratch.tally, scratch.work
    n_classes, gathered = int(work[at.N_CLASSES]), terms[: int(work[at.N_GATHERED])]
    if label < n_classes:  # a class's first event only counts
        _find_misses(counts.own[at.WHOLE], tally, n_classes, label, min(weight, _HEAVIEST))
        _step_mix(counts.own[at.WHOLE], tally, n_classes, work[at.FRESH])
        step_classes(
            counts.by_class, at.BIAS, tally[at.LINE_MISS], n_classes, 1.0, tuning.BIAS_RATE
        )
        _step_terms(counts, terms, tally, work, min(weight, _HEAVIEST))
        tuples.run_trials(counts, work, tally[at.FINAL_MISS], n_classes)
    _count(counts, terms, label, weight)
    count_terms(counts, gathered, scratch, label, weight)
    if counts.state[0].n_learnt % tuning.ROUND == tuning.FIRST_ROUND:
        tuples.end_round(counts, gathered, work)


@inlined
def _find_misses(whole: Array, tally: Array, n_classes: int, label: int, weight: float) -> None:
    """A miss is the truth, 1 or 0, less the probability: the gradient of the log-likelihood."""
    line, steady, final = tally[at.LINE_MISS], tally[at.STEADY_MISS], tally[at.LIKELY]
    for other in range(n_classes):
        line[other] = tally[at.LOG_PRIOR, other] + tally[at.LINE, other]
    softmax(line, n_classes, line)
    softmax(tally[at.STEADY], n_classes, steady)
    softmax(tally[at.FINAL], n_classes, final)
    for column, likely in ((at.FINAL_ERROR, final[label]), (at.STEADY_ERROR, steady[label])):
        whole[column] = whole[column] * tuning.KEEP + weight * (1 - likely) ** 2 + ABOVE_SUBNORMAL
    belief = _belief(whole, line[label], n_classes)
    for other in range(n_classes):
        truth = 1.0 if other == label else 0.0
        line[other] = weight * belief * (truth - line[other])
        steady[other] = weight * (truth - steady[other])
        tally[at.FINAL_MISS, other] = weight * (truth - final[other])


@inlined
def _belief(whole: Array, likely: float, n_classes: int) -> float:
    """How far the line believes a label. A lone outlier is noise, but many together are drift."""
    noise = tuning.LABEL_NOISE / n_classes
    belief = likely * (1 + noise) / (likely + noise + ABOVE_SUBNORMAL)
    drift = min(1.0, (tuning.DRIFT_ALARM * whole[at.OUTLIERS]) ** 2)
    whole[at.OUTLIERS] += (
        (1 - belief) ** 2 + ABOVE_SUBNORMAL - whole[at.OUTLIERS]
    ) / tuning.OUTLIER_MEMORY
    return belief + (1 - belief) * drift


@inlined
def _step_mix(whole: Array, tally: Array, n_classes: int, fresh: float) -> None:
    for part in range(at.LINE, at.LAST_PRIOR + 1):
        is_steady, column = part < at.STEADY, at.MIX + 2 * (part - at.LINE)
        misses, gradient = tally[at.STEADY_MISS if is_steady else at.FINAL_MISS], 0.0
        for label in range(n_classes):
            gradient += tally[part, label] * misses[label]
        gradient *= 1.0 if is_steady else fresh
        rate = tuning.STEADY_MIX_RATE if is_steady else tuning.FINAL_MIX_RATE
        change, squares = stepped(whole[column], whole[column + 1], gradient, rate, tuning.FLOOR)
        # No part of the steady score, nor that score itself, may count against its own class.
        lowest = -tuning.MIX_STARTS[part - at.LINE] if is_steady else -1.0
        whole[column], whole[column + 1] = max(change, lowest), squares


@inlined
def _step_terms(counts: Counts, terms: Array, tally: Array, work: Array, weight: float) -> None:
    n_classes = int(work[at.N_CLASSES])
    per_feature = 1 / math.sqrt(max(work[at.N_FEATURES], 1.0))
    correction_rate = tuning.CORRECTION_RATE / math.sqrt(max(work[at.N_VALUES], 1.0))
    for index in range(len(terms)):
        term = terms[index]
        if term.source == at.MUTE:
            continue
        if term.value == NUMBER:
            planes, size = counts.by_feature[U(term.feature)], line_input(counts, term)
            rate = tuning.SLOPE_RATE * per_feature
            step_classes(planes, at.SLOPE, tally[at.LINE_MISS], n_classes, size, rate)
        else:
            _judge(counts, term, tally, work, weight)
            planes, misses = counts.by_value[U(term.value)], tally[at.STEADY_MISS]
            step_classes(planes, at.CORRECTION, misses, n_classes, 1.0, correction_rate)
    for index in range(len(terms)):
        source = terms[index].source
        if source != at.MUTE and terms[index].value != NUMBER:
            _step_weights(counts.own[U(source)], work[U(source * at.WORK_COLUMNS) :], per_feature)


@inlined
def _judge(counts: Counts, term: Struct, tally: Array, work: Array, weight: float) -> None:
    """Add to the gradients of the term's source, and to a tuple's worth or a feature's repeats."""
    planes, own = counts.by_value[U(term.value)], counts.own[U(term.source)]
    n_classes, fresh = int(work[at.N_CLASSES]), work[at.FRESH]
    age = counts.state[0].n_learnt - 1 - counts.values[U(term.value)].stamp
    left, total = left_after(age), totals(planes, n_classes)
    slow, fast = smoothing(total[0], left[0]), smoothing(total[1], left[1])
    old_weight = mix_of(counts.own, at.COUNTS) * own[at.SLOW_WEIGHT]
    new_weight, corrected = fresh * own[at.FAST_WEIGHT], mix_of(counts.own, at.TUPLE_CORRECTIONS)
    slow_gradient = fast_gradient = helped = mean = square = 0.0
    for label in range(n_classes):
        old = evidence(planes[at.SLOW, label], tally[at.SLOW_RARITY, label], slow)
        new = evidence(planes[at.FAST, label], tally[at.FAST_RARITY, label], fast)
        slow_gradient += tally[at.STEADY_MISS, label] * old
        fast_gradient += tally[at.FINAL_MISS, label] * new
        if term.source < at.FIRST_FEATURE:
            said = old_weight * old + new_weight * new + corrected * planes[at.CORRECTION, label]
            helped += tally[at.FINAL_MISS, label] * said
            mean += tally[at.LIKELY, label] * said
            square += tally[at.LIKELY, label] * said * said
    row = work[U(term.source * at.WORK_COLUMNS) :]
    row[at.SLOW_GRADIENT] += slow_gradient
    row[at.FAST_GRADIENT] += fast_gradient * fresh
    if term.source < at.FIRST_FEATURE:  # the loss that it saved, to second order
        own[at.WORTH] += helped + weight * (square - mean * mean) / 2
    else:
        _track_repeats(
            own, age == 0, min(1.0, total[0] * left[0] / (work[at.TOTAL] + ABOVE_SUBNORMAL))
        )


@inlined
def _track_repeats(own: Array, repeated: bool, chance: float) -> None:
    own[at.REPEATS] = own[at.REPEATS] * tuning.KEEP + (repeated + ABOVE_SUBNORMAL)
    own[at.BY_CHANCE] = own[at.BY_CHANCE] * tuning.KEEP + chance
    own[at.SEEN] = own[at.SEEN] * tuning.KEEP + 1


@inlined
def _step_weights(own: Array, row: Array, per_feature: float) -> None:
    """One step for a source, however many terms it had: its first term uses up the gradients."""
    for column, pending, rate in (
        (at.SLOW_WEIGHT, at.SLOW_GRADIENT, tuning.SLOW_RATE),
        (at.FAST_WEIGHT, at.FAST_GRADIENT, tuning.FAST_RATE),
    ):
        if row[pending] != 0:
            own[column], own[column + 1] = stepped(
                own[column], own[column + 1], row[pending], rate * per_feature, tuning.WEIGHT_FLOOR
            )
            row[pending] = 0.0


@inlined
def _count(counts: Counts, terms: Array, label: int, weight: float) -> None:
    n_classes, now = counts.state[0].n_classes, counts.state[0].n_learnt
    for plane in range(at.SLOW, at.LAST + 1):
        for other in range(n_classes):
            counts.by_class[plane, other] *= LEFT[1, plane - at.SLOW]
            counts.by_class[plane, other] += weight if other == label else ABOVE_SUBNORMAL
    for index in range(len(terms)):
        term = terms[index]
        if term.value == NUMBER:
            bins.follow(counts.own[U(at.FIRST_FEATURE + term.feature)], term.amount)
            continue
        planes, value = counts.by_value[U(term.value)], counts.values[U(term.value)]
        (slow_left, fast_left), value.stamp = left_after(now - value.stamp), now
        for other in range(n_classes):
            added = weight if other == label else ABOVE_SUBNORMAL
            planes[at.SLOW, other] = planes[at.SLOW, other] * slow_left + added
            planes[at.FAST, other] = planes[at.FAST, other] * fast_left + added
