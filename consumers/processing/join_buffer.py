"""Joins late labels to the events that wait for them."""

from collections import Counter, OrderedDict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field

import msgspec

from streamnb.records import Fault, quote

from ..options import Options
from ..records import Record, Reject

# A finished id costs far less memory than a waiting event, and a large event costs more.
_FINISHED_PER_WAITING = 4
_BYTES_PER_PLACE = 4096


class Entry(msgspec.Struct, gc=False, array_like=True):
    """An id's state: a waiting event has `fields`, a waiting label has `record`, or it is done."""

    id: str
    serial: int
    time: int
    label: str | None = None
    fields: bytes = b""
    weight: float = 1.0
    proba: bytes = b""
    """The probabilities that were emitted."""
    column: int = -1
    """In format version 1, the prediction as a column of the model."""
    baseline: str | None = None
    """The last label known at that time."""
    record: Record | None = None
    prediction: str | None = None
    classes: bytes = b""
    """A hash of each class in `proba`. Version 1 has none, and its columns never moved."""

    def places(self) -> int:
        size = len(self.record.value) if self.record else len(self.fields)
        return 1 + size // _BYTES_PER_PLACE if self.fields or self.record else 0


class ChangelogBlock(msgspec.Struct, array_like=True):
    """One block of a partition's changelog."""

    entries: list[Entry]
    oldest: int
    """Entries with a lower serial have expired."""
    serial: int
    clock: int


@dataclass
class Plan:
    """Rows for the model to run in order: to predict where the label is None, else to learn."""

    entries: list[Entry] = field(default_factory=list)
    labels: list[str | None] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)
    counters: Counter[str] = field(default_factory=Counter)

    def add(self, entry: Entry, label: str | None) -> None:
        self.entries.append(entry)
        self.labels.append(label)


class JoinBuffer:
    """One partition's ids in order of arrival. Its clock is the latest timestamp so far."""

    def __init__(self, options: Options, changelog: Iterable[ChangelogBlock] = ()) -> None:
        self._options, self._window = options, options.label_window * 1000
        self._at_window_end = options.learn_at == "window-end"
        latest: dict[str, Entry] = {}
        oldest = self._serial = self._clock = 0
        for changes in changelog:
            latest.update((entry.id, entry) for entry in changes.entries)
            oldest, self._serial, self._clock = changes.oldest, changes.serial, changes.clock
        live = sorted((e for e in latest.values() if e.serial >= oldest), key=lambda e: e.serial)
        self._entries = OrderedDict((entry.id, entry) for entry in live)
        self.size = sum(entry.places() for entry in live)
        self._changed: dict[str, Entry] | None = None
        self._next_expiry = 0.0

    def track_changes(self) -> None:
        self._changed = {}

    def changes(self) -> ChangelogBlock:
        """What has changed since the last call."""
        entries, self._changed = list((self._changed or {}).values()), {}
        return ChangelogBlock(entries, self._oldest().serial, self._serial, self._clock)

    def everything(self) -> ChangelogBlock:
        return ChangelogBlock(
            list(self._entries.values()), self._oldest().serial, self._serial, self._clock
        )

    def advance(self, timestamp: int | None, plan: Plan) -> None:
        """Move the clock to the next record's time, and expire what has waited too long."""
        if timestamp is not None and timestamp > self._clock:
            self._clock = timestamp
            if timestamp > self._next_expiry:
                while self._entries and self._clock > self._oldest().time + self._window:
                    self._expire(plan, for_size=False)
                self._next_expiry = self._oldest().time + self._window

    def event(
        self, name: str | None, fields: bytes, weight: float, label: str | None, plan: Plan
    ) -> None:
        entry = Entry(name or "", self._serial, self._clock, None, fields, weight)
        plan.add(entry, None)
        if name is None:
            if label is not None:
                plan.add(entry, label)
            else:
                plan.counters["without_id"] += 1
            return
        earlier = self._entries.get(name)
        if earlier is None or earlier.record is not None:
            if earlier is not None:
                self.size -= self._entries.pop(name).places()
                label = earlier.label
            self._append(entry, plan, label)
        elif label is not None:
            self._apply(earlier, label, None, plan)

    def label(self, name: str, label: str, record: Record, plan: Plan) -> None:
        if (entry := self._entries.get(name)) is not None:
            self._apply(entry, label, record, plan)
        else:
            self._append(Entry(name, self._serial, self._clock, label, record=record), plan, None)

    def _append(self, entry: Entry, plan: Plan, label: str | None) -> None:
        self._serial += 1
        self._put(entry)
        self.size += entry.places()
        if label is not None:
            self._apply(entry, label, None, plan)
        most = self._options.max_waiting
        while self.size > most or len(self._entries) > most * (1 + _FINISHED_PER_WAITING):
            self._expire(plan, for_size=True)

    def _apply(self, entry: Entry, label: str, record: Record | None, plan: Plan) -> None:
        if label == entry.label:
            plan.counters["repeated_labels"] += 1
        elif self._at_window_end and (entry.fields or entry.record):
            self.size -= entry.places()
            entry.label, entry.record = label, entry.record and record
            self.size += entry.places()
            self._put(entry)
        elif entry.fields:
            plan.add(entry, label)
            self.size -= entry.places()
            self._put(Entry(entry.id, entry.serial, entry.time, label))
        elif record is not None:
            earlier = f"{quote(entry.label)}, which id {quote(entry.id)} has"
            reason = f"label {quote(label)} contradicts {earlier}"
            plan.rejects.append(Reject(record, Fault("contradicting_label", reason)))

    def _expire(self, plan: Plan, for_size: bool) -> None:
        _, entry = self._entries.popitem(last=False)
        self.size -= entry.places()
        if entry.record is not None:
            bound = "--max-waiting" if for_size else "--label-window"
            reason = f"the label found no event with id {quote(entry.id)} within {bound}"
            plan.rejects.append(Reject(entry.record, Fault("unmatched_label", reason)))
            plan.counters["unmatched_labels"] += 1
        elif entry.fields:
            label = entry.label or (None if for_size else self._options.default_label)
            if label is not None:
                plan.add(entry, label)
            elif not for_size:
                plan.counters["expired"] += 1
        if for_size and entry.places():
            plan.counters["evicted"] += 1

    def _put(self, entry: Entry) -> None:
        self._entries[entry.id] = entry
        if self._changed is not None:
            self._changed[entry.id] = entry

    def _oldest(self) -> Entry:
        return next(iter(self._entries.values()), None) or Entry("", self._serial, self._clock)


class Delay:
    """Holds each inline label back until `events` more events have been predicted."""

    def __init__(self, events: int) -> None:
        self._events = events
        self._held: deque[tuple[Entry, str | None]] = deque()

    def event(self, fields: bytes, weight: float, label: str | None, plan: Plan) -> None:
        entry = Entry("", 0, 0, None, fields, weight)
        plan.add(entry, None)
        self._held.append((entry, label))
        self.release(plan, self._events)

    def release(self, plan: Plan, keep: int = 0) -> None:
        while len(self._held) > keep:
            entry, label = self._held.popleft()
            if label is not None:
                plan.add(entry, label)
