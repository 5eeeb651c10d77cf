"""The textbook maths: a smoothed prior, Laplace's rule for values, and Gaussians for numbers."""

import math

from streamnb.counts.layout import MEAN, VARIANCE, WEIGHT, Counts, blend, fade, is_identifier
from streamnb.counts.terms import NUMBER, Scratch
from streamnb.engine.tally import LOGS, credit, multiply, multiply_repeatedly
from streamnb.inputs.batch import Array, Struct
from streamnb.inputs.hashing import U
from streamnb.jit.compiling import inlined

# A feature that varies less than this is constant, and a squared distance stops growing at its
# inverse. Both keep every log-likelihood finite.
TINY = 1e-290


@inlined
def smoothed_prior(counts: Counts, scratch: Scratch) -> None:
    state, total = counts.state[0], 0.0
    for label in range(state.n_classes):
        total += counts.by_class[0, label] + state.prior_alpha
    for label in range(state.n_classes):
        share = (counts.by_class[0, label] + state.prior_alpha) / total
        multiply(scratch.tally, label, 1 / state.n_classes if state.uniform_prior else share)


@inlined
def independent_evidence(counts: Counts, terms: Array, scratch: Scratch) -> None:
    for index in range(len(terms)):
        term = terms[index]
        if term.value == NUMBER:
            _gaussian(counts, term, scratch.tally)
        else:
            _laplace(counts, term, scratch.tally)
        credit(scratch, term)


@inlined
def _laplace(counts: Counts, term: Struct, tally: Array) -> None:
    state, at, row = counts.state[0], U(term.feature), U(max(term.value, 0))
    feature, seen = counts.features[at], term.value >= 0
    if feature.distinct == 0 or (state.mute_identifiers and is_identifier(feature)):
        return
    if state.alpha == 0 and not seen:
        return
    totals_left = fade(state, feature.stamp)
    counts_left = fade(state, counts.values[row].stamp) if seen else 0.0
    all_totals = all_counts = 0.0
    if state.balanced:
        for label in range(state.n_classes):
            all_totals += counts.by_feature[at, WEIGHT, label] * totals_left
            all_counts += counts.by_value[row, 0, label] * counts_left
    for label in range(state.n_classes):
        total = counts.by_feature[at, WEIGHT, label] * totals_left
        count, alpha = counts.by_value[row, 0, label] * counts_left, state.alpha
        if state.balanced and total > TINY:
            alpha *= state.n_classes * (total / all_totals)
        elif state.balanced:  # a class that never had the feature goes by all the classes
            total, count, alpha = all_totals, all_counts, alpha * state.n_classes
        room = total + alpha * feature.distinct
        likelihood = (count + alpha) / room if room > 0 else 1 / feature.distinct
        multiply_repeatedly(tally, label, likelihood, term.amount)


@inlined
def _gaussian(counts: Counts, term: Struct, tally: Array) -> None:
    if counts.features[U(term.feature)].variance < TINY:
        return
    for label in range(counts.state[0].n_classes):
        mean, precision = gaussian_of(counts, term.feature, label)
        tally[LOGS, label] -= 0.5 * squared_distance(term.amount, mean, precision)
        multiply(tally, label, math.sqrt(precision * (0.5 / math.pi)))


@inlined
def gaussian_of(counts: Counts, index: int, label: int) -> tuple[float, float]:
    """A class's mean and inverse variance."""
    at = U(index)
    feature = counts.features[at]
    mean, variance = feature.mean, feature.variance
    if counts.by_feature[at, WEIGHT, label] > 0:
        mean, variance = counts.by_feature[at, MEAN, label], counts.by_feature[at, VARIANCE, label]
    return mean, 1 / max(variance, counts.state[0].var_floor * feature.variance, TINY)


@inlined
def squared_distance(number: float, mean: float, precision: float) -> float:
    return min((number - mean) * (number - mean) * precision, 1 / TINY)


@inlined
def count_terms(counts: Counts, terms: Array, scratch: Scratch, label: int, weight: float) -> None:
    for index in range(len(terms)):
        term = terms[index]
        touch_feature(counts, term.feature)
        if term.value == NUMBER:
            add_number(counts, term, label, weight)
        else:
            add_value(counts, term, label, weight * term.amount)


@inlined
def touch_feature(counts: Counts, at: int) -> None:
    """Count an arrival, and fade the feature's totals up to now."""
    state, feature = counts.state[0], counts.features[U(at)]
    feature.arrivals += 1
    if state.fade_rate:
        left, feature.stamp = fade(state, feature.stamp), state.n_learnt
        feature.weight *= left
        for label in range(state.n_classes):
            counts.by_feature[at, WEIGHT, label] *= left


@inlined
def add_value(counts: Counts, term: Struct, label: int, weight: float) -> None:
    state, row = counts.state[0], U(term.value)
    if state.fade_rate:
        value = counts.values[row]
        left, value.stamp = fade(state, value.stamp), state.n_learnt
        for other in range(state.n_classes):
            counts.by_value[row, 0, other] *= left
    counts.by_value[row, 0, U(label)] += weight
    counts.by_feature[U(term.feature), WEIGHT, U(label)] += weight


@inlined
def add_number(counts: Counts, term: Struct, label: int, weight: float) -> None:
    at, column, sample = U(term.feature), U(label), (weight, term.amount, 0.0)
    feature, table = counts.features[at], counts.by_feature
    overall = (feature.weight, feature.mean, feature.variance)
    feature.weight, feature.mean, feature.variance = blend(overall, sample)
    table[at, WEIGHT, column], table[at, MEAN, column], table[at, VARIANCE, column] = blend(
        (table[at, WEIGHT, column], table[at, MEAN, column], table[at, VARIANCE, column]), sample
    )
