"""Adds a labelled event to the counts, decaying each total that it touches."""

from streamnb.counts.layout import MEAN, VARIANCE, WEIGHT, Counts, combine_moments, decay
from streamnb.counts.terms import NUMBER, Scratch
from streamnb.inputs.batch import Array, Struct
from streamnb.inputs.hashing import U
from streamnb.jit.compiling import inlined


@inlined
def count_class(counts: Counts, label: int, weight: float) -> None:
    state, record = counts.state[0], counts.classes[label]
    if record.seen == 0:
        record.since = state.n_learnt
    record.seen += 1
    state.n_learnt += 1
    state.n_classes = max(state.n_classes, label + 1)
    if state.decay_rate:
        left = decay(state, state.n_learnt - 1)
        for other in range(state.n_classes):
            counts.by_class[0, other] *= left
    counts.by_class[0, label] += weight


@inlined
def count_terms(counts: Counts, terms: Array, scratch: Scratch, label: int, weight: float) -> None:
    for index in range(len(terms)):
        term = terms[index]
        count_arrival(counts, term.feature)
        if term.value == NUMBER:
            count_number(counts, term, label, weight)
        else:
            count_value(counts, term, label, weight * term.amount)


@inlined
def count_arrival(counts: Counts, at: int) -> None:
    state, feature = counts.state[0], counts.features[U(at)]
    feature.arrivals += 1
    if state.decay_rate:
        left, feature.stamp = decay(state, feature.stamp), state.n_learnt
        feature.weight *= left
        for label in range(state.n_classes):
            counts.by_feature[at, WEIGHT, label] *= left


@inlined
def count_value(counts: Counts, term: Struct, label: int, weight: float) -> None:
    state, row = counts.state[0], U(term.value)
    if state.decay_rate:
        value = counts.values[row]
        left, value.stamp = decay(state, value.stamp), state.n_learnt
        for other in range(state.n_classes):
            counts.by_value[row, 0, other] *= left
    counts.by_value[row, 0, U(label)] += weight
    counts.by_feature[U(term.feature), WEIGHT, U(label)] += weight


@inlined
def count_number(counts: Counts, term: Struct, label: int, weight: float) -> None:
    at, column, sample = U(term.feature), U(label), (weight, term.amount, 0.0)
    feature, table = counts.features[at], counts.by_feature
    overall = feature.weight, feature.mean, feature.variance
    feature.weight, feature.mean, feature.variance = combine_moments(overall, sample)
    of_class = table[at, WEIGHT, column], table[at, MEAN, column], table[at, VARIANCE, column]
    of_class = combine_moments(of_class, sample)
    table[at, WEIGHT, column], table[at, MEAN, column], table[at, VARIANCE, column] = of_class
