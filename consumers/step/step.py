"""Records in; predictions, rejects, scores and a lesson out."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from operator import eq
from typing import Any

import msgspec
import numpy as np

from streamnb import Model
from streamnb.batches.labels import Labels
from streamnb.batches.layout import UNLABELLED, Array
from streamnb.engine.engine import Job
from streamnb.errors import quote

from ..errors import UsageError
from ..options import Options
from ..records import Records, Reject, picked
from ..scoring.scores import Scored
from .decoding import NO_FIELDS, EventReader, Events
from .predictions import NO_CLASS, Prediction, Verdicts
from .roles import join_key
from .rows import Rows, Runner
from .waiting import Delay, Entry, Plan, Waiting


@dataclass
class Outcome:
    records: Records
    """The records that got a prediction."""
    ids: Sequence[Any]
    verdicts: Verdicts
    rejects: list[Reject]
    scored: Scored
    tally: Counter[str]
    lesson: Callable[[], Rows]
    """Gives the rows that were learnt, or are to be."""

    def predictions(self) -> Iterator[Prediction]:
        return self.verdicts.predictions(self.ids, self.records)


class Step:
    """Test-then-train over records. No result depends on how they are cut into calls."""

    def __init__(self, model: Model, options: Options, late: bool = False, delay: int = 0) -> None:
        """`late` joins the records of `options.labels_topic` to events; `delay` is in events."""
        if model.confidence is not None and (late or delay):
            raise UsageError(
                "--self-train can't go with late labels: an event would be learnt twice"
            )
        self.options, self.runner = options, Runner(model)
        self.waiting: dict[int | None, Waiting] = defaultdict(lambda: Waiting(options))
        self._reader = EventReader(options, model.engine.schema.limits)
        self._late, self._delay = late, Delay(delay) if delay else None
        self._last_label: str | None = None

    def process(self, records: Records, learn: bool = True) -> Outcome:
        """Without `learn` the model stays as it is, and the lesson is for its replicas to learn."""
        events = self._reader.read(records.values)
        if self._late or self._delay:
            return self._process_late(records, events, learn)
        rows = Rows(events.fields, events.labels, events.weights)
        verdicts, taught = self.runner.predict(rows, Job(events.refuse, learn=learn), self.options)
        ids: Sequence[Any] = events.ids
        labels, answered = events.labels, records
        lesson = _lesson(rows, taught, verdicts.classes)
        if dropped := events.dropped():
            kept = np.delete(np.arange(records.size), list(dropped)).tolist()
            verdicts, answered = verdicts.taken(kept), records.taken(kept)
            ids, labels = picked(ids, kept), labels.taken(kept)
        scored = self._scored_at_once(verdicts, labels)
        return _outcome(records, events, answered, ids, verdicts, scored, Plan(), lesson)

    def _scored_at_once(self, verdicts: Verdicts, labels: Labels) -> Scored:
        known = labels.present() if None in labels.names else slice(None)
        codes, names = labels = labels.taken(known)
        repeats = np.diff(codes, prepend=-1) == 0
        if len(codes):
            repeats[0], self._last_label = names[codes[0]] == self._last_label, names[codes[-1]]
        proba, decisions = verdicts.proba[known], verdicts.decisions[known]
        return Scored.of(verdicts.classes, proba, decisions, labels, repeats)

    def finish(self) -> Outcome:
        """Learn and score the labels that a delay still holds."""
        plan, nothing = Plan(), Records.of([])
        if self._delay:
            self._delay.release(plan)
        return self._run_plan(plan, nothing, Events([]), [], learn=True)

    def _process_late(self, records: Records, events: Events, learn: bool) -> Outcome:
        options, plan, answered = self.options, Plan(), []
        is_label = [self._late and topic == options.labels_topic for topic in records.topics]
        fields = [
            NO_FIELDS if late else some for late, some in zip(is_label, events.fields, strict=True)
        ]
        self.runner.check(Rows(fields, events.labels, events.weights), events.refuse)
        dropped, weights = events.dropped(), events.weights or [1.0] * records.size
        for index, (name, label) in enumerate(zip(events.ids, events.labels.each(), strict=True)):
            if index in dropped:
                continue
            if not is_label[index]:
                answered.append(index)
            if self._delay:
                self._delay.event(fields[index], weights[index], label, plan)
                continue
            waiting, key = self.waiting[records.partitions[index]], join_key(name)
            waiting.advance(records.timestamps[index], plan)
            if not is_label[index]:
                waiting.event(key, fields[index], weights[index], label, plan)
            elif key is None or label is None:
                needed = options.id if key is None else options.label
                events.refuse(index, f"a late label needs the field {quote(needed)}")
            else:
                record = records.at(index)
                if not isinstance(record.value, bytes):
                    record = record._replace(value=msgspec.json.encode(record.value))
                waiting.label(key, label, record, plan)
        return self._run_plan(plan, records, events, answered, learn)

    def _run_plan(
        self, plan: Plan, records: Records, events: Events, answered: list[int], learn: bool
    ) -> Outcome:
        entries, labels = plan.entries, plan.labels
        rows = Rows([e.fields for e in entries], Labels.of(labels), [e.weight for e in entries])
        # Each event passed its check. A kind that was settled since can't take its prediction back.
        job = Job(lambda _row, _why: plan.tally.update(["conflicts"]), learn=learn, lenient=True)
        verdicts, taught = self.runner.predict(rows, job, self.options)
        lesson = _lesson(rows, taught, verdicts.classes)

        emitted, size = verdicts.proba.tobytes(), 8 * len(verdicts.classes)
        predicted, joined = [], []
        said = zip(
            entries, labels, verdicts.decisions.tolist(), verdicts.n_classes.tolist(), strict=True
        )
        for row, (entry, label, decision, n_classes) in enumerate(said):
            if label is None:
                entry.proba = emitted[row * size : row * size + 8 * n_classes]
                entry.decision, entry.baseline = decision, self._last_label
                predicted.append(row)
            else:
                self._last_label = label
                joined.append(entry)
        scored = _scored_when_emitted(joined, list(filter(None, labels)), verdicts.classes)
        ids = picked(events.ids, answered)
        verdicts, kept = verdicts.taken(predicted), records.taken(answered)
        return _outcome(records, events, kept, ids, verdicts, scored, plan, lesson)


def _scored_when_emitted(entries: list[Entry], labels: list[Any], classes: list[str]) -> Scored:
    size = 8 * len(classes)
    emitted = b"".join([entry.proba.ljust(size, b"\0")[:size] for entry in entries])
    proba = np.frombuffer(emitted).reshape(len(entries), len(classes))
    decisions = np.array([entry.decision for entry in entries], np.intp)
    decisions[decisions >= len(classes)] = NO_CLASS
    repeats = np.fromiter(map(eq, labels, [entry.baseline for entry in entries]), np.bool_)
    return Scored.of(classes, proba, decisions, Labels.of(labels), repeats)


def _lesson(rows: Rows, taught: Array, classes: list[str]) -> Callable[[], Rows]:
    def select() -> Rows:
        chosen, weights = np.flatnonzero(taught != UNLABELLED).tolist(), rows.weights
        labels = Labels(taught[chosen], classes)
        return Rows(picked(rows.fields, chosen), labels, weights and picked(weights, chosen))

    return select


def _outcome(
    records: Records,
    events: Events,
    answered: Records,
    ids: Sequence[Any],
    verdicts: Verdicts,
    scored: Scored,
    plan: Plan,
    lesson: Callable[[], Rows],
) -> Outcome:
    reasons = {index: ("TASK_PUT", why) for index, why in events.refused.items()}
    reasons |= {index: ("VALUE_CONVERTER", why) for index, why in events.undecodable.items()}
    rejects = [Reject(records.at(index), *reasons[index]) for index in sorted(reasons)]
    rejects += plan.rejects
    tally = plan.tally + Counter(
        predicted=answered.size,
        rejected=len(rejects),
        tombstones=len(events.tombstones),
        unseen=answered.size - verdicts.unseen.count(()),
    )
    return Outcome(answered, ids, verdicts, rejects, scored, tally, lesson)
