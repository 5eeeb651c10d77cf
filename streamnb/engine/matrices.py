"""Short cuts for the textbook models on a plain matrix, whose rows all have the same fields.

They apply the same maths a whole row at a time, which the processor can vectorise. Each returns
None or False, having changed nothing, for any input that needs the general loop or an error.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from itertools import compress, repeat
from typing import Any

import numpy as np

from streamnb.counts.eviction import must_evict
from streamnb.counts.index import ABSENT
from streamnb.counts.layout import (
    CATEGORICAL,
    MEAN,
    MOMENTS,
    NUMERIC,
    POOL,
    VARIANCE,
    WEIGHT,
    Counts,
    blend,
)
from streamnb.engine.engine import Engine
from streamnb.engine.likelihoods import TINY, gaussian_of, squared_distance
from streamnb.engine.tally import lower_to_zero, normalise
from streamnb.inputs.batch import Array
from streamnb.inputs.hashing import U
from streamnb.inputs.labels import Labels
from streamnb.inputs.tables import spelled_names
from streamnb.jit.compiling import Kernel
from streamnb.limits import LONGEST_NAME

Joint = Callable[[Any], Array]
"""Gives a table's joint log-likelihoods by the general loop."""
_MOST_KEPT = 2_000_000
"""How many scores of tokens may stay in memory between calls."""


def learn_numbers(
    engine: Engine, names: Sequence[Hashable], X: Array, labels: Labels, weights: Array
) -> bool:
    store, schema = engine.store, engine.schema
    is_new = [name not in store.names for name in names]
    new = list(compress(names, is_new))
    declared = list(map(schema.declared_kind, new))
    if not (
        _is_routine(engine, labels, weights)
        and _are_numeric(engine, names)
        and set(declared) <= {None, NUMERIC}
        and schema.fixed_kind != CATEGORICAL
        and not np.isnan(X[0, is_new]).any()  # so that features arrive in the order of the columns
        and len(store.names) + len(new) <= schema.limits.features
        and max(map(len, map(str, new)), default=0) <= LONGEST_NAME // 4
        and not _any_beyond.call(X.ravel(), float(schema.limits.magnitude))
    ):
        return False
    if new:
        is_declared = [NUMERIC in (kind, schema.fixed_kind) for kind in declared]
        store.add_features(new, spelled_names(new).atoms["key"], NUMERIC, is_declared)
    columns, weights = _count_classes(engine, labels, weights)

    counts, at = store.counts, _features_of(engine, names)
    features = counts.features
    # [class, moment, column], with the moments over all classes as one more class.
    moments = np.empty((counts.by_class.shape[1] + 1, 3, len(at)))
    moments[:-1], moments[-1] = (
        counts.by_feature[at].T,
        [features[moment][at] for moment in MOMENTS],
    )
    arrivals = np.zeros(len(at), np.int64)
    _learn_rows.call(X, columns, weights, moments, arrivals)
    counts.by_feature[at] = moments[:-1].T
    for moment, values in zip(MOMENTS, moments[-1], strict=True):
        features[moment][at] = values
    features["arrivals"][at] += arrivals
    return True


def learn_counts(engine: Engine, X: Any, labels: Labels, weights: Array) -> bool:
    store, X = engine.store, X.tocsr()
    if not (_is_routine(engine, labels, weights) and _are_many_counts(engine, X)):
        return False
    tokens, order = np.require(X.indices, np.int32, ["C", "W"]), np.empty(X.shape[1], np.int32)
    order = order[: _first_appearances.call(tokens, np.zeros(X.shape[1], np.bool_), order)]
    state = store.counts.state.copy()[0]
    state["n_classes"] = len(store.class_index.keys() | labels.names)
    state["n_values"] += len(order)
    state["n_spelled"] += 8 * len(order)
    if must_evict(state, 0):
        return False
    columns, weights = _count_classes(engine, labels, weights)
    rows = np.empty(X.shape[1], np.int64)
    rows[order] = engine.enter(spelled_names(order.tolist()))
    engine.fit_scratch()
    entries = X.indptr.astype(np.int64), tokens, np.require(X.data, np.float64, ["C", "W"])
    _add_counts.call(store.counts, entries, rows, columns, weights)
    return True


def _is_routine(engine: Engine, labels: Labels, weights: Array) -> bool:
    store, limits = engine.store, engine.schema.limits
    return bool(
        len(labels.codes)
        and not store.state["fade_rate"]
        and len(store.class_index.keys() | labels.names) <= limits.classes
        and 0 < weights.min() <= float(weights.max()) <= limits.magnitude
    )


def _are_many_counts(engine: Engine, X: Any) -> bool:
    is_long, most = X.nnz > 2 * X.shape[1], engine.schema.limits.magnitude
    # Compared as a float32, the limit would be infinite.
    return bool(is_long and 0 <= X.data.min() <= float(X.data.max()) <= most)


def _count_classes(engine: Engine, labels: Labels, weights: Array) -> tuple[Array, Array]:
    """Returns each row's column and weight."""
    store, (indices, distinct) = engine.store, labels
    columns = np.array(store.add_classes(distinct))[indices]
    weights = np.full(len(indices), weights, np.float64)
    np.add.at(store.counts.by_class[0], columns, weights)
    store.state["n_classes"] = len(store.class_index)
    store.state["n_learnt"] += len(indices)
    engine.fit_scratch()
    return columns, weights


