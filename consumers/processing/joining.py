"""The step for labels that come after their events, and the choice between the two steps."""

from collections import defaultdict
from itertools import compress

import msgspec
import numpy as np

from streamnb import Model
from streamnb.records import (
    Fault,
    Labels,
    Rows,
    quote,
)

from ..errors import UsageError
from ..options import Options
from ..records import Records
from .decoding import NO_FIELDS, Events
from .emitted import remember, scored_when_emitted
from .join_buffer import Delay, JoinBuffer, Plan
from .outcome import Outcome
from .roles import join_key
from .step import Step, counting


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
    """Plans the order in which events are predicted and learnt, then runs that as one batch."""

    def __init__(self, model: Model, options: Options, delay: int) -> None:
        super().__init__(model, options)
        self.waiting = defaultdict(lambda: JoinBuffer(options))
        self._delay = Delay(delay) if delay else None

    def process(self, records: Records, learn: bool = True) -> Outcome:
        (records, events), plan = self.reader.read_records(records), Plan()
        if self._delay:
            indices = self._hold(self._delay, events, plan)
        else:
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
        self.learner.validate(Rows(events.fields, events.labels, events.weights), events.refuse)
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
        self.learner.validate(Rows(fields, events.labels, events.weights), events.refuse)
        dropped, weights = events.dropped(), events.weights or [1.0] * records.size
        for index, (name, label) in enumerate(zip(events.ids, events.labels.each(), strict=True)):
            if index in dropped:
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
        batch, lesson = self.learner.predict(
            rows, self._rule(rows.labels), learn, None, counting(plan.counters)
        )
        is_learnt = rows.labels.present()
        self._last_label = remember(plan, batch, self._last_label)
        joined = list(compress(plan.entries, is_learnt.tolist()))
        scored = scored_when_emitted(joined, rows.labels.taken(is_learnt), batch.classes)
        batch = batch.taken(np.flatnonzero(~is_learnt).tolist())
        outcome = Outcome.of(records, events, indices, batch, scored, lesson)
        outcome.rejects += plan.rejects
        outcome.counters.update(plan.counters, rejected=len(plan.rejects))
        return outcome
