"""Learns the event that has just been scored: first the weights, by gradient, and then the counts.

The linear term, the steady score and the final score each learn from their own residuals, so that
none of them leans on a later one.
"""

import math

from streamnb.counts.counting import count_terms
from streamnb.counts.layout import Counts
from streamnb.counts.terms import NUMBER, Scratch
from streamnb.inputs.batch import Array, Struct
from streamnb.inputs.hashing import U
from streamnb.jit.compiling import inlined
from streamnb.likelihoods.scores import softmax
from streamnb.models.adaptive import bins, codes, crosses, tuning
from streamnb.models.adaptive.arithmetic import (
    ABOVE_SUBNORMAL,
    DECAY,
    FOR_GRADIENTS,
    adagrad,
    adagrad_by_class,
    evidence,
    left_after,
    mix_of,
    smoothings,
    total,
    uniform,
)
from streamnb.models.adaptive.forest import growing, trees, window
from streamnb.models.adaptive.records import (
    FIRST_FEATURE,
    MUTE,
    Parts,
    Residuals,
    Workspace,
    planes_of,
    slopes_of,
)

_HEAVIEST = 1e30
"""The most that an event weighs in a gradient. Trials raise it to the fourth power."""


@inlined
def learn(counts: Counts, terms: Array, scratch: Scratch, label: int, weight: float) -> None:
    work = scratch.work
    event, classes, residuals = work.event[0], work.classes, work.residuals
    n_classes, gathered = event.n_classes, terms[: event.n_gathered]
    surprise, n_learnt = 1.0, counts.state[0].n_learnt
    if label < n_classes:  # a class's first event only counts
        whole, capped = work.whole[0], min(weight, _HEAVIEST)
        _find_residuals(whole, work.parts, residuals, n_classes, label, capped)
        _step_mix(whole, work.parts, residuals, event)
        adagrad_by_class(
            classes.bias, classes.bias_squares, residuals.linear, n_classes, 1.0, tuning.BIAS_RATE
        )
        surprise -= residuals.probabilities[label]
        worst = max(surprise, residuals.steady[label] / capped)
        _step_terms(counts, terms, work, capped, _sampled(worst, work.forest.progress[0].offered))
        crosses.run_trials(work, surprise, n_learnt)
    _count(counts, terms, work, label, weight)
    count_terms(counts, gathered, scratch, label, weight)
    codes.follow(gathered, work.codes, n_learnt)
    trees.count(work.forest, counts.state[0].n_classes, label, weight)
    window.offer(counts, gathered, work, label, weight, surprise)
    if growing.is_due(work.forest):
        growing.replace_oldest_tree(counts, work.forest, mix_of(work.whole[0]).forest)
        window.free_columns(work.forest, counts.state[0].n_features)
    if n_learnt % tuning.ROUND == tuning.FIRST_ROUND:
        crosses.end_round(counts, gathered, work)


@inlined
def _find_residuals(
    whole: Struct, parts: Parts, residuals: Residuals, n_classes: int, label: int, weight: float
) -> None:
    linear, steady, final = residuals.linear, residuals.steady, residuals.probabilities
    for other in range(n_classes):
        linear[other] = parts.log_prior[other] + parts.linear[other]
    softmax(linear, n_classes, linear)
    softmax(parts.steady, n_classes, steady)
    softmax(parts.final, n_classes, final)
    whole.final_error = _with_error(whole.final_error, final[label], weight)
    whole.steady_error = _with_error(whole.steady_error, steady[label], weight)
    belief = _belief(whole, linear[label], n_classes)
    for other in range(n_classes):
        truth = 1.0 if other == label else 0.0
        linear[other] = weight * belief * (truth - linear[other])
        steady[other] = weight * (truth - steady[other])
        residuals.final[other] = weight * (truth - final[other])


@inlined
def _with_error(errors: float, probability: float, weight: float) -> float:
    return errors * tuning.KEEP + weight * (1 - probability) ** 2 + ABOVE_SUBNORMAL


