"""One batch's passage through the loop, with the classes and features that its rows bring."""

import math
from collections.abc import Collection, Hashable, Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from streamnb.counts import caps
from streamnb.counts.fields import FIXED, declare_new_fields
from streamnb.counts.layout import DECLARED
from streamnb.counts.validation import check_limits, class_fault, validate
from streamnb.engine.corrections import Correction
from streamnb.engine.loop import NOTHING, PROBABILITIES, SCRATCH_FULL, STORE_FULL
from streamnb.errors import Refuse
from streamnb.inputs.batch import NEW_CLASS, UNLABELLED, Array, Batch, interned_value
from streamnb.inputs.labels import Labels

if TYPE_CHECKING:
    from streamnb.engine.engine import Engine


class Job(NamedTuple):
    """What to do with a batch."""

    refuse: Refuse
    """If it raises, nothing is learnt."""
    wanted: int = PROBABILITIES
    learn: bool = True
    """When false, labelled rows are checked as if they were to be learnt, and nothing changes."""
    unlearnt: Refuse | None = None
    """If given, a row whose class finds no room at the default limit is still predicted."""
    is_validated: bool = False
    """Whether the rows passed validation earlier. Any value that no longer fits is then missing."""
    explain: bool = False
    favoured: Hashable | None = None
    """The class whose odds to explain, if not the likeliest."""
    categorical: Collection[Hashable] = ()
    pin: bool = False
    """See `declare_new_fields` for these two."""
    corrections: Mapping[int, Correction] = {}
    """The rows whose event was learnt before, with another label."""


class Answers(NamedTuple):
    classes: list[Hashable]
    """Every class that the model had at any time in the batch."""
    values: Array
    """[row, class], from before the row was learnt."""
    columns: Array
    """[row, class]: the class's column in the model at that time, or -1 if it had none."""
    taught: Labels
    """The class that each row teaches, or None."""


