"""Keeps each partition's join buffer in a topic. A state file only spares reading all of it."""

from contextlib import closing, suppress
from pathlib import Path

import msgspec
import zstandard

from ..formats.state_file import StateFile
from ..kafka.interface import Cluster, Edge, Message, TopicPartition, existing_topics
from ..options import Options
from ..processing.entries import Entry
from ..processing.entry_store import Age, EntryStore, over_budget
from ..processing.join_buffer import JoinBuffer, JoinState
from ..processing.stream_time import NO_TIME
from .changelog_v1 import Version1Entries
from .chunks import CHANGELOG_BLOCK, VERSION, KeepAlive, LogEntry, decoding, read_entries, to_chunks
from .topics import GroupTopics

_TRIMS_A_WINDOW = 64


class ChangelogBlock(msgspec.Struct, array_like=True):
    """What one batch changed."""

    entries: list[Entry]
    closed: Age
    latest: int
    """The latest time of any entry in this block or before it."""
    state: JoinState


class _Note(msgspec.Struct):
    """What a state file holds: the changelog before `offset`, and perhaps the block there."""

    version: int
    topic_id: str
    offset: int
    marks: list[tuple[int, int]]


_decode = msgspec.msgpack.Decoder(ChangelogBlock).decode


class Changelog:
    def __init__(
        self, cluster: Cluster, partition: TopicPartition, options: Options, file: StateFile
    ) -> None:
        self._cluster, self.partition, self._options, self._file = cluster, partition, options, file
        self.buffer = JoinBuffer(options)
        self.unrouted: list[Entry] = []
        """Version 1 entries, which are yet to be sent to the partitions of their ids."""

    def restore(self, keep_alive: KeepAlive, sharers: int = 1) -> None:
        """Drop what is in memory, and read on from the file. `sharers` split the memory budget."""
        partition, topic = self.partition, self.partition[0]
        self._topic_id = existing_topics(self._cluster, [topic])[topic].id
        start, end = self.offset("start"), self.offset("end")
        note = self._note(end)
        self.buffer = JoinBuffer(self._options, store := EntryStore(self._file))
        # Pairs of an offset and a time: no entry before that offset has a later time.
        self._marks, self._latest, old = note.marks, NO_TIME, Version1Entries()
        if (start := max(start, note.offset)) < end:
            with closing(self._cluster.consumer([partition])) as consumer:
                for entry in read_entries(consumer, partition, start, end, keep_alive):
                    if entry.version == 1:
                        with decoding(partition, entry, "changelog block"):
                            old.apply(zstandard.decompress(entry.data))
                        continue
                    old = Version1Entries()  # they were sent on, with the first of these blocks
                    self._apply(entry)
                    # Spilt by turns, a store had up to twice its even share of the budget.
                    if over_budget([store], share=min(2 / sharers, 1)):
                        self.spill(entry.offset)
                        keep_alive()
        self.unrouted, store.changed = old.live(), {}
        self._written, self._can_trim = b"", False

    def _note(self, end: int) -> _Note:
        """The file's, if it is of this very topic. Any other file is emptied."""
        with suppress(msgspec.DecodeError):
            note = msgspec.msgpack.decode(self._file.note, type=_Note)
            if (note.version, note.topic_id) == (VERSION, self._topic_id) and note.offset < end:
                return note
        if self._file.note:
            self._file.clear()
        return _Note(VERSION, self._topic_id, 0, [])

    def _apply(self, entry: LogEntry) -> None:
        with decoding(self.partition, entry, "changelog block"):
            block = _decode(zstandard.decompress(entry.data))
        store = self.buffer.store
        for one in block.entries:
            store.put(one)
        store.closed, self.buffer.state, self._latest = block.closed, block.state, block.latest
        store.oldest_time()  # frees what has closed
        self._mark(entry.offset)

    def messages(self, always: bool) -> list[Message]:
        """The block to commit with the batch that made these changes."""
        store, state = self.buffer.store, self.buffer.state
        entries, store.changed = list((store.changed or {}).values()), {}
        written = msgspec.msgpack.encode((store.closed, state))
        if not (always or entries or written != self._written):
            return []
        self._latest = max([self._latest, *(entry.time for entry in entries)])
        self._written, self._can_trim = written, True
        block = msgspec.msgpack.encode(ChangelogBlock(entries, store.closed, self._latest, state))
        return to_chunks(self.partition, CHANGELOG_BLOCK, zstandard.compress(block, level=1))[1]

    def spill(self, offset: int) -> None:
        """Memory must hold only what is committed, up to the block at or after `offset`."""
        note = _Note(VERSION, self._topic_id, offset, self._marks)
        self.buffer.store.spill(msgspec.msgpack.encode(note))

    def trim(self) -> None:
        """Between transactions, delete the blocks whose every entry has closed.

        Each mark is before a block that this worker has read or written since, so the last block,
        which has the state, always stays.
        """
        if not self._can_trim:
            return
        closed, _ = self.buffer.store.closed
        if spent := [offset for offset, latest in self._marks if latest < closed]:
            self._cluster.delete_before(self.partition, spent[-1])
            del self._marks[: len(spent)]
        self._mark(self.offset("end"))
        self._can_trim = False

    def close(self) -> None:
        self._file.close()

    def _mark(self, offset: int) -> None:
        step = self.buffer.window // _TRIMS_A_WINDOW
        if not self._marks or self._latest > self._marks[-1][1] + step:
            self._marks.append((offset, self._latest))

    def offset(self, edge: Edge) -> int:
        return self._cluster.offsets([self.partition], edge)[self.partition]


class Changelogs:
    """The changelogs of a worker's partitions. Without a topic of labels there are none."""

    def __init__(self, group: GroupTopics, keep_alive: KeepAlive) -> None:
        self._group, self._keep_alive = group, keep_alive
        self._open: dict[int, Changelog] = {}
        self._to_spill: dict[Changelog, int] = {}

    def restore(self, numbers: list[int]) -> None:
        for number in self._open.keys() - set(numbers):
            self._open.pop(number).close()
        for number in numbers:
            if number not in self._open:
                self._open[number] = self._new(number)
            self._open[number].restore(self._keep_alive, sharers=len(numbers))

    def _new(self, number: int) -> Changelog:
        group, folder = self._group, self._group.deployment.state_dir
        path = None if folder is None else Path(folder, f"{group.changelog}-{number}.sqlite")
        return Changelog(group.cluster, (group.changelog, number), group.options, StateFile(path))

    def buffers(self) -> dict[int, JoinBuffer]:
        return {number: changelog.buffer for number, changelog in self._open.items()}

    def take_unrouted(self) -> list[Entry]:
        entries: list[Entry] = []
        for changelog in self._open.values():
            entries, changelog.unrouted = entries + changelog.unrouted, []
        return entries

    def messages(self) -> list[Message]:
        """The blocks to commit with a batch."""
        changelogs = self._open.values()
        full = over_budget([one.buffer.store for one in changelogs])
        due = [one for one in changelogs if one.buffer.store in full]
        # Asked before the commit, whose success shows that no later owner had written by then.
        self._to_spill = {one: one.offset("end") for one in due}
        # A restore needs a block after that offset, to give it the buffer's state.
        return [message for one in changelogs for message in one.messages(always=one in due)]

    def committed(self) -> None:
        for changelog, offset in self._to_spill.items():
            changelog.spill(offset)

    def trim(self) -> None:
        for changelog in self._open.values():
            changelog.trim()

    def close(self) -> None:
        for changelog in self._open.values():
            changelog.close()