@inlined
def _belief(whole: Struct, probability: float, n_classes: int) -> float:
    """How far the linear term believes a label. A lone outlier is noise, but many are drift."""
    noise = tuning.LABEL_NOISE / n_classes
    belief = probability * (1 + noise) / (probability + noise + ABOVE_SUBNORMAL)
    drift = min(1.0, (tuning.DRIFT_ALARM * whole.outliers) ** 2)
    whole.outliers += ((1 - belief) ** 2 + ABOVE_SUBNORMAL - whole.outliers) / tuning.OUTLIER_MEMORY
    return belief + (1 - belief) * drift


@inlined
def _step_mix(whole: Struct, parts: Parts, residuals: Residuals, event: Struct) -> None:
    of_steady = parts.linear, parts.slow_counts, parts.corrections, parts.cross_corrections
    of_final = parts.steady, parts.fast_prior, parts.last_prior
    for index, part in enumerate(of_steady + of_final + (parts.forest,)):  # in the order of `Mix`
        is_forest = index == len(of_steady) + len(of_final)
        is_steady, gradient = index < len(of_steady) or is_forest, 0.0
        own_residuals = residuals.steady if is_steady else residuals.final
        for label in range(event.n_classes):
            gradient += part[label] * own_residuals[label]
        gradient *= 1.0 if is_steady else event.freshness
        rate = tuning.STEADY_MIX_RATE if is_steady else tuning.FINAL_MIX_RATE
        rate, mix = tuning.FOREST_MIX_RATE if is_forest else rate, whole.mix
        change, mix[index, 1] = adagrad(mix[index, 0], mix[index, 1], gradient, rate, tuning.FLOOR)
        # No part of the steady score, nor that score itself, may count against its own class.
        mix[index, 0] = max(change, -tuning.STARTING_MIX[index] if is_steady else -1.0)


@inlined
def _sampled(residual: float, n_events: int) -> float:
    """How many times the event counts in its values' gradients, which is once on average.

    Those gradients are most of the cost of learning. So an event that was predicted very well is
    usually skipped, and otherwise counts for those that were.
    """
    if n_events < tuning.UNSAMPLED:
        return 1.0
    chance = min(1.0, max(residual / tuning.EASY, tuning.LEAST_CHANCE))
    return 1 / chance if uniform(n_events, FOR_GRADIENTS) < chance else 0.0


@inlined
def _step_terms(counts: Counts, terms: Array, work: Workspace, weight: float, times: float) -> None:
    event, residuals = work.event[0], work.residuals
    n_classes, per_feature = event.n_classes, 1 / math.sqrt(max(event.n_features, 1))
    correction_rate = tuning.CORRECTION_RATE / math.sqrt(max(event.n_values, 1))
    for index in range(len(terms)):
        term = terms[index]
        if term.source == MUTE:
            continue
        if term.value == NUMBER:
            size = bins.standardised(work.scales[U(term.source)], term.amount)
            (slopes, squares), rate = slopes_of(counts, term.feature), tuning.SLOPE_RATE
            adagrad_by_class(slopes, squares, residuals.linear, n_classes, size, rate * per_feature)
            continue
        if term.source >= FIRST_FEATURE:
            _track_repeats(counts, term, work.sources[U(term.source)], event)
        if times:
            _add_gradients(counts, term, work, weight, times)
            if work.visits[U(term.source)].on_probation:
                continue
            _, _, corrections, squares = planes_of(counts, term.value)
            adagrad_by_class(
                corrections, squares, residuals.steady, n_classes, times, correction_rate
            )
    for index in range(len(terms) if times else 0):
        source = terms[index].source
        if source != MUTE and terms[index].value != NUMBER:
            _step_weights(work.sources[U(source)], work.visits[U(source)], per_feature)


