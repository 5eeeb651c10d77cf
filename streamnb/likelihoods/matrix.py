"""The form that a likelihood may take for a plain matrix, whose rows all have the same fields.

It works a whole row at a time, which the processor can vectorise. A model opts in by naming one in
its `ModelSpec`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from streamnb.counts import caps
from streamnb.counts.fields import Schema
from streamnb.counts.store import Store
from streamnb.inputs.batch import Array
from streamnb.inputs.labels import Labels
from streamnb.inputs.tables import Table

RowForm = Callable[[Any], Array]
"""Gives a table's joint log-likelihoods by the loop over rows."""


class MatrixForm(NamedTuple):
    """Each declines, having changed nothing, any input that needs the loop over rows."""

    learn: Callable[[Store, Schema, Table, Labels, Array], bool]
    """Given each row's label and weight. Returns whether it learnt the table."""
    joint: Callable[[Store, Table, RowForm], Array | None]
    """[row, class]: the joint log-likelihoods, or None."""


def are_plain_labels(
    store: Store, schema: Schema, labels: Labels, weights: Array, new_features: int = 0
) -> bool:
    """Whether rows with these labels can be counted in any order, with no refusal or eviction."""
    state, n_classes = store.state, len(store.class_index.keys() | labels.names)
    most_features = min(schema.limits.features, caps.feature_cap(state, store.layout, n_classes))
    return bool(
        len(labels.codes)
        and not store.state["decay_rate"]
        and n_classes <= schema.limits.classes
        and len(store.names) + new_features <= most_features
        and not caps.must_evict_values(state, n_classes, 0)
        and 0 < weights.min() <= float(weights.max()) <= schema.limits.magnitude
    )


def columns_and_weights(store: Store, labels: Labels, weights: Array) -> tuple[Array, Array]:
    """Each row's class and weight, as kernels take them."""
    columns = np.array(store.add_classes(labels.names))[labels.codes]
    return columns, np.full(len(columns), weights, np.float64)
