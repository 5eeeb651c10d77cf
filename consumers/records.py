"""Records, as they come from a topic or a log."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from operator import itemgetter
from typing import Any, NamedTuple, Self

from streamnb.records import Fault

log = logging.getLogger("streamnb")
_REJECTS_SHOWN = 5
Headers = Sequence[tuple[str, bytes | None]]
Peek = Callable[[Any], dict[str, Any] | None]
"""Gives the event in a record's value, if there is one."""


class Malformed(NamedTuple):
    """The value of a record that its log's reader could make no event of."""

    raw: bytes
    fault: Fault


@dataclass
class Columns(Sequence[Any]):
    """The events of a table. Each becomes a dictionary only if it is asked for."""

    by_name: dict[str, Sequence[Any]]
    size: int
    is_flat: bool = True

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: Any) -> Any:
        cells = {name: column[index] for name, column in self.by_name.items()}
        rows = range(self.size)[index]
        return replace(self, by_name=cells, size=len(rows)) if isinstance(rows, range) else cells

    def __iter__(self) -> Iterator[Any]:
        rows = zip(*self.by_name.values(), strict=True) if self.by_name else repeat((), self.size)
        return map(dict, map(zip, repeat(tuple(self.by_name)), rows))


class Record(NamedTuple):
    topic: str | None
    partition: int | None
    offset: int
    timestamp: int | None
    key: bytes | None
    value: Any
    """Bytes, None for a tombstone, the event itself if it came from a table, or `Malformed`."""
    headers: Headers = ()
    file: str | None = None
    line: int | None = None

    def place(self) -> str:
        if self.file is not None:
            return f"{self.file}, line {self.line}"
        return f"{self.topic} partition {self.partition}, offset {self.offset}"


class Records(NamedTuple):
    """Records by column, which spares an object for each."""

    topics: Sequence[Any]
    partitions: Sequence[Any]
    offsets: Sequence[int]
    timestamps: Sequence[Any]
    keys: Sequence[bytes | None]
    values: Sequence[Any]
    headers: Sequence[Headers]
    files: Sequence[str | None]
    lines: Sequence[int | None]

    @classmethod
    def of(cls, records: Iterable[Record]) -> Self:
        return cls(*(list(zip(*records, strict=True)) or [()] * len(cls._fields)))

    @classmethod
    def from_file(cls, file: str, lines: Sequence[int], values: Sequence[Any], first: int) -> Self:
        """Events that never were in a topic. Their offsets count up from `first`."""
        size = len(values)
        none = [None] * size
        offsets = range(first, first + size)
        return cls(none, none, offsets, none, none, values, [()] * size, [file] * size, lines)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        columns: list[list[Any]] = [[] for _ in cls._fields]
        for part in parts:
            for column, more in zip(columns, part, strict=True):
                column.extend(more)
        return cls(*columns)

    @property
    def size(self) -> int:
        return len(self.offsets)

    def at(self, index: int) -> Record:
        return Record._make([column[index] for column in self._columns()])

    def each(self) -> Iterable[Record]:
        return map(Record, *self)

    def between(self, start: int, stop: int | None) -> Self:
        return type(self)(*(column[start:stop] for column in self._columns()))

    def taken(self, indices: Sequence[int]) -> Self:
        return type(self)(*(picked(column, indices) for column in self._columns()))

    def _columns(self) -> tuple[Any, ...]:
        return self


def picked(column: Sequence[Any], indices: Sequence[int]) -> Sequence[Any]:
    """The items at rising `indices`."""
    if len(indices) == len(column):
        return column
    return itemgetter(*indices)(column) if len(indices) > 1 else [column[at] for at in indices]


class Reject(NamedTuple):
    record: Record
    fault: Fault
    is_undecodable: bool = False

    @property
    def reason(self) -> str:
        return str(self.fault)


def log_rejects(rejects: list[Reject], so_far: int) -> None:
    """Log the first few rejects of a run, which has had `so_far` before these."""
    for reject in rejects[: max(_REJECTS_SHOWN - so_far, 0)]:
        log.warning("rejected %s: %s", reject.record.place(), reject.reason)
