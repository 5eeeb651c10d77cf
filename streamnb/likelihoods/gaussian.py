"""P(number | class), as a Gaussian."""

import math
from collections.abc import Hashable, Sequence
from itertools import compress

import numpy as np

from streamnb.counts.counting import count_class
from streamnb.counts.fields import Schema, feature_key, first_feature
from streamnb.counts.index import ABSENT, find
from streamnb.counts.layout import MEAN, VARIANCE, WEIGHT, Counts, combine_moments
from streamnb.counts.store import Store
from streamnb.counts.terms import Scratch
from streamnb.inputs.batch import Array, Struct
from streamnb.inputs.hashing import U
from streamnb.inputs.labels import Labels
from streamnb.inputs.readings import NUMERIC
from streamnb.inputs.tables import Table, name_keys
from streamnb.jit.compiling import Kernel, inlined
from streamnb.likelihoods.matrix import MatrixForm, RowForm, are_plain_labels, columns_and_weights
from streamnb.likelihoods.scores import add_log, multiply
from streamnb.limits import LONGEST_NAME

TINY = 1e-290
"""A feature that varies less than this is constant, and a squared distance stops growing at its
inverse. Both keep every log-likelihood finite."""
_NOT_NUMERIC = -2


@inlined
def gaussian_likelihood(counts: Counts, term: Struct, scratch: Scratch) -> None:
    if counts.features[U(term.feature)].variance < TINY:
        return
    for label in range(counts.state[0].n_classes):
        mean, precision = _mean_and_precision(counts, term.feature, label)
        add_log(scratch, label, -0.5 * _squared_distance(term.amount, mean, precision))
        multiply(scratch, label, math.sqrt(precision * (0.5 / math.pi)))


@inlined
def _mean_and_precision(counts: Counts, index: int, label: int) -> tuple[float, float]:
    """A class that has had no value of the feature goes by all the classes."""
    at = U(index)
    feature = counts.features[at]
    mean, variance = feature.mean, feature.variance
    if counts.by_feature[at, WEIGHT, label] > 0:
        mean, variance = counts.by_feature[at, MEAN, label], counts.by_feature[at, VARIANCE, label]
    return mean, 1 / max(variance, counts.state[0].var_floor * feature.variance, TINY)


@inlined
def _squared_distance(number: float, mean: float, precision: float) -> float:
    return min((number - mean) * (number - mean) * precision, 1 / TINY)


def _learn_matrix(
    store: Store, schema: Schema, table: Table, labels: Labels, weights: Array
) -> bool:
    if (X := table.numbers()) is None:
        return False
    names = table.names
    keys, features = _features_of(store, names)
    is_new = features == ABSENT
    new = list(compress(names, is_new))
    declared = list(map(schema.declared_kind, new))
    if not (
        are_plain_labels(store, schema, labels, weights, len(new))
        and not (features == _NOT_NUMERIC).any()
        and set(declared) <= {None, NUMERIC}
        and not np.isnan(X[0, is_new]).any()  # so that features arrive in the order of the columns
        and max(map(len, map(str, new)), default=0) <= LONGEST_NAME // 4
        and not _any_beyond.call(X.ravel(), float(schema.limits.magnitude))
    ):
        return False
    if new:
        is_declared = [NUMERIC in (kind, schema.fixed_kind) for kind in declared]
        features[is_new] = len(store.names) + np.arange(len(new))
        store.add_features(new, feature_key(keys[is_new], NUMERIC), NUMERIC, is_declared)
    columns, weights = columns_and_weights(store, labels, weights)
    moments = np.empty((len(store.class_index) + 1, 3, len(names)))
    arrivals = np.zeros(len(names), np.int64)
    _learn_rows.call(store.counts, features, X, columns, weights, moments, arrivals)
    return True


def _joint_of_matrix(store: Store, table: Table, by_rows: RowForm) -> Array | None:
    if (X := table.numbers()) is None:
        return None
    features = _features_of(store, table.names)[1]
    if (features == _NOT_NUMERIC).any() or (features == ABSENT).all():
        return None
    if _any_beyond.call(X.ravel(), float(np.finfo(float).max)):
        return None
    prior = store.cached("prior", lambda: by_rows([{}])[0])
    joint, curves = np.empty((len(X), len(prior))), np.zeros((len(prior), 3, len(features)))
    _score_rows.call(store.counts, features, X, prior, curves, joint)
    return joint


