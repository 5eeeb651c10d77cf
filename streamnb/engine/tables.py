"""Runs a caller's table through a model: by its matrix form if that fits, or else row by row."""

from typing import Any

import numpy as np

from streamnb.counts.index import ABSENT
from streamnb.engine.engine import Engine, Job
from streamnb.engine.loop import JOINT, NOTHING, PROBABILITIES
from streamnb.inputs.batch import Array
from streamnb.inputs.labels import checked_labels, checked_weights
from streamnb.inputs.tables import Table, refuse_row
from streamnb.likelihoods.scores import softmax_rows


def predict(engine: Engine, table: Table, wanted: int) -> tuple[Array, list[Any]]:
    """A column for each class, and those classes, sorted."""
    with engine.lock:
        matrix, values = engine.spec.matrix, None
        if matrix is not None and engine.store.class_index:
            values = matrix.joint(engine.store, table, lambda X: _by_rows(engine, Table(X), JOINT))
        if values is None:
            values = _by_rows(engine, table, wanted)
        elif wanted == PROBABILITIES:
            softmax_rows(values)
        return _sorted(engine, values)


def learn(
    engine: Engine, table: Table, y: Any, w: Any, wanted: int, confidence: float | None
) -> tuple[Array, list[Any]]:
    labels = checked_labels(y, table.size, may_be_missing=confidence is not None)
    weights, job = checked_weights(w, table.size), Job(refuse_row, wanted)
    with engine.lock:
        if (matrix := engine.spec.matrix) and wanted == NOTHING and confidence is None:
            with engine.provisionally():
                if matrix.learn(engine.store, engine.schema, table, labels, weights):
                    return np.empty((0, 0)), []
        batch = table.batch(engine.read, zeros_matter=not engine.store.state["pooled"])
        batch.rows["weight"] = weights
        if confidence is not None:  # self-training learns row by row, so check them all first
            engine.process(batch, Job(refuse_row, NOTHING, learn=False), labels)
            batch.interned["feature"] = ABSENT
            job = Job(lambda _row, _reason: None, wanted, lenient=True)
        return _sorted(engine, engine.process(batch, job, labels, confidence).values)


def _by_rows(engine: Engine, table: Table, wanted: int) -> Array:
    batch = table.batch(engine.read, zeros_matter=not engine.store.state["pooled"])
    return engine.process(batch, Job(refuse_row, wanted)).values


def _sorted(engine: Engine, values: Array) -> tuple[Array, list[Any]]:
    store = engine.store
    order = [store.class_index[label] for label in store.ranked]
    in_order = order == list(range(values.shape[1]))
    return values if in_order else values.take(order, axis=1), list(store.ranked)
