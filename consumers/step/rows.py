"""Runs rows of fields and labels through a model, as events: every label and category is text."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from streamnb import Model
from streamnb.batches.labels import Labels
from streamnb.batches.layout import UNLABELLED, Array, Batch, as_text, atom_value
from streamnb.batches.packing import as_list
from streamnb.batches.unpacking import Unpacker
from streamnb.counts.store import rank
from streamnb.engine import explanations
from streamnb.engine.engine import Job
from streamnb.engine.loop import NOTHING

from ..errors import StreamError
from ..options import Options
from ..records import picked
from .predictions import Verdicts, decide

MOST_UNSEEN = 100
Weights = Sequence[float] | None


class Rows(NamedTuple):
    fields: Sequence[bytes]
    """Packed."""
    labels: Labels
    weights: Weights = None

    def teaching(self, taught: Array, classes: list[str]) -> "Rows":
        """The rows that teach a class, labelled with it."""
        chosen = np.flatnonzero(taught != UNLABELLED).tolist()
        weights = self.weights and picked(self.weights, chosen)
        return Rows(picked(self.fields, chosen), Labels(taught[chosen], classes), weights)


LazyRows = Callable[[], Rows]


class Runner:
    def __init__(self, model: Model) -> None:
        self.model = model
        if len(self._classes()) < len(model.classes_):
            raise StreamError("the model has two classes with the same text, such as 1 and '1'")
        limits = model.schema.limits
        self._unpack = Unpacker(limits.depth, limits.fields, flatten=True, as_text=True)

    def admit(self, rows: Rows, job: Job) -> Batch:
        """Check rows as if to learn them. Outside `Engine.provisionally`, their kinds stay."""
        batch = self._batch(as_list(rows.fields), rows.labels, rows.weights)
        self.model.engine.admission(batch, job, self._own(rows.labels)).admit(0, len(batch.rows))
        return batch

    def learn(
        self, packed: bytes, labels: Labels, weights: Weights, refuse: Callable[[int, str], None]
    ) -> None:
        """Learn a lesson's rows, whatever their faults: a conflicting field counts as missing."""
        engine, job = self.model.engine, Job(refuse, NOTHING, lenient=True)
        with engine.lock:  # with no self-training, which the lesson's writer has done already
            engine.process(self._batch(packed, labels, weights), job, self._own(labels))

    def predict(self, rows: Rows, job: Job, options: Options) -> tuple[Verdicts, LazyRows]:
        """Each row's verdict, and the rows that teach."""
        with self.model.engine.lock:  # until the explanations are read from its working space
            return self._predict(rows, job, options)

    def _predict(self, rows: Rows, job: Job, options: Options) -> tuple[Verdicts, LazyRows]:
        model = self.model
        batch = self._batch(as_list(rows.fields), rows.labels, rows.weights)
        n_classes, n_learnt = model.size.classes, model.n_learnt
        if options.explain:
            favoured = (
                None
                if options.threshold is None
                else self._classes().get(options.positive, options.positive)
            )
            job = job._replace(explain=True, favoured=favoured)
        answers = model.run(batch, job, self._own(rows.labels))
        classes = [as_text(label) for label in answers.classes]
        proba = answers.values[:, : len(classes)]

        learnt = answers.labels if job.learn else np.full(len(proba), UNLABELLED)
        known = np.maximum.accumulate(np.append(n_classes, learnt + 1))[:-1]
        before = np.cumsum(np.append(n_learnt, learnt != UNLABELLED))[:-1]
        order = sorted(range(len(classes)), key=lambda column: rank(answers.classes[column]))
        decisions = decide(proba, known, classes, order, options)
        shares = self._explanations(batch, decisions, options.explain)
        unseen = _unseen_fields(batch)
        lesson = partial(rows.teaching, answers.labels, classes)
        return Verdicts(classes, proba, decisions, known, before, unseen, shares), lesson

    def _batch(self, packed: bytes, labels: Labels, weights: Weights) -> Batch:
        batch = self._unpack(packed, len(labels.codes))
        if weights is not None:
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


def _unseen_fields(batch: Batch) -> list[Sequence[str]]:
    unseen: list[Sequence[str]] = [()] * len(batch.rows)
    cells = np.flatnonzero(batch.unseen)
    fields = _field_names(batch, cells)
    stops = np.searchsorted(cells, batch.rows["stop"])
    starts = np.append(0, stops[:-1])
    rows = np.flatnonzero(starts < stops)
    for row, start, stop in np.transpose([rows, starts[rows], stops[rows]]).tolist():
        some = fields[start:stop]
        unseen[row] = some if len(some) == 1 else list(dict.fromkeys(some))[:MOST_UNSEEN]
    return unseen


def _field_names(batch: Batch, cells: Array) -> list[str]:
    """Each distinct name is spelled out once."""
    atoms = batch.name[cells]
    keys, which = np.unique(batch.atoms["key"][atoms], return_inverse=True)
    examples = np.empty(len(keys), np.intp)
    examples[which] = atoms
    names = [str(atom_value(batch, atom)) for atom in examples.tolist()]
    return list(map(names.__getitem__, which.tolist()))
