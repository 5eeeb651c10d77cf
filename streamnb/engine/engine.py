"""Runs batches through a model's kernels, and gives the kernels room when they ask for it."""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import MethodType
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from streamnb.counts import eviction, merging
from streamnb.counts.store import Planes, Store
from streamnb.counts.terms import CURSOR, TERM, Scratch, enter_row
from streamnb.counts.validation import Admission, Schema
from streamnb.engine.loop import NOTHING, PROBABILITIES, SCRATCH_FULL, STORE_FULL, Loop
from streamnb.engine.tally import TALLY_ROWS
from streamnb.errors import Refuse
from streamnb.inputs.batch import FINE, FIRST_NEW, UNLABELLED, Array, Batch
from streamnb.inputs.labels import Labels
from streamnb.inputs.tokens import fold_table
from streamnb.inputs.unpacking import Unpacker
from streamnb.jit.arguments import Pin, pin

T = TypeVar("T")
_NO_EVENT = b""


@dataclass(frozen=True)
class Maths:
    """What sets one family of models apart."""

    loop: Loop
    planes: Planes = field(default_factory=Planes)
    is_additive: bool = False
    """Whether `matrices` applies: numbers are Gaussian, and each count adds its own evidence."""
    work_size: Callable[[Store], int] = lambda _store: 0
    """How much of `Scratch.work` the kernels need."""
    recount: Callable[[Store], None] = lambda _store: None
    """Brings the model's own planes up to date after values are evicted or merged in."""
    merge: Callable[[Store, Store, Array, Array], None] | None = lambda *_: None
    """Adds its own planes, given where the other's features and classes went. None if it can't."""
    tally_rows: int = TALLY_ROWS
    """Rows of `Scratch.tally`. Those beyond the shared ones are the model's own."""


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

    def __init__(self, maths: Maths, settings: dict[str, Any], schema: Schema, flatten: bool):
        self.maths, self.schema = maths, schema
        self.lock = threading.RLock()
        self.store = Store(maths.planes, settings)
        # A dictionary of token counts is a text, and only an event's size limits a text.
        max_fields = 2**62 if settings.get("pooled") else schema.limits.fields
        self.unpack = Unpacker(schema.limits.depth, max_fields, flatten)
        self.scratch = Scratch(
            np.zeros(1, CURSOR),
            np.zeros(64, TERM),
            np.zeros(1024, np.uint8),
            np.zeros(0, np.uint32),
            np.zeros((TALLY_ROWS, 0)),
            np.zeros(0),
        )
        self._favoured: Hashable | None = None
        self._kept: dict[str, tuple[object, object]] = {}
        self.fit_scratch()

    def fit_scratch(self) -> None:
        """Size the working space for the store, which Python has changed."""
        scratch, store = self.scratch, self.store
        classes, work = store.counts.by_class.shape[1], self.maths.work_size(store)
        if scratch.tally.shape[1] != classes or len(scratch.work) != work:
            tally = np.zeros((self.maths.tally_rows, classes))
            scratch = scratch._replace(tally=tally, work=np.zeros(work))
            self._out = np.zeros((1, classes))
            self.answer = self._out[0].data
        if store.has_text and not len(scratch.folds):
            scratch = scratch._replace(folds=fold_table())
        self.scratch = scratch
        self.one: Callable[[bytes, int, float], int] = self._bind_one

    def _bind_one(self, packed: bytes, label: int, weight: float) -> int:
        """`one` is the loop for one event, with its arrays bound until Python replaces any."""
        loop, arrays = self.maths.loop, self._pinned(self.unpack.buffers, self._out)
        result = loop.call(arrays, packed, label, weight)
        self.one = MethodType(loop.call, arrays)
        return result

    def _pinned(self, batch: Batch, out: Array) -> Pin:
        return pin((self.store.counts, self.scratch, batch, self.unpack.rules, out))

    def restore(self, exported: dict[str, Any]) -> None:
        self.store.restore(exported)
        self.fit_scratch()

    def merge(self, other: Store) -> None:
        assert self.maths.merge is not None
        self.maths.merge(self.store, other, *merging.merge(self.store, other, self.schema.limits))
        if eviction.must_evict(self.store.state, 0):
            eviction.evict(self.store)
        self.maths.recount(self.store)
        self.fit_scratch()

    def read(self, packed: bytes, n_rows: int) -> Batch:
        """Unpack a list of events, which may replace the buffers that `one` has bound."""
        self.one = self._bind_one
        return self.unpack(packed, n_rows)

    def kept(self, name: str, work_out: Callable[[], T], given: object = None) -> T:
        """`work_out()`, kept until the model next learns or `given` changes."""
        with self.lock:
            now = self.store.state["n_learnt"], given
            if name not in self._kept or self._kept[name][0] != now:
                self._kept[name] = now, work_out()
            return cast(T, self._kept[name][1])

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
        admission = self.admission(batch, job, labels)
        width = min(len(store.class_index) + len(admission.new_labels), self.schema.limits.classes)
        values = np.zeros((0 if job.wanted == NOTHING and confidence is None else n_rows, width))
        batch.unseen[:] = False
        cursor["term"], cursor["text"], cursor["explaining"] = 0, 0, job.explain
        self._favoured = job.favoured
        with self.provisionally():
            if not job.learn:
                taught = self._rehearse(admission, job.wanted, values, confidence)
            elif confidence is not None:
                taught = self._self_train(admission, values, confidence)
            else:
                admission.admit(0, n_rows)
                self._run(batch, 0, n_rows, job.wanted, values)
                taught = batch.rows["label"].copy()
            return Answers(values, taught, list(store.class_index))

    def admission(self, batch: Batch, job: Job, labels: Labels | None) -> Admission:
        new_labels = self._set_labels(batch, labels) if labels else []
        return Admission(self.store, self.schema, batch, new_labels, job.refuse, job.lenient)

    @contextmanager
    def provisionally(self) -> Iterator[None]:
        """The features and classes admitted meanwhile stay only if they were learnt."""
        with self.lock:
            before = len(self.store.names), self.store.state["n_learnt"]
            try:
                yield
            finally:
                self.scratch.cursor[0]["explaining"] = False
                self.store.drop_unlearnt(*before)
                self.fit_scratch()

    def enter(self, batch: Batch) -> Array:
        """Give the tokens of a batch's one row their rows in the store, with no count."""
        size, spelled = len(batch.atoms), int(batch.atoms["size"].sum())
        state = self.store.state
        self.store.reserve(values=state["n_values"] + size, spelled=state["n_spelled"] + spelled)
        scratch = self.scratch._replace(
            cursor=np.zeros(1, CURSOR),
            terms=np.empty(size, TERM),
            text=np.empty(2 * spelled + 64, np.uint8),
        )
        enter_row.call(self.store.counts, batch, scratch)
        return scratch.terms["value"]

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
        self, admission: Admission, wanted: int, values: Array, confidence: float | None
    ) -> Array:
        """Check and predict, and return the class that each row would teach."""
        batch = admission.batch
        admission.admit(0, len(batch.rows))
        taught, batch.rows["label"] = batch.rows["label"].copy(), UNLABELLED
        if wanted != NOTHING or confidence is not None:
            self._run(batch, 0, len(batch.rows), wanted, values)
        if confidence is None:
            return taught
        return np.where(taught == UNLABELLED, self._guesses(batch, values, confidence), taught)

    def _self_train(self, admission: Admission, values: Array, confidence: float) -> Array:
        """Learn row by row, and return the class that each taught."""
        batch, first = admission.batch, 0
        rows = batch.rows
        # An event that is fit to predict but not to learn is simply not learnt.
        quiet = Admission(self.store, self.schema, batch, [], lambda _row, _reason: None)
        for row in [*np.flatnonzero(rows["label"] == UNLABELLED).tolist(), len(rows)]:
            stop = min(row + 1, len(rows))
            admission.admit(first, stop)
            self._run(batch, first, stop, PROBABILITIES, values)
            first = stop
            if row < stop and values.shape[1] and values[row].max() >= confidence:
                alone = batch._replace(rows=rows[row:stop])
                rows["label"][row] = self._guesses(alone, values[row:stop], confidence)[0]
                if rows["label"][row] != UNLABELLED:
                    quiet.admit(row, stop)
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
            self.fit_scratch()
            status = self.maths.loop.call(self._pinned(batch, out), _NO_EVENT, UNLABELLED, 0.0)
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
            eviction.evict(store)
            self.maths.recount(store)
        else:
            store.reserve(
                values=state["n_values"] + new_values, spelled=state["n_spelled"] + new_bytes
            )


def _doubled(array: Array) -> Array:
    larger = np.empty(2 * len(array), array.dtype)
    larger[: len(array)] = array
    return larger
