"""Runs batches through a model's kernels, and gives the kernels room when they ask for it."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from types import MethodType
from typing import Any, NamedTuple

import numpy as np

from streamnb.counts import eviction, merging
from streamnb.counts.store import Store
from streamnb.counts.terms import CURSOR, TERM, Scratch
from streamnb.counts.validation import Schema, Validator
from streamnb.engine.forking import new_lock
from streamnb.engine.loop import NOTHING, PROBABILITIES, SCRATCH_FULL, STORE_FULL, loop_of
from streamnb.engine.spec import ModelSpec
from streamnb.errors import Refuse
from streamnb.inputs.batch import FINE, FIRST_NEW, UNLABELLED, Array, Batch
from streamnb.inputs.labels import Labels
from streamnb.inputs.tokens import fold_table
from streamnb.inputs.unpacking import Unpacker
from streamnb.jit.arguments import Arguments
from streamnb.likelihoods.scores import SCORE

_NO_EVENT = b""


class Job(NamedTuple):
    """What to do with a batch."""

    refuse: Refuse
    """Told each refused row and the reason. If it raises, nothing is learnt."""
    wanted: int = PROBABILITIES
    learn: bool = True
    """When false, labelled rows are checked as if they were to be learnt, and nothing changes."""
    lenient: bool = False
    """Whether a refused field counts as missing, where otherwise its row is refused."""
    explain: bool = False
    favoured: Hashable | None = None
    """The class whose odds to explain, if not the likeliest."""


class Answers(NamedTuple):
    values: Array
    """[row, class], from before the row was learnt."""
    labels: Array
    """The column of the class that each row teaches, or UNLABELLED."""
    classes: list[Hashable]


class Engine:
    """One model's store, with working space for its kernels. Hold `lock` to use it."""

    def __init__(self, spec: ModelSpec, settings: dict[str, Any], schema: Schema, flatten: bool):
        self.spec, self.schema = spec, schema
        self.lock = new_lock()
        self.store = Store(spec.layout, settings)
        self.one: Callable[[bytes, int, float], int] = self._bind_one
        """Runs one packed event, given its class and weight. `answer` then has its prediction."""
        # A dictionary of token counts is a text, and only an event's size limits a text.
        max_fields = 2**62 if settings.get("pooled") else schema.limits.fields
        self._unpack = Unpacker(schema.limits.depth, max_fields, flatten)
        self.scratch = Scratch(
            np.zeros(1, CURSOR),
            np.zeros(64, TERM),
            np.zeros(1024, np.uint8),
            np.zeros(0, np.uint32),
            np.zeros(0, SCORE),
            None,
        )
        hooks = spec.derive, spec.score, spec.explain or spec.score, spec.learn
        self._loop = loop_of(*hooks, spec.learns_from_score, spec.workspace)
        self._fitted_to: object = None
        self._favoured: Hashable | None = None

    def _bind_one(self, packed: bytes, label: int, weight: float) -> int:
        """Bind the arrays to `one`. Whatever may replace any of them first calls `_unbind`."""
        out = np.zeros((1, self.store.counts.by_class.shape[1]))
        arguments, self.answer = self._arguments(self._unpack.buffers, out), out[0].data
        result = self._loop.kernel.call(arguments, packed, label, weight)
        self.one = MethodType(self._loop.kernel.call, arguments)
        return result

    def _unbind(self) -> None:
        self.one = self._bind_one

    def _arguments(self, batch: Batch, out: Array) -> Arguments:
        """Fit the working space to the store, and bind all that the loop needs."""
        store = self.store
        if self._fitted_to is not store.counts:
            scores = np.zeros(store.counts.by_class.shape[1], SCORE)
            self.scratch = self.scratch._replace(scores=scores, work=self.spec.workspace(store))
            self._fitted_to = store.counts
        if store.has_text and not len(self.scratch.folds):
            self.scratch = self.scratch._replace(folds=fold_table())
        return self._loop.bind((store.counts, self.scratch, batch, self._unpack.parser, out))

    def replace(self, store: Store) -> None:
        """Go on with another store, in one step that no interrupt can split."""
        self._unbind()
        self.store, self._fitted_to = store, None

    def merge(self, other: Store) -> None:
        assert self.spec.merge is not None
        draft = self.store.draft()
        self.spec.merge(draft, other, *merging.merge(draft, other, self.schema.limits))
        if eviction.must_evict(draft.state, 0):
            draft = eviction.evicted(draft)
        self.spec.recount(draft)
        self.replace(draft)

    def read(self, packed: bytes, n_rows: int) -> Batch:
        """Unpack a list of events."""
        self._unbind()
        return self._unpack(packed, n_rows)

    def process(
        self,
        batch: Batch,
        job: Job,
        labels: Labels | None = None,
        confidence: float | None = None,
    ) -> Answers:
        """Test, then train on, each row in turn.

        With a `confidence`, a row with no label is learnt as its prediction if that is so likely.
        """
        store, cursor, n_rows = self.store, self.scratch.cursor[0], len(batch.rows)
        validator = self.validator(batch, job, labels)
        width = min(len(store.class_index) + len(validator.new_labels), self.schema.limits.classes)
        values = np.zeros((0 if job.wanted == NOTHING and confidence is None else n_rows, width))
        batch.unseen[:] = False
        cursor["term"], cursor["text"], cursor["explaining"] = 0, 0, job.explain
        self._favoured = job.favoured
        with self.provisionally():
            if not job.learn:
                taught = self._rehearse(validator, job.wanted, values, confidence)
            elif confidence is not None:
                taught = self._self_train(validator, values, confidence)
            else:
                validator.validate(0, n_rows)
                self._run(batch, 0, n_rows, job.wanted, values)
                taught = batch.rows["label"].copy()
            return Answers(values, taught, list(self.store.class_index))

    def validator(self, batch: Batch, job: Job, labels: Labels | None) -> Validator:
        new_labels = self._set_labels(batch, labels) if labels else []
        return Validator(self.store, self.schema, batch, new_labels, job.refuse, job.lenient)

    @contextmanager
    def provisionally(self) -> Iterator[None]:
        """The features and classes added meanwhile stay only if they were learnt."""
        with self.lock:
            before = len(self.store.names), self.store.state["n_learnt"]
            self._unbind()
            try:
                yield
            finally:
                self._unbind()
                self.store.drop_unlearnt(*before)

    def _set_labels(self, batch: Batch, labels: Labels) -> list[Hashable]:
        codes = []
        new: list[Hashable] = []
        for label in labels.names:
            code = UNLABELLED if label is None else self.store.class_index.get(label)
            if code is None:
                code = FIRST_NEW - len(new)
                new.append(label)
            codes.append(code)
        batch.rows["label"] = np.array(codes, np.int32)[labels.codes]
        return new

    def _rehearse(
        self, validator: Validator, wanted: int, values: Array, confidence: float | None
    ) -> Array:
        """Check and predict, and return the class that each row would teach."""
        batch = validator.batch
        validator.validate(0, len(batch.rows))
        taught, batch.rows["label"] = batch.rows["label"].copy(), UNLABELLED
        if wanted != NOTHING or confidence is not None:
            self._run(batch, 0, len(batch.rows), wanted, values)
        if confidence is None:
            return taught
        return np.where(taught == UNLABELLED, self._guesses(batch, values, confidence), taught)

    def _self_train(self, validator: Validator, values: Array, confidence: float) -> Array:
        """Learn row by row, and return the class that each taught."""
        batch, first = validator.batch, 0
        rows = batch.rows
        # An event that is fit to predict but not to learn is simply not learnt.
        quiet = Validator(self.store, self.schema, batch, [], lambda _row, _reason: None)
        for row in [*np.flatnonzero(rows["label"] == UNLABELLED).tolist(), len(rows)]:
            stop = min(row + 1, len(rows))
            validator.validate(first, stop)
            self._run(batch, first, stop, PROBABILITIES, values)
            first = stop
            if row < stop and values.shape[1] and values[row].max() >= confidence:
                alone = batch._replace(rows=rows[row:stop])
                rows["label"][row] = self._guesses(alone, values[row:stop], confidence)[0]
                if rows["label"][row] != UNLABELLED:
                    quiet.validate(row, stop)
                    self._run(batch, row, stop, NOTHING, values)
                    rows["fault"][row] = FINE
        return rows["label"].copy()

    def _guesses(self, batch: Batch, probabilities: Array, confidence: float) -> Array:
        """The class of each confident prediction. With one class known, none is."""
        if self.store.state["n_classes"] < 2:
            return np.full(len(probabilities), UNLABELLED)
        confident = (probabilities.max(axis=1) >= confidence) & (batch.rows["weight"] > 0)
        return np.where(confident, probabilities.argmax(axis=1), UNLABELLED)

    def _run(self, batch: Batch, first: int, stop: int, wanted: int, out: Array) -> None:
        cursor = self.scratch.cursor[0]
        cursor["row"] = cursor["scored_from"] = first
        cursor["stop"], cursor["wanted"] = stop, wanted
        cursor["favoured"] = self.store.class_index.get(self._favoured, -1)
        while True:
            status = self._loop.kernel.call(self._arguments(batch, out), _NO_EVENT, UNLABELLED, 0.0)
            if status == SCRATCH_FULL:
                terms, text = _doubled(self.scratch.terms), _doubled(self.scratch.text)
                self.scratch = self.scratch._replace(terms=terms, text=text)
            elif status == STORE_FULL:
                self._make_room(int(cursor["new_values"]), int(cursor["new_bytes"]))
                cursor["scored_from"] = cursor["row"] + 1
            else:
                return

    def _make_room(self, new_values: int, new_bytes: int) -> None:
        store, state = self.store, self.store.state
        if eviction.must_evict(state, new_values):
            draft = eviction.evicted(store)
            self.spec.recount(draft)
            self.replace(draft)
        else:
            store.reserve(
                values=state["n_values"] + new_values, n_bytes=state["n_bytes"] + new_bytes
            )


def _doubled(array: Array) -> Array:
    larger = np.empty(2 * len(array), array.dtype)
    larger[: len(array)] = array
    return larger
