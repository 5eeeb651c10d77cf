"""Gathers a consumer's records into batches, and knows the offsets that each batch covers."""

from collections.abc import Callable, Iterable

import numpy as np

from streamnb.records import Array

from ..kafka.interface import Assignment, GroupConsumer, TopicPartition
from ..processing.merging import Merger
from ..processing.routing import RepartitionBlock
from ..processing.stream_time import LOOK_AHEAD, Units
from ..records import Records
from .model_log import OffsetRange
from .repartition import Inbox
from .topics import GroupTopics

_IDLE_POLL = 0.2
# Batches are at least this far apart, so that a trickle doesn't cost a transaction an event...
_SPACING = 0.04
# ...and gathering one takes no longer than this.
_LONGEST_GATHER = 0.1
_MOST_BYTES = 32 << 20
_LEAST_GATHERED, _MOST_BUFFERED = 2000, 20_000
_MOST_RECEIVED = 40_000
"""Entries from the repartition topic in one batch."""


class Batcher:
    """Reads one assignment from given positions."""

    def __init__(
        self,
        consumer: GroupConsumer,
        assignment: Assignment,
        positions: dict[TopicPartition, int],
        clock: Callable[[], float],
    ) -> None:
        self.assignment, self.positions = assignment, positions
        """`positions` are where the next batch starts."""
        self._consumer, self._clock = consumer, clock
        self._skipped: set[TopicPartition] = set()
        self._last_batch = clock() - _SPACING
        for partition, offset in positions.items():
            consumer.seek(partition, offset)
        consumer.pause(())

    def skip_to(self, partition: TopicPartition, offset: int) -> None:
        self.positions[partition] = offset
        self._skipped.add(partition)
        self._consumer.seek(partition, offset)

    def batch(self, most: int) -> tuple[Records, list[OffsetRange]]:
        """The next records, in the order to process them. Nothing if the assignment has ended."""
        parts = list(self._gather(most))
        if self._consumer.assignment is not self.assignment:
            return Records.of([]), []
        records, ranges = self._arrange(parts, most), []
        for partition, start in self.positions.items():
            if (stop := self._next_offset(partition)) > start or partition in self._skipped:
                ranges.append(OffsetRange(*partition, start, stop, partition in self._skipped))
                self.positions[partition] = stop
        self._skipped.clear()
        if ranges:
            self._last_batch = self._clock()
        return records, ranges

    def _gather(self, most: int) -> Iterable[Records]:
        timeout, size, deadline = 0 if self._has_more() else _IDLE_POLL, 0, None
        while most > 0 and size < _MOST_BYTES and self._consumer.assignment is self.assignment:
            fetched = self._consumer.poll(timeout, most).values()
            for records in fetched:
                most -= records.size
                size += sum(map(len, filter(None, records.values)))
                yield records
            now = self._clock()
            deadline = deadline or (now + _LONGEST_GATHER if fetched else now)
            timeout = max(self._last_batch + _SPACING - now, 0)
            if now >= deadline or not (fetched or timeout):
                return

    def _has_more(self) -> bool:
        return False

    def _arrange(self, parts: list[Records], most: int) -> Records:
        return Records.joined(parts)

    def _next_offset(self, partition: TopicPartition) -> int:
        return self._consumer.position(partition)


class WallClock:
    """Gives records their times, in milliseconds. None is later than the moment it was read."""

    def __init__(self, seconds: Callable[[], float]) -> None:
        self._seconds, self._units = seconds, Units()

    def now(self) -> int:
        return int(self._seconds() * 1000)

    def times_of(self, records: Records) -> Array:
        return np.minimum(self._units.times_of(records), self.now())


class MergingBatcher(Batcher):
    """Merges events and labels by time, and reads the repartition topic beside them."""

    def __init__(
        self,
        consumer: GroupConsumer,
        assignment: Assignment,
        positions: dict[TopicPartition, int],
        clock: Callable[[], float],
        group: GroupTopics,
        wall_clock: WallClock,
    ) -> None:
        super().__init__(consumer, assignment, positions, clock)
        self.sources = [p for p in group.partitions(group.inputs) if p in positions]
        self.received: list[tuple[int, RepartitionBlock]] = []
        """The blocks that the last batch covers, each with its partition's number."""
        self._inboxes = {p: Inbox(p, at) for p, at in positions.items() if p[0] not in group.inputs}
        self._cluster, self._wall_clock = group.cluster, wall_clock
        self._merger, self._progressed = Merger(self.sources), False
        self._drain_to: dict[TopicPartition, int] = {}

    def skip_to(self, partition: TopicPartition, offset: int) -> None:
        if partition in self._inboxes:
            self._inboxes[partition] = Inbox(partition, offset)
        super().skip_to(partition, offset)

    def standstill(self) -> list[OffsetRange]:
        """The ranges of a batch that has no records, but covers every partition."""
        skipped, self._skipped = self._skipped, set()
        return [OffsetRange(*p, at, at, p in skipped) for p, at in self.positions.items()]

    def drain_first(self) -> None:
        """Give no more events or labels until all that is in the repartition topic is read."""
        self._drain_to = self._cluster.offsets(self._inboxes, "end")

    def _gather(self, most: int) -> Iterable[Records]:
        # Nothing can be merged until every partition has been heard from.
        return super()._gather(max(most, _LEAST_GATHERED))

    def _has_more(self) -> bool:
        is_buffered = any(buffer.size for buffer in self._merger.buffers.values())
        return self._progressed and (is_buffered or any(self._inboxes.values()))

    def _arrange(self, parts: list[Records], most: int) -> Records:
        for records in parts:
            partition = records.topics[0], records.partitions[0]
            if partition in self._inboxes:
                self._inboxes[partition].add(records)
            else:
                self._merger.add(partition, records, self._wall_clock.times_of(records))
        share = _MOST_RECEIVED // max(len(self._inboxes), 1)
        self.received = [
            (number, block)
            for (_, number), inbox in self._inboxes.items()
            for block in inbox.take(share)
        ]
        now = self._wall_clock.now()
        for entry in (e for _, block in self.received for e in block.entries if e.time > now):
            entry.time = now  # version 1's clock could stick far in the future
        merged, buffers = Records.of([]), self._merger.buffers
        is_drained = all(self.positions[p] >= end for p, end in self._drain_to.items())
        if is_drained and any(buffer.size for buffer in buffers.values()):
            ends = self._cluster.offsets(self.sources, "stable")
            unread = {p: max(ends[p] - self._consumer.position(p), 0) for p in self.sources}
            merged = self._merger.take(most, unread)
        has_moved = any(self._next_offset(p) > self.positions[p] for p in self._inboxes)
        self._progressed = bool(merged.size) or has_moved
        full = [p for p, buffer in buffers.items() if _is_full(buffer)]
        self._consumer.pause(full + [p for p, inbox in self._inboxes.items() if inbox])
        return merged

    def _next_offset(self, partition: TopicPartition) -> int:
        position = self._consumer.position(partition)
        if partition in self._inboxes:
            return self._inboxes[partition].next_offset(position)
        buffer = self._merger.buffers[partition]
        return buffer.offsets[0] if buffer.size else position


def _is_full(buffer: Records) -> bool:
    if buffer.size <= LOOK_AHEAD:
        return False
    return (
        buffer.size >= _MOST_BUFFERED or buffer.size * len(buffer.values[-1] or b"") >= _MOST_BYTES
    )