class Run:
    def __init__(self, engine: "Engine", batch: Batch, job: Job, labels: Labels | None) -> None:
        """Validates the batch."""
        self._engine, self._batch, self._job = engine, batch, job
        store, schema = engine.store, engine.schema
        labels = labels or Labels(np.zeros(len(batch.rows), np.intp), [None])
        self._labels = Labels(labels.codes.copy(), store.own_labels(labels.names))
        self._first_classes = list(store.class_index)
        self._moves: list[tuple[int, Hashable, int]] = []
        """Each row after which a class has another column, its label, and that column or -1."""
        batch.rows["label"] = self._columns()[labels.codes]
        declare_new_fields(store.counts, schema, batch, job.categorical, job.pin)
        validate(store.counts, schema.limits, batch, job.refuse, cells=not job.is_validated)
        if not job.is_validated:
            check_limits(store, schema, batch, self._labels, job.refuse, job.unlearnt is None)

    def answers(self, confidence: float | None) -> Answers:
        """Test, then train on, each row in turn.

        With a `confidence`, a row with no label is learnt as its prediction if that is so likely.
        """
        engine, rows, job = self._engine, self._batch.rows, self._job
        known, cursor = engine.store.class_index, engine.scratch.cursor[0]
        width = len({*known, *self._labels.names} - {None}) if job.learn else len(known)
        wanted = job.wanted if confidence is None else PROBABILITIES
        shape = 0 if wanted == NOTHING else len(rows), min(width, engine.schema.limits.classes)
        self._values = np.zeros(shape)
        self._batch.unseen[:] = False
        cursor["term"], cursor["text"], cursor["explaining"] = 0, 0, job.explain
        if not job.learn:
            self._rehearse(wanted, confidence)
        elif confidence is None:
            self._train(wanted)
        else:
            self._self_train(confidence)
        codes, names = self._labels
        taught = Labels(np.where(rows["label"] == UNLABELLED, len(names), codes), [*names, None])
        return Answers(*self._by_class(), taught)

    def _rehearse(self, wanted: int, confidence: float | None) -> None:
        """Predict, and leave each row labelled with what it would teach."""
        rows = self._batch.rows
        labels, rows["label"] = rows["label"].copy(), UNLABELLED
        self._run(0, len(rows), wanted)
        rows["label"] = labels
        if confidence is not None:
            self._guess(np.flatnonzero(labels == UNLABELLED), confidence)

    def _train(self, wanted: int) -> None:
        rows, first = self._batch.rows, 0
        for row, correction in sorted(self._job.corrections.items()):
            if 0 <= row < len(rows) and rows["label"][row] != UNLABELLED:
                self._run(first, row, wanted)
                self._correct(row, correction)
                first = row + 1
        self._run(first, len(rows), wanted)

    def _correct(self, row: int, correction: Correction) -> None:
        """Learn a row's label and take back its earlier one, as if no time passed."""
        engine, rows, state = self._engine, self._batch.rows, self._engine.store.state
        age = max(int(state["n_learnt"]) - correction.n_learnt - 1, 0)
        rows["weight"][row] *= math.exp(-state["decay_rate"] * age)
        if not (rows["weight"][row] > 0 and state["n_learnt"]):
            return
        self._shift_time(-1)
        self._run(row, row + 1, NOTHING)
        if rows["label"][row] == UNLABELLED:
            self._shift_time(1)
            return
        (earlier,), classes = engine.store.own_labels([correction.label]), engine.store.class_index
        if earlier in classes:
            column, last = classes[earlier], next(reversed(classes))
            engine.take_back(self._batch, self._values, row, column)
            if earlier not in engine.store.class_index:
                self._move(row, {last: column} | {earlier: -1})
        engine.store.forget_cached()

    def _shift_time(self, steps: int) -> None:
        store = self._engine.store
        store.state["n_learnt"] += steps
        store.counts.by_class[0] *= math.exp(-store.state["decay_rate"] * steps)

    def _self_train(self, confidence: float) -> None:
        rows, first = self._batch.rows, 0
        for row in np.flatnonzero(rows["label"] == UNLABELLED).tolist():
            self._run(first, row + 1, PROBABILITIES)
            first = row + 1
            if self._values.shape[1] and self._values[row].max() >= confidence:
                self._guess(np.array([row]), confidence)
                self._run(row, row + 1, NOTHING)
        self._run(first, len(rows), PROBABILITIES)

    def _guess(self, unlabelled: Array, confidence: float) -> None:
        """Label rows with their confident predictions. With one class known, none is."""
        rows, classes = self._batch.rows, list(self._engine.store.class_index)
        if len(classes) < 2:
            return
        probabilities = self._values[unlabelled]
        is_sure = (probabilities.max(axis=1) >= confidence) & (rows["weight"][unlabelled] > 0)
        sure, guesses = unlabelled[is_sure], probabilities.argmax(axis=1)[is_sure]
        codes, names = self._labels
        for column in set(guesses.tolist()):
            if classes[column] not in names:
                names.append(classes[column])
            codes[sure[guesses == column]] = names.index(classes[column])
        rows["label"][sure] = guesses

    def _run(self, first: int, stop: int, wanted: int) -> None:
        engine, cursor = self._engine, self._engine.scratch.cursor[0]
        cursor["row"] = cursor["scored_from"] = first
        cursor["stop"], cursor["wanted"], cursor["grown_for"] = stop, wanted, -1
        while cursor["row"] < stop:
            cursor["favoured"] = engine.store.class_index.get(self._job.favoured, -1)
            status = engine.resume(self._batch, self._values)
            if status == SCRATCH_FULL:
                engine.grow_scratch()
            elif status == STORE_FULL:
                cursor["scored_from"] = cursor["row"] + 1
                self._make_room(int(cursor["row"]))
            else:
                return

    def _make_room(self, row: int) -> None:
        """Take one step towards room for a row. The loop then gathers it again."""
        engine, cursor = self._engine, self._engine.scratch.cursor[0]
        store, is_new_class = engine.store, self._batch.rows["label"][row] == NEW_CLASS
        n_requests = 0 if cursor["grown_for"] == row else cursor["n_requests"]
        requests = engine.scratch.requests[:n_requests]
        if len(requests) > 1:  # a bag may ask for one feature many times
            requests = requests[np.sort(np.unique(requests["key"], return_index=True)[1])]
        if is_new_class:
            self._add_class(row)
        elif len(requests):
            if not engine.evict(len(store.class_index), new_features=len(requests)):
                self._add_features(requests)
                cursor["grown_for"] = row
        elif not engine.evict(store.state["n_classes"], new_values=int(cursor["new_values"])):
            values = store.state["n_values"] + cursor["new_values"]
            store.reserve(values=values, n_bytes=store.state["n_bytes"] + cursor["new_bytes"])

    def _add_class(self, row: int) -> None:
        engine, labels, schema = self._engine, self._batch.rows["label"], self._engine.schema
        label, store = self._labels.names[self._labels.codes[row]], engine.store
        if len(store.class_index) < schema.limits.classes:
            engine.evict(len(store.class_index) + 1)  # each class lowers the other caps
            self._move(row, {label: engine.store.add_classes([label])[0]})
        elif "classes" in schema.evicts and len(seen_once := store.classes_seen_once()):
            column = int(seen_once[0])
            evicted = list(store.class_index)[column]
            engine.replace_class(column, label)
            self._move(row, {evicted: -1, label: column})
        else:
            labels[row] = UNLABELLED
            (self._job.unlearnt or self._job.refuse)(row, class_fault(schema.limits, label))

    def _move(self, row: int, columns: dict[Hashable, int]) -> None:
        """Note the classes' new columns, and point the rows from `row` on at them."""
        self._moves += [(row, label, column) for label, column in columns.items()]
        ahead = self._batch.rows["label"][row:]
        np.copyto(ahead, self._columns()[self._labels.codes[row:]], where=ahead != UNLABELLED)

    def _add_features(self, requests: Array) -> None:
        """Add those that there is room for. The row's other fields are then missing."""
        store, schema, batch = self._engine.store, self._engine.schema, self._batch
        room = caps.feature_cap(store.state, store.layout, len(store.class_index))
        requests = requests[: max(room - len(store.names), 0)]
        names = [interned_value(batch, index) for index in requests["name"].tolist()]
        if (
            "features" not in schema.evicts
            and len(store.names) + len(names) > schema.limits.features
        ):
            fields = list(dict.fromkeys(store.names + names))[: schema.limits.features]
            fits = np.array(list(map(set(fields).__contains__, names)), np.bool_)
            requests, names = requests[fits], [n for n, fit in zip(names, fits, strict=True) if fit]
        declared = batch.interned["declared"][requests["name"]]
        declared[declared == FIXED] = DECLARED
        store.add_features(
            names, requests["key"], requests["reading"], declared, requests["position"]
        )

    def _columns(self) -> Array:
        """The column of each of the batch's labels."""
        index, names = self._engine.store.class_index, self._labels.names
        columns = [UNLABELLED if name is None else index.get(name, NEW_CLASS) for name in names]
        return np.array(columns, np.int32)

    def _by_class(self) -> tuple[list[Hashable], Array, Array]:
        """Sort the answers out by class, since a column changes hands when its class is evicted."""
        first, values, moves = self._first_classes, self._values, self._moves
        labels = dict.fromkeys([*first, *(label for _, label, _ in moves)])
        place = {label: at for at, label in enumerate(labels)}
        columns = np.full((len(values), len(place)), -1, np.int32)
        columns[:, : len(first)] = np.arange(len(first))
        for row, label, column in moves:
            columns[row + 1 :, place[label]] = column
        if all(column == place[label] for _, label, column in moves):
            return list(place), values[:, : len(place)], columns
        by_class = np.take_along_axis(values, columns, axis=1)
        by_class[columns < 0] = 0.0
        return list(place), by_class, columns
