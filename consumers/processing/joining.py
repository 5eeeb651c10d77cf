"""The step for labels that come in records of their own, and the choice between the steps."""

from collections.abc import Iterator
from copy import deepcopy
from functools import partial

import msgspec
import numpy as np

from streamnb import Model
from streamnb.records import Array, Fault, Rows, quote

from ..errors import UsageError
from ..options import Options
from ..records import Record, Records
from .decoding import NO_FIELDS, Events
from .delaying import DelayingStep
from .entries import Entry, Plan
from .join_buffer import JoinBuffer
from .merging import TimedRecords
from .outcome import Outcome
from .planned import PlannedStep
from .roles import join_key
from .routing import Exchange, RepartitionBlock, partition_of
from .step import Step
from .stream_time import NO_TIME, RECENT, StreamTime, Times, as_times


def step_for(model: Model, options: Options, delay: int = 0) -> Step:
    """`delay` holds inline labels back by that many events."""
    check_joining(model, options, delay)
    if delay:
        return DelayingStep(model, options, delay)
    return JoiningStep(model, options) if options.has_late_labels else Step(model, options)


def check_joining(model: Model | None, options: Options, delay: int = 0) -> None:
    if delay < 0:
        raise UsageError(f"--delay can't be negative, got {delay}")
    if model is not None and model.confidence is not None and (options.has_late_labels or delay):
        raise UsageError("--self-train can't go with late labels: an event would be learnt twice")
    if options.has_late_labels and delay:
        raise UsageError("--delay holds back inline labels, so it can't go with late ones")
    if options.learn_at == "window-end" and not options.has_late_labels:
        raise UsageError("--learn-at needs late labels: --labels-topic, or --labels in replay")


