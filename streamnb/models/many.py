"""Runs a caller's table through a model: by a short cut if one fits, or else the general loop."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from streamnb.batches.layout import Array
from streamnb.batches.tables import Table, encode_labels, refuse_row, to_list
from streamnb.counts.index import ABSENT
from streamnb.errors import InputError, quote
from streamnb.models import matrices
from streamnb.models.engine import Engine, Job
from streamnb.models.loop import JOINT, NOTHING, PROBABILITIES


def predict(engine: Engine, table: Table, wanted: int) -> tuple[Array, list[Any]]:
    """A column for each class, and those classes, sorted."""
    with engine.lock:
        values = _joint_by_short_cut(engine, table)
        if values is None:
            values = _general(engine, table, wanted)
        elif wanted == PROBABILITIES:
            matrices.to_probabilities(values)
        return _sorted(engine, values)


def learn(
    engine: Engine, table: Table, y: Any, w: Any, wanted: int, confidence: float | None
) -> tuple[Array, list[Any]]:
    indices, distinct = encode_labels(y, table.size)
    for index, label in enumerate(distinct):
        try:
            distinct[index] = checked_label(label, may_be_missing=confidence is not None)
        except InputError as error:
            refuse_row(int(np.argmax(indices == index)), str(error))
    labels, weights, job = (
        (indices, distinct),
        checked_weights(w, table.size),
        Job(refuse_row, wanted),
    )
    with engine.lock:
        if (
            wanted == NOTHING
            and confidence is None
            and _learn_by_short_cut(engine, table, labels, weights)
        ):
            return np.empty((0, 0)), []
        batch = table.batch(engine.read, zeros_matter=not engine.store.state["pooled"])
        batch.rows["weight"] = weights
        if confidence is not None:  # self-training learns row by row, so check them all first
            engine.process(batch, Job(refuse_row, NOTHING, learn=False), labels)
            batch.atoms["feature"] = ABSENT
            job = Job(lambda _row, _reason: None, wanted, lenient=True)
        return _sorted(engine, engine.process(batch, job, labels, confidence).values)


def checked_label(label: object, may_be_missing: bool) -> Hashable | None:
    label = label.item() if isinstance(label, np.generic) else label
    if not isinstance(label, Hashable):
        raise InputError(f"a label must be hashable, got {quote(label)}")
    if not (label is None or type(label).__name__ == "NAType" or label != label):
        return label
    if not may_be_missing:
        raise InputError(f"the label is missing: got {quote(label)}")
    return None


def checked_weights(w: Any, n_rows: int) -> Array:
    is_plain = np.isscalar(w) or w is None or isinstance(w, np.ndarray)
    weights = np.asarray(w if is_plain else to_list(w))
    if weights.dtype.kind not in "fiub" or weights.shape not in ((), (n_rows,)):
        raise InputError(f"the weight must be a number, or one for each row, got {quote(w)}")
    return weights


def _general(engine: Engine, table: Table, wanted: int) -> Array:
    batch = table.batch(engine.read, zeros_matter=not engine.store.state["pooled"])
    return engine.process(batch, Job(refuse_row, wanted)).values


def _learn_by_short_cut(
    engine: Engine, table: Table, labels: matrices.Labels, weights: Array
) -> bool:
    if not engine.maths.is_additive:
        return False
    if engine.store.state["pooled"]:
        X = table.sparse()
        return X is not None and matrices.learn_counts(engine, X, labels, weights)
    X = table.numbers()
    return X is not None and matrices.learn_numbers(engine, table.names, X, labels, weights)


def _joint_by_short_cut(engine: Engine, table: Table) -> Array | None:
    def joint_of(X: Any) -> Array:
        return _general(engine, Table(X), JOINT)

    if not (engine.maths.is_additive and engine.store.class_index):
        return None
    if engine.store.state["pooled"]:
        X = table.sparse()
        return None if X is None else matrices.joint_of_counts(engine, X, joint_of)
    X = table.numbers()
    return None if X is None else matrices.joint_of_numbers(engine, table.names, X, joint_of)


def _sorted(engine: Engine, values: Array) -> tuple[Array, list[Any]]:
    store = engine.store
    order = [store.class_index[label] for label in store.ranked]
    in_order = order == list(range(values.shape[1]))
    return values if in_order else values.take(order, axis=1), list(store.ranked)
