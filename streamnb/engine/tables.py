"""Runs a caller's table through a model: by its matrix form if that fits, or else row by row."""

import warnings
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from streamnb.counts.fields import knows_any_field
from streamnb.engine.engine import Engine
from streamnb.engine.loop import JOINT, NOTHING, PROBABILITIES
from streamnb.engine.run import Job
from streamnb.errors import InputError, quote
from streamnb.inputs.batch import Array, Batch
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
        return _sorted(engine, values, list(engine.store.class_index))


def learn(
    engine: Engine, table: Table, y: Any, w: Any, wanted: int, confidence: float | None
) -> tuple[Array, list[Any]]:
    labels = checked_labels(y, table.size, may_be_missing=confidence is not None)
    weights = checked_weights(w, table.size)
    with engine.lock:
        if not engine.store.state["n_learnt"]:
            _warn_of_unmatched(engine, table)
        if (matrix := engine.spec.matrix) and wanted == NOTHING and confidence is None:
            own = labels.renamed(engine.store.own_labels(labels.names))
            with engine.changing():
                if matrix.learn(engine.store, engine.schema, table, own, weights):
                    return np.empty((0, 0)), []
        batch = _batch_of(engine, table)
        batch.rows["weight"] = weights
        job = Job(refuse_row, wanted, categorical=table.categorical)
        answers = engine.process(batch, job, labels, confidence)
        return _sorted(engine, answers.values, answers.classes)


def _batch_of(engine: Engine, table: Table) -> Batch:
    return table.batch(engine.read, zeros_matter=not engine.store.state["pooled"])


def _by_rows(engine: Engine, table: Table, wanted: int) -> Array:
    batch, store = _batch_of(engine, table), engine.store
    values = engine.process(batch, Job(refuse_row, wanted)).values
    # With no field in common, every row would silently get the prior.
    is_table = not (table.is_events or store.state["pooled"])
    if (
        is_table
        and store.names
        and batch.unseen.any()
        and not knows_any_field.call(store.counts, batch)
    ):
        ours, theirs = quote(list(dict.fromkeys(store.names))), quote(list(table.names[:9]))
        raise InputError(f"X has none of the model's fields: it has {theirs}, the model {ours}")
    return values


def _warn_of_unmatched(engine: Engine, table: Table) -> None:
    """A misspelt name in `features` would otherwise go unnoticed."""
    if table.is_events or engine.store.state["pooled"] or not engine.schema.declared:
        return
    names = list(map(str, table.names))
    for glob in map(str, engine.schema.declared):
        if not any(fnmatchcase(n, glob) or f"{glob}.".startswith(f"{n}.") for n in names):
            warnings.warn(f"features names {quote(glob)}, but X has no such column", stacklevel=4)


def _sorted(engine: Engine, values: Array, classes: list[Any]) -> tuple[Array, list[Any]]:
    """The columns of the classes that the model has now, in order."""
    ranked = list(engine.store.ranked)
    if classes == ranked:
        return values, ranked
    places = {label: place for place, label in enumerate(classes)}
    return values.take([places[label] for label in ranked], axis=1), ranked