class JoiningStep(PlannedStep):
    """Predicts each event where it is read, and joins it to its label in its id's partition."""

    def __init__(self, model: Model, options: Options) -> None:
        super().__init__(model, options)
        self.buffers = {0: JoinBuffer(options)}
        self._read_time = StreamTime()
        """Of the records that this step has sent to other workers."""

    def process(
        self, records: Records, learn: bool = True, exchange: Exchange | None = None
    ) -> Outcome:
        """`records` are merged by time. Without an `exchange`, there is no other worker."""
        opened, events = self.reader.read_records(records)
        times, plan = _times_of(records, opened), Plan(self.learner.model.n_learnt)
        indices: list[int] = []
        for number, block in exchange.received if exchange else ():
            self._receive(self.buffers[number], block, plan)
        if exchange is None or exchange.is_alone:
            self._join(opened, events, times, plan, indices)
        else:
            exchange.to_send = self._route(opened, events, times, plan, indices)
        if exchange is not None:
            self._catch_up(exchange)
        if exchange is None or exchange.closes_windows:
            for buffer in self.buffers.values():
                buffer.close_windows(buffer.state.time.now, plan)
        return self._run(plan, opened, events, indices, learn)

    def _receive(self, buffer: JoinBuffer, block: RepartitionBlock, plan: Plan) -> None:
        buffer.store.fetch(entry.id for entry in block.entries)
        for entry in block.entries:
            buffer.receive(entry, plan)
        buffer.state.time.note(block.positions, block.time, block.recent)

    def _join(
        self, records: Records, events: Events, times: Times, plan: Plan, indices: list[int]
    ) -> None:
        if not records.size:
            return
        buffers = [self.buffers[number] for number in range(len(self.buffers))]
        time, size, buffer = buffers[0].state.time, len(buffers), buffers[0]
        moments, names = time.follow(times.evidence), list(map(join_key, events.ids))
        homes = [partition_of(name or "", size) for name in names] if size > 1 else None
        for number, one in enumerate(buffers):
            one.store.fetch(
                name
                for at, name in enumerate(names)
                if name is not None and (homes is None or homes[at] == number)
            )
            if number:
                one.state.time = deepcopy(time)
        due, nows, window = NO_TIME, moments.tolist(), buffer.window
        for index, entry in self._entries(records, events, names, times, moments):
            if (now := nows[index]) > due:
                due = min(now + window, *[one.close_windows(now, plan) for one in buffers])
            if homes is not None:
                buffer = buffers[homes[index]]
            if not entry.fields:
                buffer.label(entry, partial(_record_at, records, index), plan)
                continue
            indices.append(index)
            if _predict(entry, names[index], plan):
                buffer.event(entry, plan)

    def _route(
        self, records: Records, events: Events, times: Times, plan: Plan, indices: list[int]
    ) -> RepartitionBlock:
        moments, names = self._read_time.follow(times.evidence), list(map(join_key, events.ids))
        entries = []
        for index, entry in self._entries(records, events, names, times, moments):
            if entry.fields:
                indices.append(index)
            else:
                entry.record = _record_at(records, index)
            if not entry.fields or _predict(entry, names[index], plan):
                entries.append(entry)
        return RepartitionBlock(entries, {}, self._read_time.now, times.evidence[-RECENT:].tolist())

    def _catch_up(self, exchange: Exchange) -> None:
        times = [buffer.state.time for buffer in self.buffers.values()]
        for time in times if exchange.is_alone else ():
            time.note(exchange.positions, time.now)
        if behind := [time for time in times if time.reached > time.now]:
            ends = exchange.ends()
            for time in behind:
                time.catch_up(ends)

    def _entries(
        self,
        records: Records,
        events: Events,
        names: list[str | None],
        times: Times,
        moments: Array,
    ) -> Iterator[tuple[int, Entry]]:
        """Each sound record's index and entry. A label's has no fields."""
        options = self.options
        is_label = [topic == options.labels_topic for topic in records.topics]
        pairs = zip(is_label, events.fields, strict=True)
        fields = [NO_FIELDS if late else some for late, some in pairs]
        self.learner.validate(Rows(fields, events.labels, events.weights), events.refuse)
        dropped, weights = events.dropped(), events.weights or [1.0] * records.size
        # A record that is behind stream time still gets a whole window.
        columns = (names, np.maximum(times.opens, moments).tolist(), events.labels.each(), is_label)
        rows = zip(*columns, fields, weights, records.partitions, times.opens.tolist(), strict=True)
        for index, (name, opens, label, late, some, weight, number, time) in enumerate(rows):
            if index in dropped:
                continue
            if not late:
                yield index, Entry(name or "", opens, some, weight, label, ~(number or 0), time)
            elif name is not None and label is not None:
                yield index, Entry(name, opens, b"", 1.0, label, number or 0, time)
            else:
                needed = quote(options.id if name is None else options.label)
                reason = f"a late label needs the field {needed}"
                events.refuse(index, Fault("incomplete_label", reason))


def _predict(event: Entry, name: str | None, plan: Plan) -> bool:
    """Returns whether a label could find the event."""
    plan.predict(event)
    if name is None and event.label is not None:
        plan.learn(event, event.label)
    elif name is None:
        plan.counters["without_id"] += 1
    return name is not None


def _record_at(records: Records, index: int) -> Record:
    record = records.at(index)
    if isinstance(record.value, bytes):
        return record
    return record._replace(value=msgspec.json.encode(record.value))


def _times_of(records: Records, opened: Records) -> Times:
    """The times of `opened`, which has a record for each event in an envelope."""
    if not isinstance(records, TimedRecords) or records.times is None:
        return Times(times := as_times(opened.timestamps), times)
    if opened.size == records.size:
        return records.times
    index = {place: at for at, place in enumerate(_places(records))}
    sources = [index[place] for place in _places(opened)]
    return Times(*(column[sources] for column in records.times))


def _places(records: Records) -> Iterator[object]:
    return zip(records.topics, records.partitions, records.offsets, records.files, strict=True)
