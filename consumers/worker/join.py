"""A task's part in its group's join of late labels."""

import msgspec

from ..kafka.interface import Message, TopicPartition
from ..processing.joining import JoiningStep
from ..processing.outcome import Outcome
from ..processing.routing import Exchange
from ..records import Records
from .batcher import MergingBatcher
from .changelog import Changelogs
from .model_log import OffsetRange
from .repartition import handed_over, to_every_partition
from .replica import Replica
from .topics import GroupTopics


class Join:
    """Events and labels go through the repartition topic, unless this task has every partition."""

    def __init__(
        self,
        group: GroupTopics,
        changelogs: Changelogs,
        replica: Replica,
        step: JoiningStep,
        batcher: MergingBatcher,
    ) -> None:
        self._group, self._changelogs, self._replica = group, changelogs, replica
        self._step, self._batcher = step, batcher
        step.buffers = changelogs.buffers()
        self._has_announced = self._has_sent = False
        self._trimmed: dict[TopicPartition, int] = {}
        self._ends = group.cluster.offsets(group.partitions(group.inputs), "stable")
        self._has_drain_ends = False

    def announcement(self) -> list[OffsetRange]:
        """The ranges of a task's first batch, which tells every partition where its sources are."""
        return [] if self._has_announced else self._batcher.standstill()

    def process(
        self, records: Records, ranges: list[OffsetRange], learn: bool
    ) -> tuple[Outcome, list[Message]]:
        """Also returns the blocks to commit with the batch."""
        group, batcher = self._group, self._batcher
        positions = {source: batcher.positions[source] for source in batcher.sources}
        # A lone task gets records only once nothing is in transit. Until then its positions must
        # come through the repartition topic, behind whatever is.
        is_alone = records.size > 0 and self._is_alone()
        # An announcement covers no offsets, so replicas would take its lesson for a repeat.
        exchange = Exchange(
            batcher.received, positions, self._source_ends, is_alone, self._has_announced
        )
        outcome = self._step.process(records, learn, exchange)
        block, messages = msgspec.structs.replace(exchange.to_send, positions=positions), []
        if not self._has_announced:
            messages = handed_over(group, self._changelogs.take_unrouted())
            block.positions = positions | {(group.changelog, n): 1 for n in self._step.buffers}
        has_read = not is_alone and any(one[:2] in positions for one in ranges)
        # Only a batch closes windows, so a task that has more to close sends itself another.
        if has_read or not self._has_announced or self._step.is_overdue():
            messages += to_every_partition(group, block)
        self._has_sent = bool(messages)
        return outcome, messages + self._changelogs.messages()

    def committed(self) -> None:
        self._has_announced = True
        if self._has_sent and self._is_alone():
            self._batcher.drain_first()  # or a label could overtake one that it corrects
        self._changelogs.committed()

    def is_at_end(self) -> bool:
        """Whether the whole group has read its inputs as they were, and joined what they gave."""
        group = self._group
        if not self._has_drain_ends and self._has_announced and self._is_group_at_ends():
            self._ends = group.cluster.offsets(group.partitions([group.repartition]), "end")
            self._has_drain_ends = True
        is_done = self._has_drain_ends and self._is_group_at_ends() and not self._step.is_overdue()
        return is_done or not self._batcher.positions

    def trim(self) -> None:
        """Call between transactions."""
        self._changelogs.trim()
        for partition in ((self._group.repartition, number) for number in self._step.buffers):
            if (offset := self._batcher.positions[partition]) > self._trimmed.get(partition, 0):
                self._group.cluster.delete_before(partition, offset)
                self._trimmed[partition] = offset

    def _is_alone(self) -> bool:
        return self._batcher.positions.keys() >= set(self._group.partitions())

    def _is_group_at_ends(self) -> bool:
        positions = self._replica.positions | self._batcher.positions
        return all(positions.get(partition, 0) >= end for partition, end in self._ends.items())

    def _source_ends(self) -> dict[TopicPartition, int]:
        """Each changelog counts as a source of one record: its owner's announcement.

        That follows any version 1 entries in it, so no window closes while those are in transit.
        """
        group = self._group
        ends = group.cluster.offsets(group.partitions(group.inputs), "stable")
        return ends | dict.fromkeys(group.partitions([group.changelog]), 1)
