"""Runs a caller's table through a model: by a short cut if one fits, or else the general loop."""

from typing import Any

import numpy as np

from streamnb.counts.index import ABSENT
from streamnb.engine import matrices
from streamnb.engine.engine import Engine, Job
from streamnb.engine.loop import JOINT, NOTHING, PROBABILITIES
from streamnb.inputs.batch import Array
from streamnb.inputs.labels import Labels, checked_labels, checked_weights
from streamnb.inputs.tables import Table, refuse_row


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
    labels = checked_labels(y, table.size, may_be_missing=confidence is not None)
    weights, job = checked_weights(w, table.size), Job(refuse_row, wanted)
    with engine.lock:
        is_plain = wanted == NOTHING and confidence is None
        if is_plain and _learn_by_short_cut(engine, table, labels, weights):
            return np.empty((0, 0)), []
        batch = table.batch(engine.read, zeros_matter=not engine.store.state["pooled"])
        batch.rows["weight"] = weights
        if confidence is not None:  # self-training learns row by row, so check them all first
            engine.process(batch, Job(refuse_row, NOTHING, learn=False), labels)
            batch.atoms["feature"] = ABSENT
            job = Job(lambda _row, _reason: None, wanted, lenient=True)
        return _sorted(engine, engine.process(batch, job, labels, confidence).values)


def _general(engine: Engine, table: Table, wanted: int) -> Array:
    batch = table.batch(engine.read, zeros_matter=not engine.store.state["pooled"])
    return engine.process(batch, Job(refuse_row, wanted)).values


def _learn_by_short_cut(engine: Engine, table: Table, labels: Labels, weights: Array) -> bool:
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
