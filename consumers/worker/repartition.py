"""The repartition topic, which carries events and labels to the worker that has their ids."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice

import msgspec
import zstandard

from ..kafka.interface import Cluster, Message, TopicPartition
from ..processing.entries import Entry
from ..processing.routing import RepartitionBlock, by_partition
from ..records import Records
from .chunks import (
    REPARTITION_BLOCK,
    Assembler,
    KeepAlive,
    LogEntry,
    decoding,
    read_entries,
    to_chunks,
)
from .topics import GroupTopics

_HANDED_AT_ONCE = 20_000
_decode = msgspec.msgpack.Decoder(RepartitionBlock).decode


def to_every_partition(group: GroupTopics, block: RepartitionBlock) -> list[Message]:
    """Each partition gets its own ids' entries, and all get the sender's progress."""
    messages, size = [], group.topics[group.repartition].partitions
    for number, entries in enumerate(by_partition(block.entries, size)):
        packed = msgspec.msgpack.encode(msgspec.structs.replace(block, entries=entries))
        data = zstandard.compress(packed, level=1)
        messages += to_chunks((group.repartition, number), REPARTITION_BLOCK, data)[1]
    return messages


def handed_over(group: GroupTopics, entries: Iterable[Entry]) -> list[Message]:
    """Sends on entries that were kept by another group, or by another rule for partitions."""
    messages, remaining = [], iter(entries)
    while some := list(islice(remaining, _HANDED_AT_ONCE)):
        messages += to_every_partition(group, RepartitionBlock(some))
    return messages


def in_transit(
    cluster: Cluster, partition: TopicPartition, start: int, keep_alive: KeepAlive
) -> Iterator[Entry]:
    end = cluster.offsets([partition], "end")[partition]
    with closing(cluster.consumer([partition])) as consumer:
        for entry in read_entries(consumer, partition, start, end, keep_alive):
            yield from _decoded(partition, entry).entries


class Inbox:
    """One partition's blocks that are fetched but not yet taken. It is true if it has any.

    Chunks from several workers may alternate, so a batch can end only where no block is partway.
    """

    def __init__(self, partition: TopicPartition, offset: int) -> None:
        self._partition, self._taken_to = partition, offset
        self._assembler = Assembler()
        self._whole: list[LogEntry] = []
        self._ready: deque[tuple[list[LogEntry], int]] = deque()

    def __bool__(self) -> bool:
        return bool(self._ready)

    def add(self, records: Records) -> None:
        for at, offset in enumerate(records.offsets):
            self._whole += self._assembler.entries(records.between(at, at + 1))
            if not self._assembler.is_within_entry:
                self._ready.append((self._whole, offset + 1))
                self._whole = []

    def take(self, enough: int) -> list[RepartitionBlock]:
        """Blocks, until they have `enough` entries."""
        blocks: list[RepartitionBlock] = []
        while self._ready and enough >= 0:
            entries, self._taken_to = self._ready.popleft()
            for entry in entries:
                blocks.append(_decoded(self._partition, entry))
                enough -= len(blocks[-1].entries)
        return blocks

    def next_offset(self, fetched_to: int) -> int:
        if not (self._ready or self._assembler.is_within_entry):
            self._taken_to = fetched_to
        return self._taken_to


def _decoded(partition: TopicPartition, entry: LogEntry) -> RepartitionBlock:
    with decoding(partition, entry, "repartition block"):
        return _decode(zstandard.decompress(entry.data))
