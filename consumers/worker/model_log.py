"""What the model log holds: lessons, and checkpoints of the model that they add up to."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import msgspec
import zstandard

from streamnb.records import Correction, Rows, as_list


class OffsetRange(NamedTuple):
    """The input offsets that a lesson covers in one partition, from `start` up to `stop`."""

    topic: str
    partition: int
    start: int
    stop: int
    after_gap: bool = False
    """Whether the user chose to skip the records before `start`."""


class Lesson(msgspec.Struct):
    ranges: list[OffsetRange] = msgspec.field(name="spans")
    labels: list[str]
    weights: Sequence[float] | None
    rows: bytes
    """The labelled events' features, as a MessagePack list."""
    corrections: dict[int, Correction] = {}
    """By row: the earlier label that this one replaces."""

    @classmethod
    def of(cls, ranges: list[OffsetRange], rows: Rows) -> Self:
        return cls(
            ranges, rows.labels.each(), rows.weights, as_list(rows.fields), dict(rows.corrections)
        )

    def encode(self) -> bytes:
        return zstandard.compress(msgspec.msgpack.encode(self), level=1)

    @classmethod
    def decode(cls, data: bytes) -> Self:
        return msgspec.msgpack.decode(zstandard.decompress(data), type=cls)


class GroupConfig(msgspec.Struct):
    """What a group's first checkpoint fixes. Every later checkpoint repeats it."""

    options: dict[str, Any]
    topic_ids: dict[str, str]
    origin: str | None = msgspec.field(name="seed")
    """What the model began as, if not empty: a file's checksum, or another group."""
    file_format: str | None = None
    """Differs between releases that save one model as different bytes, and so checksums."""
    version: int = 1
    """The format version of the workers that the group is set up for."""


class Checkpoint(msgspec.Struct):
    """The model after every lesson before `position` in the log."""

    position: int
    config: GroupConfig = msgspec.field(name="charter")
    positions: list[tuple[str, int, int]]
    conflicts: int
    model: bytes

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(self)

    @classmethod
    def decode(cls, data: bytes) -> Self:
        return msgspec.msgpack.decode(data, type=cls)
