"""Merges partitions of events and labels by time, keeping the order within each."""

from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Generic, TypeVar

import numpy as np

from streamnb.records import Array

from ..records import Records
from .stream_time import LOOK_AHEAD, Times, judged

K = TypeVar("K")


class TimedRecords(Records):
    """Records that have been merged, with the times that the join is to go by."""

    times: Times | None = None


class Merger(Generic[K]):
    def __init__(self, sources: Sequence[K]) -> None:
        """On a tie, the earlier of `sources` comes first."""
        self.buffers = {source: Records.of([]) for source in sources}
        self._times = {source: np.zeros(0, np.int64) for source in sources}

    def add(self, source: K, records: Records, times: Array) -> None:
        self.buffers[source] = Records.joined([self.buffers[source], records])
        self._times[source] = np.append(self._times[source], times)

    def drop(self, source: K, size: int) -> None:
        self.buffers[source] = self.buffers[source].between(size, None)
        self._times[source] = self._times[source][size:]

    def take(self, most: int, unread: Mapping[K, int]) -> Records:
        """The records whose turn is certain, given how many each source has yet to add."""
        times = [judged(some) for some in self._times.values()]
        turns = [np.maximum.accumulate(some.evidence) for some in times]
        sizes = self._certain(turns, [unread[source] for source in self.buffers])
        if not any(sizes):
            return Records.of([])
        due = np.concatenate([some[:size] for some, size in zip(turns, sizes, strict=True)])
        first = np.argsort(due, kind="stable")[:most]
        sizes = np.bincount(np.repeat(range(len(sizes)), sizes)[first], None, len(sizes)).tolist()
        parts = []
        for source, size in zip(list(self.buffers), sizes, strict=True):
            if size:
                parts.append(self.buffers[source].between(0, size))
                self.drop(source, size)
        order = np.argsort(np.argsort(first))
        merged = TimedRecords(*reordered(Records.joined(parts), order))
        taken = [np.stack(some)[:, :size] for some, size in zip(times, sizes, strict=True)]
        merged.times = Times(*np.concatenate(taken, axis=1)[:, order])
        return merged

    @staticmethod
    def _certain(turns: list[Array], unread: list[int]) -> list[int]:
        """How many of each source's records come before any that is yet to be added or judged."""
        sizes = [len(some) - min(n, LOOK_AHEAD) for some, n in zip(turns, unread, strict=True)]
        unfinished = [rank for rank, more in enumerate(unread) if more]
        if not unfinished:
            return sizes
        if any(sizes[rank] <= 0 for rank in unfinished):
            return [0] * len(turns)
        time, last = min((turns[rank][sizes[rank] - 1], rank) for rank in unfinished)
        return [
            int(np.searchsorted(some[:size], time, "right" if rank <= last else "left"))
            for rank, (some, size) in enumerate(zip(turns, sizes, strict=True))
        ]


def reordered(records: Records, order: Array) -> Records:
    if (order[1:] > order[:-1]).all():
        return records
    return Records._make(map(itemgetter(*order.tolist()), records))
