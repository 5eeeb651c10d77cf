"""Gathers a consumer's records into batches, and knows the offsets that each batch covers."""

from collections import deque
from collections.abc import Callable, Iterable

from ..kafka.interface import Assignment, GroupConsumer, TopicPartition
from ..records import Record, Records
from .model_log import OffsetRange
from .topics import GroupTopics

_IDLE_POLL = 0.2
# Batches are at least this far apart, so that a trickle doesn't cost a transaction an event...
_SPACING = 0.04
# ...and gathering one takes no longer than this.
_LONGEST_GATHER = 0.1
_MOST_BYTES = 32 << 20
_MOST_BUFFERED = 20_000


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


class MergingBatcher(Batcher):
    """Merges each partition's events and labels by time, so that a backlog stays in Kafka."""

    def __init__(
        self,
        consumer: GroupConsumer,
        assignment: Assignment,
        positions: dict[TopicPartition, int],
        clock: Callable[[], float],
        group: GroupTopics,
    ) -> None:
        super().__init__(consumer, assignment, positions, clock)
        self._cluster, self._topics = group.cluster, group.inputs
        self._buffers: dict[TopicPartition, deque[Record]] = {
            partition: deque() for partition in positions
        }
        self._numbers = deque(sorted({number for _, number in positions}))
        self._progressed = False

    def skip_to(self, partition: TopicPartition, offset: int) -> None:
        self._buffers[partition].clear()
        super().skip_to(partition, offset)

    def _has_more(self) -> bool:
        return self._progressed and any(self._buffers.values())

    def _arrange(self, parts: list[Records], most: int) -> Records:
        for records in parts:
            self._buffers[records.topics[0], records.partitions[0]].extend(records.each())
        merged: list[Record] = []
        if any(self._buffers.values()):
            ends = self._cluster.offsets(self._buffers, "stable")
            self._numbers.rotate()
            for number in self._numbers:
                self._merge([(topic, number) for topic in self._topics], ends, merged, most)
        self._progressed = bool(merged)
        self._consumer.pause([side for side, buffer in self._buffers.items() if _is_full(buffer)])
        return Records.of(merged)

    def _merge(
        self,
        sides: list[TopicPartition],
        ends: dict[TopicPartition, int],
        merged: list[Record],
        most: int,
    ) -> None:
        events, labels = (self._buffers[side] for side in sides)
        no_events_unread, no_labels_unread = (
            self._consumer.position(side) >= ends[side] for side in sides
        )
        while len(merged) < most:
            if events and labels:
                first = (
                    events if (events[0].timestamp or 0) <= (labels[0].timestamp or 0) else labels
                )
            elif (events and no_labels_unread) or (labels and no_events_unread):
                first = events or labels
            else:
                return
            merged.append(first.popleft())

    def _next_offset(self, partition: TopicPartition) -> int:
        buffer = self._buffers[partition]
        return buffer[0].offset if buffer else self._consumer.position(partition)


def _is_full(buffer: deque[Record]) -> bool:
    return (
        bool(buffer)
        and len(buffer) * max(len(buffer[-1].value or b""), _MOST_BYTES // _MOST_BUFFERED)
        >= _MOST_BYTES
    )
