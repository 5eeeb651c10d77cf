"""The form that a likelihood may take for a plain matrix, whose rows all have the same fields.

It works a whole row at a time, which the processor can vectorise. A model opts in by naming one in
its `ModelSpec`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from streamnb.counts.store import Store
from streamnb.counts.validation import Schema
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


def are_plain_labels(store: Store, schema: Schema, labels: Labels, weights: Array) -> bool:
    """Whether rows with these labels and weights can be counted in any order, and none refused."""
    return bool(
        len(labels.codes)
        and not store.state["decay_rate"]
        and len(store.class_index.keys() | labels.names) <= schema.limits.classes
        and 0 < weights.min() <= float(weights.max()) <= schema.limits.magnitude
    )


def columns_and_weights(store: Store, labels: Labels, weights: Array) -> tuple[Array, Array]:
    """Each row's class and weight, as kernels take them."""
    columns = np.array(store.add_classes(labels.names))[labels.codes]
    return columns, np.full(len(columns), weights, np.float64)
