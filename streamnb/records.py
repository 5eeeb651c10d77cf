"""The record-level interface: all that a consumer may use beyond the models' public methods.

Events arrive packed as MessagePack, a batch at a time, and every label and category is its text.
"""

from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from streamnb.counts.index import ABSENT
from streamnb.counts.layout import KINDS
from streamnb.counts.store import rank
from streamnb.counts.views import Feature
from streamnb.engine import explanations
from streamnb.engine.decisions import NO_CLASS, DecisionRule, decide
from streamnb.engine.engine import Job
from streamnb.engine.loop import NOTHING
from streamnb.errors import Fault, InputError, Refuse, quote
from streamnb.inputs.batch import BOOLEAN, UNLABELLED, Array, Batch, as_text, unseen_fields
from streamnb.inputs.labels import Labels
from streamnb.inputs.packing import PACKING_ERRORS, as_list, is_well_formed, pack, pack_event
from streamnb.inputs.unpacking import MalformedError, Unpacker
from streamnb.limits import limit_fault, over_limit
from streamnb.models.base import Model
from streamnb.models.loading import MODELS, build, carried_over, loads
from streamnb.persistence.files import replacing

__all__ = [
    "KINDS",
    "MODELS",
    "NO_CLASS",
    "PACKING_ERRORS",
    "Array",
    "DecisionRule",
    "Fault",
    "Feature",
    "Labels",
    "Learner",
    "PredictionBatch",
    "Refuse",
    "Rows",
    "as_list",
    "as_text",
    "build",
    "carried_over",
    "declared_kind",
    "limit_fault",
    "loads",
    "over_limit",
    "pack",
    "pack_event",
    "quote",
    "replacing",
]

Weights = Sequence[float] | None
_MALFORMED = Fault("malformed", "its packed bytes are not valid MessagePack")


class Rows(NamedTuple):
    fields: Sequence[bytes]
    """Each event's features, packed."""
    labels: Labels
    weights: Weights = None


class PredictionBatch(NamedTuple):
    """What the model said of some events, by column."""

    classes: list[str]
    proba: Array
    decisions: Array
    """An index into `classes`, or NO_CLASS."""
    n_classes: Array
    """How many of `classes` the model knew at the time."""
    n_learnt: Array
    unseen: Sequence[Sequence[str]]
    explanations: Sequence[Any]

    def taken(self, rows: Sequence[int]) -> "PredictionBatch":
        index = np.asarray(rows, np.intp)
        return self._replace(
            proba=self.proba[index],
            decisions=self.decisions[index],
            n_classes=self.n_classes[index],
            n_learnt=self.n_learnt[index],
            unseen=[self.unseen[row] for row in rows],
            explanations=[self.explanations[row] for row in rows],
        )


