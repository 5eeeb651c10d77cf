"""The step for labels that come after their events, and the choice between the two steps."""

from collections import defaultdict
from functools import cached_property
from operator import eq

import msgspec
import numpy as np

from streamnb import Model
from streamnb.records import (
    NO_CLASS,
    Fault,
    Labels,
    Learner,
    PredictionBatch,
    Rows,
    quote,
)

from ..errors import UsageError
from ..options import Options
from ..records import Records
from .decoding import NO_FIELDS, Events
from .join_buffer import Delay, Entry, JoinBuffer, Plan
from .outcome import Outcome
from .roles import join_key
from .scored import Scored
from .screening import Screen
from .step import Step


def step_for(model: Model, options: Options, delay: int = 0) -> Step:
    """`delay` holds inline labels back by that many events."""
    check_joining(model, options, delay)
    is_late = options.has_late_labels or delay
    return JoiningStep(model, options, delay) if is_late else Step(model, options)


def check_joining(model: Model | None, options: Options, delay: int = 0) -> None:
    if delay < 0:
        raise UsageError(f"--delay can't be negative, got {delay}")
    if model is not None and model.confidence is not None and (options.has_late_labels or delay):
        raise UsageError("--self-train can't go with late labels: an event would be learnt twice")
    if options.has_late_labels and delay:
        raise UsageError("--delay holds back inline labels, so it can't go with late ones")
    if options.learn_at == "window-end" and not options.has_late_labels:
        raise UsageError("--learn-at needs late labels: --labels-topic, or --labels in replay")


class JoiningStep(Step):
    """Plans the order in which events are indices and learnt, then runs that as one batch."""

    def __init__(self, model: Model, options: Options, delay: int) -> None:
        super().__init__(model, options)
        self.waiting = defaultdict(lambda: JoinBuffer(options))
        self._delay = Delay(delay) if delay else None

    @cached_property
    def _gate(self) -> Learner:
        """A copy that never learns. It keeps the kinds and classes that held labels will bring."""
        return Learner(self.learner.model.clone(include_attributes=True))

    def process(self, records: Records, learn: bool = True) -> Outcome:
        (records, events), plan = self.reader.read_records(records), Plan()
        if self._delay:
            indices = self._hold(self._delay, events, plan)
        else:
            with self.learner.provisionally():
                indices = self._join(records, events, plan)
        return self._run(plan, records, events, indices, learn)

    def finish(self) -> Outcome:
        """Learn and score the labels that a delay still holds."""
        plan = Plan()
        if self._delay:
            self._delay.release(plan)
        return self._run(plan, Records.of([]), Events([]), [], learn=True)

    def _hold(self, delay: Delay, events: Events, plan: Plan) -> list[int]:
        """Fill `plan` from inline labels, and return the indices of the records to predict."""
        self._gate.validate(Rows(events.fields, events.labels, events.weights), events.refuse)
        dropped, labels = events.dropped(), events.labels.each()
        indices = [index for index in range(len(labels)) if index not in dropped]
        weights = events.weights or [1.0] * len(labels)
        for index in indices:
            delay.event(events.fields[index], weights[index], labels[index], plan)
        return indices

    def _join(self, records: Records, events: Events, plan: Plan) -> list[int]:
        """The same from late labels."""
        options, indices = self.options, []
        is_label = [topic == options.labels_topic for topic in records.topics]
        fields = [
            NO_FIELDS if late else some for late, some in zip(is_label, events.fields, strict=True)
        ]
        screen = Screen(self.learner, fields, events, plan)
        dropped, weights = events.dropped(), events.weights or [1.0] * records.size
        for index, (name, label) in enumerate(zip(events.ids, events.labels.each(), strict=True)):
            if index in dropped or (index in screen.doubtful and screen.refuses(index)):
                continue
            waiting, key = self.waiting[records.partitions[index]], join_key(name)
            waiting.advance(records.timestamps[index], plan)
            if not is_label[index]:
                indices.append(index)
                waiting.event(key, fields[index], weights[index], label, plan)
            elif key is None or label is None:
                needed = options.id if key is None else options.label
                events.refuse(
                    index,
                    Fault("incomplete_label", f"a late label needs the field {quote(needed)}"),
                )
            else:
                record = records.at(index)
                if not isinstance(record.value, bytes):
                    record = record._replace(value=msgspec.json.encode(record.value))
                waiting.label(key, label, record, plan)
        return indices

    def _run(
        self, plan: Plan, records: Records, events: Events, indices: list[int], learn: bool
    ) -> Outcome:
        fields, weights = [e.fields for e in plan.entries], [e.weight for e in plan.entries]
        rows = Rows(fields, Labels.of(plan.labels), weights)
        # Each event passed its check. A kind that was settled since can't take its prediction back.
        batch, lesson = self.learner.predict(
            rows,
            lambda _row, _why: plan.counters.update(["conflicts"]),
            self._rule(rows.labels),
            learn,
            lenient=True,
        )
        is_learnt = rows.labels.present()
        joined = self._remember(plan, batch)
        scored = _scored_when_emitted(joined, rows.labels.taken(is_learnt), batch.classes)
        batch = batch.taken(np.flatnonzero(~is_learnt).tolist())
        outcome = Outcome.of(records, events, indices, batch, scored, lesson)
        outcome.rejects += plan.rejects
        outcome.counters.update(plan.counters, rejected=len(plan.rejects))
        return outcome

    def _remember(self, plan: Plan, batch: PredictionBatch) -> list[Entry]:
        """Keep each prediction with its event, and return the events that met their labels."""
        emitted, size, joined = batch.proba.tobytes(), 8 * len(batch.classes), []
        columns = (
            plan.entries,
            plan.labels,
            batch.decisions.tolist(),
            batch.n_classes.tolist(),
        )
        for row, (entry, label, decision, n_classes) in enumerate(zip(*columns, strict=True)):
            if label is None:
                entry.proba = emitted[row * size : row * size + 8 * n_classes]
                entry.decision, entry.baseline = decision, self._last_label
            else:
                self._last_label = label
                joined.append(entry)
        return joined


def _scored_when_emitted(entries: list[Entry], labels: Labels, classes: list[str]) -> Scored:
    size = 8 * len(classes)
    emitted = b"".join([entry.proba.ljust(size, b"\0")[:size] for entry in entries])
    proba = np.frombuffer(emitted).reshape(len(entries), len(classes))
    decisions = np.array([entry.decision for entry in entries], np.intp)
    decisions[decisions >= len(classes)] = NO_CLASS
    repeats = np.fromiter(map(eq, labels.each(), [entry.baseline for entry in entries]), np.bool_)
    return Scored.of(classes, proba, decisions, labels, repeats)
