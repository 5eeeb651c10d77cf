"""The record-level interface: all that a consumer may use beyond the models' public methods.

Events arrive packed as MessagePack, a batch at a time, and every label and category is its text.
"""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from streamnb.counts.fields import declare_new_fields
from streamnb.counts.store import rank
from streamnb.counts.validation import validate
from streamnb.counts.views import Feature
from streamnb.engine import explanations
from streamnb.engine.corrections import Correction
from streamnb.engine.decisions import NO_CLASS, DecisionRule, decide
from streamnb.engine.loop import NOTHING
from streamnb.engine.run import Job
from streamnb.errors import Fault, InputError, Refuse, quote
from streamnb.inputs.batch import UNLABELLED, Array, Batch, as_text, unseen_fields
from streamnb.inputs.labels import Labels
from streamnb.inputs.packing import PACKING_ERRORS, as_list, is_well_formed, pack, pack_event
from streamnb.inputs.readings import KINDS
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
    "Correction",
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
    corrections: Mapping[int, Correction] = {}
    """By row: the label that its event was learnt with before, which this row's replaces."""


class PredictionBatch(NamedTuple):
    """What the model said of some events, by column."""

    classes: list[str]
    proba: Array
    decisions: Array
    """An index into `classes`, or NO_CLASS."""
    is_known: Array
    """[row, class]: whether the model had the class at the time."""
    n_learnt: Array
    unseen: Sequence[Sequence[str]]
    explanations: Sequence[Any]

    def taken(self, rows: Sequence[int]) -> "PredictionBatch":
        index = np.asarray(rows, np.intp)
        return self._replace(
            proba=self.proba[index],
            decisions=self.decisions[index],
            is_known=self.is_known[index],
            n_learnt=self.n_learnt[index],
            unseen=[self.unseen[row] for row in rows],
            explanations=[self.explanations[row] for row in rows],
        )


class Learner:
    """Predicts and learns rows with `model`. Other threads may use the model meanwhile."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.categorical: set[str] = set()
        """Fields that come from columns whose type says that they are."""
        if len(set(map(as_text, model.classes_))) < len(model.classes_):
            raise InputError("the model has two classes with the same text, such as 1 and '1'")
        limits = model.schema.limits
        self._unpack = Unpacker(limits.depth, limits.fields, flatten=True, as_text=True)

    def predict(
        self,
        rows: Rows,
        rule: DecisionRule,
        learn: bool,
        refuse: Refuse | None,
        unlearnt: Refuse,
    ) -> tuple[PredictionBatch, Callable[[], Rows]]:
        """Test, then train on, each row. Also returns a function that gives the rows that teach.

        Without `learn` the model stays as it is. `refuse` is None for rows that have passed
        `validate`. `unlearnt` is told of each row that is predicted but whose class has no room.
        """
        model, positive = self.model, None if rule.threshold is None else rule.positive
        with model.engine.lock:  # until the explanations are read from its working space
            batch, n_learnt = self._batch_of(rows, refuse or unlearnt), model.n_learnt
            job = Job(
                refuse or unlearnt,
                learn=learn,
                unlearnt=unlearnt,
                is_validated=refuse is None,
                explain=rule.explain > 0,
                favoured=model.engine.store.own_labels([positive])[0],
                categorical=self.categorical,
                corrections=rows.corrections,
            )
            answers = model.run(batch, job, rows.labels)
            classes, is_known = list(map(as_text, answers.classes)), answers.columns >= 0
            order = sorted(range(len(classes)), key=lambda column: rank(answers.classes[column]))
            decisions = decide(answers.values, is_known, classes, order, rule)
            shares = self._explanations(batch, answers.columns, decisions, rule.explain)
            unseen = unseen_fields(batch)
        teaches = answers.taught.present()
        is_counted = teaches & learn
        is_counted[list(rows.corrections)] = False
        before = np.cumsum(np.append(n_learnt, is_counted))[:-1]
        said = PredictionBatch(classes, answers.values, decisions, is_known, before, unseen, shares)
        return said, partial(_teaching, rows, answers.taught, teaches)

    def validate(self, rows: Rows, refuse: Refuse) -> None:
        """Refuse the rows that have a fault of their own, whatever is learnt before their turn."""
        engine = self.model.engine
        with engine.lock:
            batch, counts = self._batch_of(rows, refuse), engine.store.counts
            batch.rows["label"] = np.where(rows.labels.present(), 0, UNLABELLED)
            declare_new_fields(counts, engine.schema, batch, self.categorical, pin=False)
            validate(counts, engine.schema.limits, batch, refuse, cells=True)

    def learn(
        self,
        packed: bytes,
        labels: Labels,
        weights: Weights,
        refuse: Refuse,
        version: int,
        corrections: Mapping[int, Correction] = {},
    ) -> None:
        """Learn a lesson, given as one packed list, as a writer of that format `version` did.

        If its parts don't fit together, every row is refused and nothing is learnt.
        """
        engine = self.model.engine
        job = Job(refuse, NOTHING, is_validated=True, pin=version == 1, corrections=corrections)
        with engine.lock:  # with no self-training, which the lesson's writer has done already
            try:
                batch = self._batch(packed, labels, weights)
            except MalformedError as error:
                for row in range(len(labels.codes)):
                    refuse(row, _MALFORMED._replace(cause=str(error)))
            else:
                engine.process(batch, job, labels)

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

    def _explanations(self, batch: Batch, columns: Array, decisions: Array, most: int) -> list[Any]:
        explained: list[Any] = [{} if most else None] * len(decisions)
        if most and columns.size:
            chosen = columns[np.arange(len(decisions)), decisions]
            for row, shares in explanations.shares(self.model.engine, batch, chosen, most):
                explained[row] = shares
        return explained


def declared_kind(model: Model, name: str) -> str | None:
    """The kind that `model` demands of a field, by declaration or because it takes no other."""
    kind = model.schema.declared_kind(name)
    if kind is None and not model.engine.store.state["pooled"]:
        kind = model.schema.fixed_kind
    return None if kind is None else KINDS[kind]


def _teaching(rows: Rows, taught: Labels, teaches: Array) -> Rows:
    """The rows that teach a class, labelled with its text."""
    chosen = np.flatnonzero(teaches).tolist()
    weights = rows.weights and [rows.weights[row] for row in chosen]
    fields = rows.fields if teaches.all() else [rows.fields[row] for row in chosen]
    labels = Labels(taught.codes[chosen], list(map(as_text, taught.names)))
    corrections = {
        bisect_left(chosen, row): one for row, one in rows.corrections.items() if teaches[row]
    }
    return Rows(fields, labels, weights, corrections)
