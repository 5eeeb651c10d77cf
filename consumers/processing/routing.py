"""Brings an event and its label to one partition, whatever their keys and producers."""

import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import msgspec

from .entries import Entry
from .stream_time import NO_TIME, Source


def partition_of(name: str, partitions: int) -> int:
    """Part of the stored format: it says which changelog holds an id."""
    return zlib.crc32(name.encode()) % partitions


def by_partition(entries: Iterable[Entry], partitions: int) -> list[list[Entry]]:
    routed: list[list[Entry]] = [[] for _ in range(partitions)]
    for entry in entries:
        routed[partition_of(entry.id, partitions)].append(entry)
    return routed


class RepartitionBlock(msgspec.Struct, array_like=True):
    """What one batch sends to one partition of the ids.

    Its sender's progress travels behind the entries, so no window closes on a label in transit.
    """

    entries: list[Entry]
    positions: dict[Source, int] = {}
    time: int = NO_TIME
    recent: list[int] = []
    """The times of the batch's last few records."""


@dataclass
class Exchange:
    """One batch's dealings with the rest of its group."""

    received: list[tuple[int, RepartitionBlock]]
    positions: dict[Source, int]
    """How far this worker has read its sources, with this batch."""
    ends: Callable[[], Mapping[Source, int]]
    """Asks where all of the group's sources end now."""
    is_alone: bool
    """Whether this worker has every partition, and so can join records as it reads them."""
    closes_windows: bool
    to_send: RepartitionBlock = field(default_factory=lambda: RepartitionBlock([]))
    """The step fills it, for all partitions together."""
