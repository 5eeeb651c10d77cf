"""One model's store, its compiled loop, and the working space between them."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from types import MethodType
from typing import Any

import numpy as np

from streamnb.counts import eviction, merging
from streamnb.counts.fields import Schema
from streamnb.counts.store import Store
from streamnb.counts.terms import new_scratch
from streamnb.engine.corrections import take_back_with
from streamnb.engine.forking import new_lock
from streamnb.engine.loop import loop_of
from streamnb.engine.run import Answers, Job, Run
from streamnb.engine.spec import ModelSpec, no_more_terms
from streamnb.inputs.batch import UNLABELLED, Array, Batch
from streamnb.inputs.labels import Labels
from streamnb.inputs.packing import pack
from streamnb.inputs.tokens import fold_table
from streamnb.inputs.unpacking import Unpacker
from streamnb.jit.arguments import Arguments
from streamnb.likelihoods.scores import SCORE

_NO_EVENT = b""


class Engine:
    """Hold `lock` to use it."""

    def __init__(self, spec: ModelSpec, settings: dict[str, Any], schema: Schema, flatten: bool):
        self.spec, self.schema = spec, schema
        self.lock = new_lock()
        self.store = Store(spec.layout, settings)
        self.one: Callable[[bytes, int, float], int] = self._bind_one
        """Runs one packed event, given its class and weight. `answer` then has its prediction."""
        self.pack: Callable[[Any], bytes] = pack
        """Packs an event for `one`. Once a time has had a zone, it is the slower `pack_spelt`."""
        # A dictionary of token counts is a text, and only an event's size limits a text.
        max_fields = 2**62 if settings.get("pooled") else schema.limits.fields
        self._unpack = Unpacker(schema.limits.depth, max_fields, flatten)
        self.scratch = new_scratch(terms=64, text=1024)
        hooks = spec.derive, spec.score, spec.explain or spec.score, spec.learn
        self._loop = loop_of(*hooks, spec.learns_from_score, spec.workspace)
        self._fitted_to: object = None

    def read(self, packed: bytes, n_rows: int) -> Batch:
        """Unpack a list of events."""
        self._unbind()
        return self._unpack(packed, n_rows)

    def process(
        self, batch: Batch, job: Job, labels: Labels | None = None, confidence: float | None = None
    ) -> Answers:
        with self.changing():
            return Run(self, batch, job, labels).answers(confidence)

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Python may grow the store meanwhile. What an interrupt leaves half added is dropped."""
        self._unbind()
        try:
            yield
        finally:
            self._unbind()
            self.store.drop_unfinished()

    def replace(self, store: Store) -> None:
        """Go on with another store, in one step that no interrupt can split."""
        self._unbind()
        self.store, self._fitted_to = store, None

    def merge(self, other: Store) -> None:
        assert self.spec.merge is not None
        draft = self.store.draft()
        self.spec.merge(draft, other, *merging.merge(draft, other, self.schema.limits))
        draft = eviction.within_caps(draft, len(draft.class_index), 0, 0)
        self.spec.recount(draft)
        self.replace(draft)

    def evict(self, n_classes: int, new_features: int = 0, new_values: int = 0) -> bool:
        """Forget the rarest features and values if the caps demand it, and say whether they did."""
        draft = eviction.within_caps(self.store, n_classes, new_features, new_values)
        if draft is self.store:
            return False
        self.spec.recount(draft)
        self.replace(draft)
        return True

    def replace_class(self, column: int, label: Hashable) -> None:
        """Done in place, as it may come with every event. Each step leaves a sound store."""
        self._fitted_to = None
        eviction.clear_class.call(self.store.counts, column)
        self.store.rename_class(column, label)

    def take_back(self, batch: Batch, out: Array, row: int, column: int) -> None:
        """Undo a row's having been learnt as the class in `column`."""
        spec = self.spec
        hooks = (spec.derive, spec.learn) if spec.unlearn is None else (no_more_terms, spec.unlearn)
        while not take_back_with(*hooks, spec.workspace).call(
            self._arguments(batch, out), row, column
        ):
            self.grow_scratch()
        if spec.unlearn is None and not self.store.counts.classes["seen"][column]:
            self.replace(eviction.without_class(self.store, column))
        spec.recount(self.store)
        self.store.forget_cached()
        self._fitted_to = None

    def resume(self, batch: Batch, out: Array) -> int:
        """Run the rows that the cursor spans, until the loop ends or needs room."""
        return self._loop.kernel.call(self._arguments(batch, out), _NO_EVENT, UNLABELLED, 0.0)

    def grow_scratch(self) -> None:
        old = self.scratch
        terms, requests, text = map(_doubled, (old.terms, old.requests, old.text))
        self.scratch = old._replace(terms=terms, requests=requests, text=text)

    def _bind_one(self, packed: bytes, label: int, weight: float) -> int:
        """Bind the arrays to `one`. Whatever may replace any of them first calls `_unbind`."""
        self._unpack.forget()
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
        if store.state["has_text"] and not len(self.scratch.folds):
            self.scratch = self.scratch._replace(folds=fold_table())
        return self._loop.bind((store.counts, self.scratch, batch, self._unpack.parser, out))


def _doubled(array: Array) -> Array:
    larger = np.empty(2 * len(array), array.dtype)
    larger[: len(array)] = array
    return larger
