"""Entries by id and by age: the lately changed in memory, and the rest on disk."""

from collections.abc import Collection, Iterable, Iterator
from heapq import heappop, heappush
from typing import Protocol

from .entries import Entry
from .stream_time import NO_TIME

Age = tuple[int, int]
"""An entry's `time` and `serial`."""
BEFORE_ALL: Age = (NO_TIME, -1)
MEMORY_BUDGET = 256 << 20
"""Bytes, for all of a process's stores together."""
_ENTRY_BYTES, _PAGE = 500, 2000


class Disk(Protocol):
    is_empty: bool

    def find(self, ids: list[str]) -> list[Entry]: ...
    def oldest(self, after: Age, most: int) -> list[Entry]: ...
    def write(self, entries: Iterable[Entry], closed: Age, note: bytes) -> None:
        """All at once: replace entries by id, delete those up to `closed`, and keep `note`."""


class EntryStore:
    """Only `spill` writes to the disk, so the disk never holds part of a batch."""

    def __init__(self, disk: Disk | None = None, closed: Age = BEFORE_ALL) -> None:
        self.closed = closed
        """Entries up to this age are gone, wherever a copy of one may still be."""
        self.changed: dict[str, Entry] | None = None
        """If it is a dictionary, each entry that is put is noted there."""
        self._disk = disk
        self._forget()

    def _forget(self) -> None:
        self._has_spilt = self._disk is not None and not self._disk.is_empty
        self._memory: dict[str, Entry] = {}
        self._found: dict[str, Entry] = {}
        self._paged: dict[str, Entry] = {}
        self._ages: list[tuple[int, int, str]] = []
        """A heap, of all that is in `_memory` or `_paged`."""
        self._paged_to: Age | None = self.closed if self._has_spilt else None
        self._unsized: list[Entry] = []
        self._bytes = 0

    def memory_bytes(self) -> int:
        # An entry is sized only now, since it gets its prediction after it is put.
        self._bytes += sum(map(_size, self._unsized))
        self._unsized = []
        return self._bytes

    def fetch(self, ids: Iterable[str]) -> None:
        """Call before `get`, with every id that will be asked for."""
        if self._disk is not None and self._has_spilt:
            wanted = sorted(set(ids).difference(self._memory))
            self._found = {entry.id: entry for entry in self._disk.find(wanted)}

    def get(self, name: str) -> Entry | None:
        entry = self._memory.get(name) or self._found.get(name)
        if entry is None or entry.time > self.closed[0]:
            return entry
        return entry if (entry.time, entry.serial) > self.closed else None

    def put(self, entry: Entry) -> None:
        """Also call it after changing an entry."""
        name = entry.id
        if (earlier := self._memory.get(name)) is not entry:
            self._memory[name] = entry
            self._unsized.append(entry)
            if earlier is not None:
                self._bytes -= _size(earlier)
            if earlier is None or earlier.serial != entry.serial:
                heappush(self._ages, (entry.time, entry.serial, name))
        if self.changed is not None:
            self.changed[name] = entry

    def oldest_time(self) -> int | None:
        ages = self._ages
        while True:
            if self._paged_to is not None and not (ages and ages[0][:2] <= self._paged_to):
                self._page(self._paged_to)
            elif not ages:
                return None
            else:
                time, serial, name = ages[0]
                entry = self._memory.get(name) or self._paged.get(name)
                if entry is not None and entry.serial == serial and (time, serial) > self.closed:
                    return time
                self._release(*heappop(ages)[1:])

    def close_oldest(self) -> Entry:
        """Call after `oldest_time` has found one."""
        time, serial, name = heappop(self._ages)
        entry, self.closed = self._memory.get(name) or self._paged[name], (time, serial)
        self._release(serial, name)
        return entry

    def close_all(self) -> Iterator[Entry]:
        while self.oldest_time() is not None:
            yield self.close_oldest()

    def spill(self, note: bytes = b"") -> None:
        if self._disk is not None:
            self._disk.write(self._memory.values(), self.closed, note)
            self._forget()

    def _release(self, serial: int, name: str) -> None:
        self._paged.pop(name, None)
        # Once there is a disk, a closed entry stays to hide any older copy of it there.
        entry = None if self._has_spilt else self._memory.get(name)
        if entry is not None and entry.serial == serial:
            self._bytes -= _size(self._memory.pop(name))

    def _page(self, after: Age) -> None:
        entries = self._disk.oldest(max(after, self.closed), _PAGE) if self._disk else []
        self._paged_to = (entries[-1].time, entries[-1].serial) if entries else None
        for entry in entries:
            if entry.id not in self._memory:
                self._paged[entry.id] = entry
                heappush(self._ages, (entry.time, entry.serial, entry.id))


def _size(entry: Entry) -> int:
    size = _ENTRY_BYTES + len(entry.id) + len(entry.fields) + len(entry.proba)
    return size if entry.record is None else size + _ENTRY_BYTES + len(entry.record.value)


def over_budget(stores: Collection[EntryStore], share: float = 1) -> list[EntryStore]:
    """The largest stores, whose spilling brings them all within their share of the budget."""
    ranked = sorted(stores, key=EntryStore.memory_bytes)
    excess, chosen = sum(map(EntryStore.memory_bytes, ranked)) - share * MEMORY_BUDGET, []
    while excess > 0:
        chosen.append(ranked.pop())
        excess -= chosen[-1].memory_bytes()
    return chosen
