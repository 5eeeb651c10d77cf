"""Entries of a group's own topics, cut into checksummed chunks that fit in a message."""

import os
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import zstandard

from ..errors import StreamError
from ..kafka.interface import Consumer, Message, OutOfRangeError, RetriableError, TopicPartition
from ..records import Records

VERSION = 2
LESSON, CHECKPOINT, CHANGELOG_BLOCK, REPARTITION_BLOCK = range(4)
CHUNK_BYTES = 500_000
POLL_SECONDS, CHUNKS_A_POLL = 0.02, 500
KeepAlive = Callable[[], object]
"""Called often during a long read. It may raise to end it."""
_MAGIC = b"SNBL"
# Magic, version, kind, the entry's name, index, count, and the CRC-32 of the data up to here.
_HEADER = struct.Struct("<4sHH16sIII")


class LogEntry(NamedTuple):
    kind: int
    name: bytes
    data: bytes
    offset: int
    """Where its first chunk is."""
    version: int


def to_chunks(partition: TopicPartition, kind: int, data: bytes) -> tuple[bytes, list[Message]]:
    """A new entry's unique name, and its messages."""
    name, starts, checksum, messages = os.urandom(16), range(0, len(data), CHUNK_BYTES), 0, []
    for index, start in enumerate(starts):
        chunk = data[start : start + CHUNK_BYTES]
        checksum = zlib.crc32(chunk, checksum)
        header = _HEADER.pack(_MAGIC, VERSION, kind, name, index, len(starts), checksum)
        messages.append(Message(partition[0], header + chunk, partition=partition[1]))
    return name, messages


@dataclass
class _Open:
    kind: int
    offset: int
    checksum: int = 0
    chunks: list[bytes] = field(default_factory=list)


class Assembler:
    """Puts entries together again. Chunks from different producers may alternate."""

    def __init__(self) -> None:
        self._open: dict[bytes, _Open] = {}

    @property
    def is_within_lesson(self) -> bool:
        return any(entry.kind == LESSON for entry in self._open.values())

    @property
    def is_within_entry(self) -> bool:
        return bool(self._open)

    def entries(self, records: Records) -> Iterator[LogEntry]:
        for at, (offset, value) in enumerate(zip(records.offsets, records.values, strict=True)):
            if value is None or len(value) < _HEADER.size or not value.startswith(_MAGIC):
                raise StreamError(f"{records.at(at).place()}: this record is not streamnb's")
            _, version, kind, name, index, count, checksum = _HEADER.unpack_from(value)
            if not 1 <= version <= VERSION:
                place = records.at(at).place()
                raise StreamError(f"{place}: format version {version} is unknown: upgrade streamnb")
            if index == 0:
                self._begin(name, _Open(kind, offset))
            if (entry := self._open.get(name)) is None:
                continue  # its first chunk is before the offset where reading began
            entry.chunks.append(value[_HEADER.size :])
            entry.checksum = zlib.crc32(entry.chunks[-1], entry.checksum)
            intact = entry.checksum == checksum and len(entry.chunks) == index + 1
            if not intact and kind != CHECKPOINT:  # only a checkpoint can be done without
                raise StreamError(f"{records.at(at).place()}: the record fails its checksum")
            if not intact or index + 1 == count:
                del self._open[name]
                if intact:
                    yield LogEntry(kind, name, b"".join(entry.chunks), entry.offset, version)

    def _begin(self, name: bytes, entry: _Open) -> None:
        # Checkpoints are written outside transactions, so a crash can leave one unfinished.
        # Only the newest few are kept in memory.
        abandoned = [other for other, old in self._open.items() if old.kind == CHECKPOINT]
        if len(abandoned) > 2 and entry.kind == CHECKPOINT:
            del self._open[abandoned[0]]
        self._open[name] = entry


def place_of(partition: TopicPartition, entry: LogEntry) -> str:
    return f"{partition[0]} partition {partition[1]}, offset {entry.offset}"


@contextmanager
def decoding(partition: TopicPartition, entry: LogEntry, what: str) -> Iterator[None]:
    """Name the place of an entry that passed its checksum but isn't what it claims to be."""
    try:
        yield
    except (ValueError, zstandard.ZstdError, MemoryError, OverflowError, RecursionError) as error:
        cause = (str(error) or type(error).__name__).splitlines()[0][:200]
        place = place_of(partition, entry)
        raise StreamError(f"{place}: this {what} can't be decoded: {cause}") from None


def read_entries(
    consumer: Consumer, partition: TopicPartition, start: int, stop: int, keep_alive: KeepAlive
) -> Iterator[LogEntry]:
    assembler = Assembler()
    consumer.seek(partition, start)
    # Transaction markers take up offsets, so the end is a position and never a record.
    while consumer.position(partition) < stop:
        try:
            fetched = consumer.poll(POLL_SECONDS, CHUNKS_A_POLL)
        except OutOfRangeError:
            raise RetriableError(
                f"topic {partition[0]!r} was trimmed as it was being read"
            ) from None
        for records in fetched.values():
            yield from assembler.entries(records)
        keep_alive()