@inlined
def _add_gradients(
    counts: Counts, term: Struct, work: Workspace, weight: float, times: float
) -> None:
    """Add to the gradients of the term's source, and to a cross's gain."""
    planes, source = planes_of(counts, term.value), work.sources[U(term.source)]
    event, parts, residuals, mix = work.event[0], work.parts, work.residuals, mix_of(work.whole[0])
    age = counts.state[0].n_learnt - 1 - counts.values[U(term.value)].stamp
    slow, fast = smoothings(planes, age, event.n_classes)
    old_weight = mix.slow_counts * source.slow_weight
    new_weight, is_cross = event.freshness * source.fast_weight, term.source < FIRST_FEATURE
    slow_gradient = fast_gradient = helped = mean = square = 0.0
    for label in range(event.n_classes):
        old = evidence(planes.slow[label], parts.slow_rarity[label], slow)
        new = evidence(planes.fast[label], parts.fast_rarity[label], fast)
        slow_gradient += residuals.steady[label] * old
        fast_gradient += residuals.final[label] * new
        if is_cross:
            corrected = mix.cross_corrections * planes.correction[label]
            added = old_weight * old + new_weight * new + corrected
            helped += residuals.final[label] * added
            mean += residuals.probabilities[label] * added
            square += residuals.probabilities[label] * added * added
    visit = work.visits[U(term.source)]
    visit.slow_gradient += times * slow_gradient
    visit.fast_gradient += times * fast_gradient * event.freshness
    if is_cross:  # the loss that it saved, to second order
        work.crosses[U(term.source)].gain += times * (helped + weight * (square - mean * mean) / 2)


@inlined
def _track_repeats(counts: Counts, term: Struct, source: Struct, event: Struct) -> None:
    age = counts.state[0].n_learnt - 1 - counts.values[U(term.value)].stamp
    slow_total = total(planes_of(counts, term.value).slow, event.n_classes) * left_after(age)[0]
    chance = min(1.0, slow_total / (event.slow_total + ABOVE_SUBNORMAL))
    source.repeats = source.repeats * tuning.KEEP + ((age == 0) + ABOVE_SUBNORMAL)
    source.repeats_by_chance = source.repeats_by_chance * tuning.KEEP + chance
    source.seen = source.seen * tuning.KEEP + 1


@inlined
def _step_weights(source: Struct, visit: Struct, per_feature: float) -> None:
    """One step for a source, however many terms it had: its first term uses up the gradients."""
    if visit.slow_gradient != 0:
        rate = tuning.SLOW_RATE * per_feature
        source.slow_weight, source.slow_squares = adagrad(
            source.slow_weight, source.slow_squares, visit.slow_gradient, rate, tuning.WEIGHT_FLOOR
        )
    if visit.fast_gradient != 0:
        rate = tuning.FAST_RATE * per_feature
        source.fast_weight, source.fast_squares = adagrad(
            source.fast_weight, source.fast_squares, visit.fast_gradient, rate, tuning.WEIGHT_FLOOR
        )
    visit.slow_gradient = visit.fast_gradient = 0.0


@inlined
def _count(counts: Counts, terms: Array, work: Workspace, label: int, weight: float) -> None:
    n_classes, now, classes = counts.state[0].n_classes, counts.state[0].n_learnt, work.classes
    for other in range(n_classes):
        added = weight if other == label else ABOVE_SUBNORMAL
        classes.slow[other] = classes.slow[other] * DECAY[1, 0] + added
        classes.fast[other] = classes.fast[other] * DECAY[1, 1] + added
        classes.last[other] = classes.last[other] * DECAY[1, 2] + added
    for index in range(len(terms)):
        term = terms[index]
        if term.value == NUMBER:
            bins.follow(work.scales[U(FIRST_FEATURE + term.feature)], term.amount)
            continue
        planes, value = planes_of(counts, term.value), counts.values[U(term.value)]
        (slow_left, fast_left), value.stamp = left_after(now - value.stamp), now
        for other in range(n_classes):
            added = weight if other == label else ABOVE_SUBNORMAL
            planes.slow[other] = planes.slow[other] * slow_left + added
            planes.fast[other] = planes.fast[other] * fast_left + added
