"""P(category or token | class), by Laplace's rule."""

from typing import Any

import numpy as np

from streamnb.counts.caps import must_evict_values
from streamnb.counts.counting import count_class
from streamnb.counts.fields import Schema
from streamnb.counts.gathering import gather
from streamnb.counts.layout import POOL, WEIGHT, Counts, decay, is_identifier
from streamnb.counts.store import Store
from streamnb.counts.terms import Scratch, enter_values, new_scratch
from streamnb.inputs.batch import Array, Batch, Struct
from streamnb.inputs.hashing import U
from streamnb.inputs.labels import Labels
from streamnb.inputs.tables import Table, interned_names
from streamnb.jit.compiling import Kernel, inlined
from streamnb.likelihoods.matrix import MatrixForm, RowForm, are_plain_labels, columns_and_weights
from streamnb.likelihoods.scores import multiply_repeatedly

_LEAST_TOTAL = 1e-290
"""A class with less weight than this in a feature has never had it, or has forgotten it."""
_MOST_CACHED = 2_000_000
"""How many scores of tokens may stay in memory between calls."""


@inlined
def laplace_rule(count: float, total: float, n_values: int, alpha: float) -> float:
    """A class has had `total` values of a feature, `count` of them this one of `n_values`."""
    denominator = total + alpha * n_values
    return (count + alpha) / denominator if denominator > 0 else 1 / n_values


@inlined
def categorical_likelihood(counts: Counts, term: Struct, scratch: Scratch) -> None:
    """Laplace's rule for each class, on counts that have been decayed up to now."""
    state, feature_row, value_row = counts.state[0], U(term.feature), U(max(term.value, 0))
    feature, is_seen = counts.features[feature_row], term.value >= 0
    if _is_muted(state, feature, is_seen):
        return
    totals_decay = decay(state, feature.stamp)
    counts_decay = decay(state, counts.values[value_row].stamp) if is_seen else 0.0
    all_totals = all_counts = 0.0
    if state.balanced:
        for label in range(state.n_classes):
            all_totals += counts.by_feature[feature_row, WEIGHT, label] * totals_decay
            all_counts += counts.by_value[value_row, WEIGHT, label] * counts_decay
    for label in range(state.n_classes):
        total = counts.by_feature[feature_row, WEIGHT, label] * totals_decay
        count, alpha = counts.by_value[value_row, WEIGHT, label] * counts_decay, state.alpha
        if state.balanced and total > _LEAST_TOTAL:
            alpha *= state.n_classes * (total / all_totals)
        elif state.balanced:  # a class that never had the feature goes by all the classes
            total, count, alpha = all_totals, all_counts, alpha * state.n_classes
        likelihood = laplace_rule(count, total, feature.distinct, alpha)
        multiply_repeatedly(scratch, label, likelihood, term.amount)


@inlined
def _is_muted(state: Struct, feature: Struct, is_seen: bool) -> bool:
    """Whether a value gives no evidence. Unsmoothed, a new one would rule out every class."""
    if feature.distinct == 0 or (state.mute_identifiers and is_identifier(feature)):
        return True
    return bool(state.alpha == 0 and not is_seen)


def _learn_matrix(
    store: Store, schema: Schema, table: Table, labels: Labels, weights: Array
) -> bool:
    X = table.sparse()
    if not (_is_worthwhile(store, X) and are_plain_labels(store, schema, labels, weights)):
        return False
    tokens, order = np.require(X.indices, np.int32, ["C", "W"]), np.empty(X.shape[1], np.int32)
    order = order[: _first_appearances.call(tokens, np.zeros(X.shape[1], np.bool_), order)]
    state = store.counts.state.copy()[0]  # as it would be at most, afterwards
    state["n_values"] += len(order)
    state["n_bytes"] += 8 * len(order)  # a packed column number is shorter
    if must_evict_values(state, len(store.class_index.keys() | labels.names), 0):
        return False
    columns, weights = columns_and_weights(store, labels, weights)
    names = interned_names(order.tolist())
    store.reserve(values=state["n_values"], n_bytes=state["n_bytes"])
    rows = np.empty(X.shape[1], np.int64)
    scratch = new_scratch(terms=len(order) + 8, text=16 * len(order) + 64)
    _enter_tokens.call(store.counts, names, scratch)
    rows[order] = scratch.terms["value"][: len(order)]
    entries = X.indptr.astype(np.int64), tokens, np.require(X.data, np.float64, ["C", "W"])
    _count_entries.call(store.counts, entries, rows, columns, weights)
    return True


def _joint_of_matrix(store: Store, table: Table, by_rows: RowForm) -> Array | None:
    """Counts add up, so the row form need only score each token once."""
    if not _is_worthwhile(store, X := table.sparse()):
        return None

    def score_tokens() -> tuple[Array, Array] | None:
        from scipy import sparse

        # One row for each token, and a last one with none.
        alone = by_rows(sparse.eye_array(X.shape[1] + 1, X.shape[1], format="csr"))
        return (alone[:-1] - alone[-1], alone[-1]) if np.isfinite(alone).all() else None

    is_small = X.shape[1] * len(store.class_index) <= _MOST_CACHED
    scored = store.cached("tokens", score_tokens, X.shape[1]) if is_small else score_tokens()
    if scored is None:
        return None
    joint: Array = X @ scored[0]
    joint += scored[1]
    return joint


COUNT_MATRIX = MatrixForm(_learn_matrix, _joint_of_matrix)
"""For a sparse matrix of token counts, in a model where each count adds its own evidence."""


def _is_worthwhile(store: Store, X: Any) -> bool:
    """Whether `X` is a sparse matrix of valid counts, with several entries a column."""
    if X is None or X.nnz <= 2 * X.shape[1]:
        return False
    # Compared as a float32, the limit would be infinite.
    return bool(0 <= X.data.min() <= float(X.data.max()) <= store.state["magnitude"])


@Kernel
def _first_appearances(tokens: Array, is_met: Array, order: Array) -> int:
    size = 0
    for token in tokens:
        if not is_met[token]:
            is_met[token], order[size] = True, token
            size += 1
    return size


@Kernel
def _enter_tokens(counts: Counts, batch: Batch, scratch: Scratch) -> None:
    """Give the tokens of a batch's one row their rows in `values`, with no count."""
    gather(counts, batch, batch.rows[0], scratch)
    enter_values(counts, scratch.terms[: scratch.cursor[0].term], scratch.text, batch.as_text)


@Kernel
def _count_entries(
    counts: Counts, entries: tuple[Array, Array, Array], rows: Array, labels: Array, weights: Array
) -> None:
    starts, tokens, amounts = entries
    counts.features[POOL].arrivals += len(tokens)
    for row in range(len(labels)):
        count_class(counts, labels[row], weights[row])
        label, total = U(labels[row]), counts.by_feature[POOL, WEIGHT, labels[row]]
        for at in range(starts[row], starts[row + 1]):
            weight = weights[row] * amounts[U(at)]
            counts.by_value[U(rows[U(tokens[U(at)])]), 0, label] += weight
            total += weight
        counts.by_feature[POOL, WEIGHT, label] = total