def joint_of_numbers(
    engine: Engine, names: Sequence[Hashable], X: Array, joint_of: Joint
) -> Array | None:
    store = engine.store
    if not _are_numeric(engine, names) or _any_beyond.call(X.ravel(), float(np.finfo(float).max)):
        return None
    features, prior = _features_of(engine, names), engine.kept("prior", lambda: joint_of([{}])[0])
    joint = np.empty((len(X), len(prior)))
    _score_rows.call(store.counts, features, X, prior, np.zeros((len(prior), 3, len(names))), joint)
    return joint


def joint_of_counts(engine: Engine, X: Any, joint_of: Joint) -> Array | None:
    """Counts add up, so the general loop need only score each token once."""
    from scipy import sparse

    def score_tokens() -> tuple[Array, Array] | None:
        # One row for each token, and a last one with none.
        alone = joint_of(sparse.eye_array(X.shape[1] + 1, X.shape[1], format="csr"))
        return (alone[:-1] - alone[-1], alone[-1]) if np.isfinite(alone).all() else None

    if not _are_many_counts(engine, X := X.tocsr()):
        return None
    is_small = X.shape[1] * len(engine.store.class_index) <= _MOST_KEPT
    scored = engine.kept("tokens", score_tokens, X.shape[1]) if is_small else score_tokens()
    if scored is None:
        return None
    joint: Array = X @ scored[0]
    joint += scored[1]
    return joint


def _are_numeric(engine: Engine, names: Sequence[Hashable]) -> bool:
    features = _features_of(engine, names)
    return bool((engine.store.counts.features["kind"][features[features >= 0]] == NUMERIC).all())


def _features_of(engine: Engine, names: Sequence[Hashable]) -> Array:
    return np.fromiter(map(engine.store.names.get, names, repeat(ABSENT)), np.int64, len(names))


@Kernel
def _any_beyond(numbers: Array, limit: float) -> bool:
    found = False
    for index in range(len(numbers)):
        found |= abs(numbers[index]) > limit
    return found


@Kernel
def _learn_rows(X: Array, labels: Array, weights: Array, moments: Array, arrivals: Array) -> None:
    for row in range(len(X)):
        values, weight = X[row], weights[row]
        for column in range(len(values)):
            arrivals[column] += not math.isnan(values[column])
        for label in (labels[row], len(moments) - 1):
            totals, means, variances = (
                moments[label, WEIGHT],
                moments[label, MEAN],
                moments[label, VARIANCE],
            )
            for column in range(len(values)):
                old = totals[column], means[column], variances[column]
                new = blend(old, (weight, values[column], 0.0))
                totals[column], means[column], variances[column] = (
                    old if math.isnan(values[column]) else new
                )


@Kernel
def _first_appearances(tokens: Array, is_met: Array, order: Array) -> int:
    size = 0
    for token in tokens:
        if not is_met[token]:
            is_met[token], order[size] = True, token
            size += 1
    return size


@Kernel
def _add_counts(
    counts: Counts, entries: tuple[Array, Array, Array], rows: Array, labels: Array, weights: Array
) -> None:
    starts, tokens, amounts = entries
    counts.features[POOL].arrivals += len(tokens)
    for row in range(len(labels)):
        label, total = U(labels[row]), counts.by_feature[POOL, WEIGHT, labels[row]]
        for at in range(starts[row], starts[row + 1]):
            weight = weights[row] * amounts[U(at)]
            counts.by_value[U(rows[U(tokens[U(at)])]), 0, label] += weight
            total += weight
        counts.by_feature[POOL, WEIGHT, label] = total


def _score(
    counts: Counts, features: Array, X: Array, prior: Array, curves: Array, joint: Array
) -> None:
    for label in range(len(prior)):
        for column, at in enumerate(features):
            if at >= 0 and counts.features[at].variance >= TINY:
                mean, precision = gaussian_of(counts, at, label)
                curves[label, 0, column], curves[label, 1, column] = mean, precision
                curves[label, 2, column] = math.log(precision * (0.5 / math.pi))
    for row in range(len(X)):
        for label in range(len(prior)):
            values, total = X[row], 0.0
            means, precisions, heights = curves[label, 0], curves[label, 1], curves[label, 2]
            for column in range(len(values)):
                twice = heights[column] - squared_distance(
                    values[column], means[column], precisions[column]
                )
                total += twice if precisions[column] > 0 and not math.isnan(values[column]) else 0.0
            joint[row, label] = prior[label] + 0.5 * total


_score_rows = Kernel(_score, any_order=True)


def to_probabilities(joint: Array) -> None:
    """`softmax` in place, by way of NumPy's vectorised exponential."""
    _lower_rows.call(joint)
    with np.errstate(under="ignore"):
        _normalise_rows.call(np.exp(joint, out=joint))


@Kernel
def _lower_rows(joint: Array) -> None:
    for row in range(len(joint)):
        lower_to_zero(joint[row], joint.shape[1], joint[row])


@Kernel
def _normalise_rows(odds: Array) -> None:
    for row in range(len(odds)):
        normalise(odds[row], odds.shape[1])
