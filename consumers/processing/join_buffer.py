"""The rules by which labels meet their events, in one partition of the ids."""

from collections.abc import Callable
from hashlib import blake2b

import msgspec

from streamnb.records import Fault, quote

from ..options import Options
from ..records import Record, Reject
from .entries import Entry, Plan
from .entry_store import EntryStore
from .stream_time import StreamTime

MOST_CLOSED = 100_000
"""How many windows a step may close, so that a leap in time takes bounded memory and time."""
NEVER = 2**63


class JoinState(msgspec.Struct, array_like=True):
    """All that a join buffer knows besides its entries."""

    time: StreamTime = msgspec.field(default_factory=StreamTime)
    serial: int = 0
    events: int = 0
    """How many entries hold features."""
    waiting: int = 0
    """How many are events that are not yet learnt, or labels with no event."""
    arrivals: tuple[int, int, int] = (0, 0, 0)
    """For --max-waiting: a window's number, its count of events, and that of the one before."""


class JoinBuffer:
    def __init__(
        self, options: Options, store: EntryStore | None = None, state: JoinState | None = None
    ) -> None:
        self.store, self.state = store or EntryStore(), state or JoinState()
        self.window = round(options.label_window * 1000)
        self._options, self._at_window_end = options, options.learn_at == "window-end"

    def receive(self, entry: Entry, plan: Plan) -> None:
        """An event or a label that has come from another worker."""
        entry.time = max(entry.time, self.state.time.now)
        if (record := entry.record) is None:
            self.event(entry, plan)
        else:
            self.label(entry, lambda: record, plan)

    def event(self, event: Entry, plan: Plan) -> None:
        earlier, state = self.store.get(event.id), self.state
        if earlier is not None and earlier.record is None:  # the event is a repeat
            if event.label is not None:
                self._relabel(earlier, event, None, plan)
            return
        if earlier is not None:
            state.waiting -= 1
            if event.learnt is None:
                event.label, event.label_source = earlier.label, earlier.label_source
                event.label_time, earlier = earlier.label_time, None
        if event.fields and self._options.max_waiting and not self._admits(event):
            event = Entry(event.id, event.time, label=event.label, learnt=event.learnt)
            plan.counters["evicted"] += 1
        self._open(event)
        if event.fields:
            state.events += 1
            if event.learnt is None and (event.label is None or self._at_window_end):
                state.waiting += 1
            elif event.learnt is None:
                plan.learn(event, str(event.label))
        if earlier is not None:  # it corrects an event that was handed over already learnt
            self._relabel(event, earlier, None, plan)

    def label(self, label: Entry, record: Callable[[], Record], plan: Plan) -> None:
        """`record` is called only if the label has to wait, or is rejected."""
        if (entry := self.store.get(label.id)) is not None:
            self._relabel(entry, label, record, plan)
        else:
            label.record = record()
            self.state.waiting += 1
            self._open(label)

    def close_windows(self, now: int, plan: Plan) -> int:
        """Returns the time after which the next one is due."""
        while (opened := self.store.oldest_time()) is not None:
            if now <= opened + self.window or plan.n_closed >= MOST_CLOSED:
                return opened + self.window
            plan.n_closed += 1
            self._close(self.store.close_oldest(), plan)
        return NEVER

    def is_overdue(self) -> bool:
        opened = self.store.oldest_time()
        return opened is not None and self.state.time.now > opened + self.window

    def _open(self, entry: Entry) -> None:
        self.state.serial = entry.serial = self.state.serial + 1
        if entry.time < self.store.closed[0]:
            entry.time = self.store.closed[0]
        self.store.put(entry)

    def _admits(self, event: Entry) -> bool:
        """Keeps a sample of the ids that fits. Labels have no say, so class shares stay true."""
        most, number = self._options.max_waiting or 0, event.time // max(self.window, 1)
        counted, count, before = self.state.arrivals
        if number > counted:
            counted, count, before = number, 0, count if number == counted + 1 else 0
        self.state.arrivals = counted, count + 1, before
        draw = int.from_bytes(blake2b(event.id.encode(), digest_size=4).digest()) / 2**32
        return self.state.events < most and draw * before < most

    def _relabel(
        self, entry: Entry, new: Entry, record: Callable[[], Record] | None, plan: Plan
    ) -> None:
        label = str(new.label)
        # Within a partition the offsets say which label is the last. Between two, the times do.
        is_stale = new.label_source != entry.label_source and new.label_time < entry.label_time
        if entry.label is not None and is_stale:
            plan.counters["repeated_labels"] += 1
            return
        if label == entry.label:
            plan.counters["repeated_labels"] += 1
        elif entry.record is not None:
            entry.label, entry.record = label, record() if record else entry.record
        elif not entry.fields:
            if entry.learnt is not None and record is not None:
                earlier = f"{quote(entry.label)}, which id {quote(entry.id)} was learnt with"
                reason = f"label {quote(label)} can't replace {earlier}: its features are gone"
                plan.rejects.append(Reject(record(), Fault("contradicting_label", reason)))
            return
        else:
            if entry.label is not None:
                plan.counters["corrected_labels"] += 1
            if entry.learnt is None and self._at_window_end:
                entry.label = label
            else:
                self.state.waiting -= entry.learnt is None
                plan.learn(entry, label)
        entry.label_source, entry.label_time = new.label_source, new.label_time
        self.store.put(entry)

    def _close(self, entry: Entry, plan: Plan) -> None:
        if entry.record is not None:
            self.state.waiting -= 1
            reason = f"the label found no event with id {quote(entry.id)} within --label-window"
            plan.rejects.append(Reject(entry.record, Fault("unmatched_label", reason)))
            plan.counters["unmatched_labels"] += 1
        elif entry.fields:
            self.state.events -= 1
            if entry.learnt is None:
                self.state.waiting -= 1
                if (label := entry.label or self._options.default_label) is not None:
                    plan.learn(entry, label)
                else:
                    plan.counters["expired"] += 1
