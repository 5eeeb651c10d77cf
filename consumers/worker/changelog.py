"""Keeps each partition's waiting events in a topic, so that they outlive their worker."""

from collections import deque
from collections.abc import Iterator
from contextlib import closing
from functools import partial

import msgspec
import zstandard

from ..kafka.interface import Cluster, Message, TopicPartition
from ..options import Options
from ..processing.join_buffer import ChangelogBlock, JoinBuffer
from .chunks import CHANGELOG_BLOCK, KeepAlive, decoding, read_entries, to_chunks

_decode = msgspec.msgpack.Decoder(ChangelogBlock).decode


class Changelog:
    """One partition's waiting events, read from their changelog."""

    def __init__(
        self,
        cluster: Cluster,
        topic: str,
        number: int,
        options: Options,
        keep_alive: KeepAlive,
    ) -> None:
        self._cluster, self._partition = cluster, (topic, number)
        # Pairs of an offset and a serial: every entry before that offset has a lower serial.
        self._marks: deque[tuple[int, int]] = deque()
        self._written = ChangelogBlock([], 0, 0, 0)
        self._is_marked = True
        self.waiting = JoinBuffer(options, self._read(keep_alive))
        self.waiting.track_changes()

    def _read(self, keep_alive: KeepAlive) -> Iterator[ChangelogBlock]:
        partition = self._partition
        start, end = (
            self._cluster.offsets([partition], edge)[partition] for edge in ("start", "end")
        )
        if start == end:
            return
        with closing(self._cluster.consumer([partition])) as consumer:
            for entry in read_entries(consumer, partition, start, end, keep_alive):
                self._marks.append((entry.offset, self._written.serial))
                with decoding(partition, entry, "changelog block"):
                    changes = _decode(zstandard.decompress(entry.data))
                self._written = msgspec.structs.replace(changes, entries=[])
                yield changes

    def messages(self) -> list[Message]:
        """The block to commit with the batch that made these changes."""
        changes = self.waiting.changes()
        if changes == self._written:
            return []
        self._written, self._is_marked = msgspec.structs.replace(changes, entries=[]), False
        return block(self._partition, changes)

    def trim(self) -> None:
        """Between transactions, delete the blocks whose every entry has expired."""
        if self._is_marked:
            return
        spent = None
        while self._marks and self._marks[0][1] <= self._written.oldest:
            spent = self._marks.popleft()[0]
        if spent:
            self._cluster.delete_before(self._partition, spent)
        end = self._cluster.offsets([self._partition], "end")[self._partition]
        self._marks.append((end, self._written.serial))
        self._is_marked = True


class Changelogs:
    """The changelogs of a worker's partitions. Without a topic of labels there are none."""

    def __init__(
        self,
        cluster: Cluster,
        topic: str,
        inputs: list[str],
        options: Options,
        keep_alive: KeepAlive,
    ) -> None:
        self._read = partial(Changelog, cluster, topic, options=options, keep_alive=keep_alive)
        self._inputs = inputs
        self._open: dict[int, Changelog] = {}
        self._positions: dict[TopicPartition, int] = {}

    def open(self, numbers: list[int], positions: dict[TopicPartition, int]) -> None:
        """Reading a changelog is slow, so one whose inputs haven't moved since is kept."""
        sides = {number: [(topic, number) for topic in self._inputs] for number in self._open}
        kept = {
            number: changelog
            for number, changelog in self._open.items()
            if all(self._positions.get(side, -1) == positions.get(side) for side in sides[number])
        }
        self._open = {n: kept.get(n) or self._read(n) for n in numbers if len(self._inputs) > 1}
        self.committed(positions)

    def committed(self, positions: dict[TopicPartition, int]) -> None:
        """Note the input positions that the join buffers in memory have reached."""
        self._positions = dict(positions)

    def discard(self) -> None:
        """Drop the join buffers, so that `open` reads them from the topic again."""
        self._open = {}

    def waiting(self) -> dict[int | None, JoinBuffer]:
        return {number: changelog.waiting for number, changelog in self._open.items()}

    def messages(self) -> list[Message]:
        return [message for changelog in self._open.values() for message in changelog.messages()]

    def trim(self) -> None:
        for changelog in self._open.values():
            changelog.trim()


def block(partition: TopicPartition, changes: ChangelogBlock) -> list[Message]:
    return to_chunks(
        partition, CHANGELOG_BLOCK, zstandard.compress(msgspec.msgpack.encode(changes), level=1)
    )[1]