GAUSSIAN_MATRIX = MatrixForm(_learn_matrix, _joint_of_matrix)
"""For a dense matrix of numbers, in a model where each is an independent Gaussian."""


def _features_of(store: Store, names: Sequence[Hashable]) -> tuple[Array, Array]:
    """Each name's key, and its numeric feature: ABSENT, or _NOT_NUMERIC if it can't have one."""
    keys, features = name_keys(names), np.empty(len(names), np.int64)
    _find_features.call(store.counts, keys, features)
    return keys, features


@Kernel
def _find_features(counts: Counts, keys: Array, features: Array) -> None:
    for column, key in enumerate(keys):
        features[column] = find(counts.feature_index, counts.features, feature_key(key, NUMERIC))
        other = first_feature(counts, key) if features[column] == ABSENT else ABSENT
        if other != ABSENT and counts.features[other].declared:
            features[column] = _NOT_NUMERIC


@Kernel
def _any_beyond(numbers: Array, limit: float) -> bool:
    found = False
    for index in range(len(numbers)):
        found |= abs(numbers[index]) > limit
    return found


@Kernel
def _learn_rows(
    counts: Counts,
    features: Array,
    X: Array,
    labels: Array,
    weights: Array,
    moments: Array,
    arrivals: Array,
) -> None:
    """`moments` is working space, [class, moment, column], with all the data as one more class."""
    overall = moments[len(moments) - 1]
    for column, at in enumerate(features):
        feature = counts.features[at]
        overall[WEIGHT, column], overall[MEAN, column] = feature.weight, feature.mean
        overall[VARIANCE, column] = feature.variance
        for label in range(len(moments) - 1):
            for moment in range(3):
                moments[label, moment, column] = counts.by_feature[at, moment, label]
    for row in range(len(X)):
        count_class(counts, labels[row], weights[row])
        for column in range(len(arrivals)):
            arrivals[column] += not math.isnan(X[row, column])
        _add_row(moments[labels[row]], X[row], weights[row])
        _add_row(overall, X[row], weights[row])
    for column, at in enumerate(features):
        feature = counts.features[at]
        feature.weight, feature.mean = overall[WEIGHT, column], overall[MEAN, column]
        feature.variance = overall[VARIANCE, column]
        feature.arrivals += arrivals[column]
        for label in range(len(moments) - 1):
            for moment in range(3):
                counts.by_feature[at, moment, label] = moments[label, moment, column]


@inlined
def _add_row(moments: Array, values: Array, weight: float) -> None:
    totals, means, variances = moments[WEIGHT], moments[MEAN], moments[VARIANCE]
    for column in range(len(values)):
        old = totals[column], means[column], variances[column]
        new = combine_moments(old, (weight, values[column], 0.0))
        is_missing = math.isnan(values[column])
        totals[column], means[column], variances[column] = old if is_missing else new


def _score(
    counts: Counts, features: Array, X: Array, prior: Array, curves: Array, joint: Array
) -> None:
    """`curves` is working space, for each class's means, precisions and squared peak heights."""
    for label in range(len(prior)):
        for column, at in enumerate(features):
            if at >= 0 and counts.features[at].variance >= TINY:
                mean, precision = _mean_and_precision(counts, at, label)
                curves[label, 0, column], curves[label, 1, column] = mean, precision
                curves[label, 2, column] = np.log(precision * (0.5 / math.pi))
    for row in range(len(X)):
        for label in range(len(prior)):
            values, total = X[row], 0.0
            means, precisions, heights = curves[label, 0], curves[label, 1], curves[label, 2]
            for column in range(len(values)):
                distance = _squared_distance(values[column], means[column], precisions[column])
                counted = precisions[column] > 0 and not math.isnan(values[column])
                total += heights[column] - distance if counted else 0.0
            joint[row, label] = prior[label] + 0.5 * total


_score_rows = Kernel(_score, any_order=True)