class Learner:
    """Predicts and learns rows with `model`. Other threads may use the model meanwhile."""

    def __init__(self, model: Model) -> None:
        self.model = model
        if len(self._classes()) < len(model.classes_):
            raise InputError("the model has two classes with the same text, such as 1 and '1'")
        limits = model.schema.limits
        self._unpack = Unpacker(limits.depth, limits.fields, flatten=True, as_text=True)

    def predict(
        self, rows: Rows, refuse: Refuse, rule: DecisionRule, learn: bool, lenient: bool = False
    ) -> tuple[PredictionBatch, Callable[[], Rows]]:
        """Test, then train on, each row. Also returns a function that gives the rows that teach.

        Without `learn` the model stays as it is. With `lenient`, a refused field counts as missing.
        """
        model = self.model
        with model.engine.lock:  # until the explanations are read from its working space
            batch = self._batch_of(rows, refuse)
            n_classes, n_learnt = model.size.classes, model.n_learnt
            positive = None if rule.threshold is None else rule.positive
            favoured = self._classes().get(positive, positive)
            job = Job(refuse, learn=learn, lenient=lenient, explain=rule.explain > 0)
            answers = model.run(batch, job._replace(favoured=favoured), self._own(rows.labels))
            classes = [as_text(label) for label in answers.classes]
            proba = answers.values[:, : len(classes)]

            learnt = answers.labels if learn else np.full(len(proba), UNLABELLED)
            known = np.maximum.accumulate(np.append(n_classes, learnt + 1))[:-1]
            before = np.cumsum(np.append(n_learnt, learnt != UNLABELLED))[:-1]
            order = sorted(range(len(classes)), key=lambda column: rank(answers.classes[column]))
            decisions = decide(proba, known, classes, order, rule)
            shares = self._explanations(batch, decisions, rule.explain)
            unseen = unseen_fields(batch)
        predictions = PredictionBatch(classes, proba, decisions, known, before, unseen, shares)
        return predictions, partial(_teaching, rows, answers.labels, classes)

    def learn(self, packed: bytes, labels: Labels, weights: Weights, refuse: Refuse) -> None:
        """Learn a lesson, given as one packed list. A refused field counts as missing.

        If its parts don't fit together, every row is refused and nothing is learnt.
        """
        engine, job = self.model.engine, Job(refuse, NOTHING, lenient=True)
        with engine.lock:  # with no self-training, which the lesson's writer has done already
            try:
                batch = self._batch(packed, labels, weights)
            except MalformedError as error:
                for row in range(len(labels.codes)):
                    refuse(row, _MALFORMED._replace(cause=str(error)))
            else:
                engine.process(batch, job, self._own(labels))

    def provisionally(self) -> AbstractContextManager[None]:
        """The kinds and classes that `validate` adds meanwhile are taken back at the end."""
        return self.model.engine.provisionally()

    def validate(self, rows: Rows, refuse: Refuse, lenient: bool = False) -> set[int]:
        """Check rows as if to learn them. Returns those with a word in a field of no kind yet."""
        batch = self._batch_of(rows, refuse)
        job = Job(refuse, lenient=lenient)
        self.model.engine.validator(batch, job, self._own(rows.labels)).validate(0, len(batch.rows))
        cells = np.flatnonzero(batch.interned["feature"][batch.name[: len(batch.unseen)]] == ABSENT)
        cells = cells[np.isnan(batch.number[cells]) | (batch.content[cells] == BOOLEAN)]
        return set(np.searchsorted(batch.rows["stop"], cells, "right").tolist())

    def _batch_of(self, rows: Rows, refuse: Refuse) -> Batch:
        """A malformed row is refused, and stands in the batch as an empty one with no weight."""
        with suppress(MalformedError):
            return self._batch(as_list(rows.fields), rows.labels, rows.weights)
        fields, weights = list(rows.fields), list(rows.weights or [1.0] * len(rows.fields))
        for row, packed in enumerate(fields):
            if not is_well_formed(packed):
                refuse(row, _MALFORMED)
                fields[row], weights[row] = pack({}), 0.0
        return self._batch(as_list(fields), rows.labels, weights)

    def _batch(self, packed: bytes, labels: Labels, weights: Weights) -> Batch:
        batch = self._unpack(packed, len(labels.codes))
        if weights is not None:
            if len(weights) != len(batch.rows):
                raise MalformedError(f"{len(batch.rows)} events have {len(weights)} weights")
            batch.rows["weight"] = weights
        return batch

    def _classes(self) -> dict[str | None, Hashable]:
        """A model made in Python may have classes that aren't text."""
        return {as_text(label): label for label in self.model.engine.store.class_index}

    def _own(self, labels: Labels) -> Labels:
        classes = self._classes()
        return labels._replace(names=[classes.get(name, name) for name in labels.names])

    def _explanations(self, batch: Batch, decisions: Array, most: int) -> list[Any]:
        explained: list[Any] = [{} if most else None] * len(decisions)
        if most:
            for row, shares in explanations.shares(self.model.engine, batch, decisions, most):
                explained[row] = shares
        return explained


def declared_kind(model: Model, name: str) -> str | None:
    """The kind that `model` demands of a field, by declaration or because it takes no other."""
    kind = model.schema.declared_kind(name)
    if kind is None and not model.engine.store.state["pooled"]:
        kind = model.schema.fixed_kind
    return None if kind is None else KINDS[kind]


def _teaching(rows: Rows, taught: Array, classes: list[str]) -> Rows:
    """The rows that teach a class, labelled with it."""
    chosen = np.flatnonzero(taught != UNLABELLED).tolist()
    weights = rows.weights and [rows.weights[row] for row in chosen]
    fields = rows.fields if len(chosen) == len(taught) else [rows.fields[row] for row in chosen]
    return Rows(fields, Labels(taught[chosen], classes), weights)
