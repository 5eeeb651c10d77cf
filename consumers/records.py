"""Records, as they come from a topic or a log."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

Headers = Sequence[tuple[str, bytes | None]]


class Malformed(NamedTuple):
    """The value of a record that its log's reader could make no event of."""

    raw: bytes
    reason: str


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
        return Record(*(column[index] for column in self._columns()))

    def each(self) -> Iterable[Record]:
        return map(Record, *self)

    def between(self, start: int, stop: int | None) -> Self:
        return type(self)(*(column[start:stop] for column in self._columns()))

    def taken(self, indices: Sequence[int]) -> Self:
        return type(self)(*(list(map(column.__getitem__, indices)) for column in self._columns()))

    def _columns(self) -> tuple[Any, ...]:
        return self


class Reject(NamedTuple):
    record: Record
    stage: str
    """In Kafka Connect's words: VALUE_CONVERTER if it couldn't be decoded, otherwise TASK_PUT."""
    reason: str
