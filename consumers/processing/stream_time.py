"""Stream time, which closes windows. It follows the records' timestamps, but no stray one."""

import logging
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamnb.records import Array

from ..records import Records

log = logging.getLogger("streamnb")
NO_TIME = -(2**60)
"""Stands for a missing timestamp, and is earlier than any."""
LOOK_AHEAD = 100
"""How many of the records after it in its partition judge whether a timestamp is a stray."""
WITNESSES, RECENT = 8, 32
"""Stream time is the latest time that WITNESSES of RECENT records in a row have reached."""
Source = tuple[str, int]
"""A partition of the events topic or the labels topic."""
# As milliseconds these are in the first months of 1970, or thousands of years away.
_SECONDS_FROM, _SECONDS_TO, _FINER_FROM = 10**9, 10**10, 10**14


def as_times(timestamps: Sequence[int | None]) -> Array:
    if None in timestamps:
        timestamps = [NO_TIME if time is None else time for time in timestamps]
    times: Array = np.clip(np.array(timestamps, float), NO_TIME, 2**62)
    return times.astype(np.int64)


class Units:
    """Reads Kafka timestamps as milliseconds, even if their producer used another unit."""

    def __init__(self) -> None:
        self._warned: set[tuple[str, str]] = set()
        self._counts_from_zero = False

    def times_of(self, records: Records) -> Array:
        """`records` are of one partition."""
        times = as_times(records.timestamps)
        known = times[times > 0]
        # Made-up times that start near zero pass through the range of seconds, and mean it.
        if len(known) >= WITNESSES and np.median(known) < _SECONDS_FROM:
            self._counts_from_zero = True
        if not self._counts_from_zero:
            in_seconds = (times >= _SECONDS_FROM) & (times < _SECONDS_TO)
            self._warn(records, in_seconds, "seconds")
            times[in_seconds] *= 1000
        for unit, least in (("nanoseconds", 1000 * _FINER_FROM), ("microseconds", _FINER_FROM)):
            is_finer = times >= least
            self._warn(records, is_finer, unit)
            times[is_finer] //= 1000 * least // _FINER_FROM
        return times

    def _warn(self, records: Records, is_wrong: Array, unit: str) -> None:
        if is_wrong.any() and (records.topics[0], unit) not in self._warned:
            self._warned.add((records.topics[0], unit))
            record = records.at(int(is_wrong.argmax()))
            log.warning(
                "%s: timestamp %d is in %s, where Kafka expects milliseconds; "
                "such timestamps are converted, but their producer needs mending",
                record.place(),
                record.timestamp,
                unit,
            )


class Times(NamedTuple):
    """Two times for each of some records. They differ only where its timestamp is a stray."""

    evidence: Array
    """The time by which it is merged. A stray has none, so it holds nothing up."""
    opens: Array
    """When its window opens. A stray has the next record's time, which is never too soon."""


def judged(times: Array) -> Times:
    """One partition's times. A stray is later than most of those that come after it."""
    if not (times[1:] < times[:-1]).any():
        return Times(times, times)
    padded = np.append(times[1:], np.full(LOOK_AHEAD, NO_TIME))
    after = sliding_window_view(padded, LOOK_AHEAD)
    timed = np.cumsum(np.append(0, padded > NO_TIME))
    not_earlier = np.count_nonzero(after >= times[:, None], axis=1)
    earlier = timed[LOOK_AHEAD:] - timed[:-LOOK_AHEAD] - not_earlier
    is_stray = (earlier > not_earlier) & (times > NO_TIME)
    # With few witnesses they may be the strays, and a window must not open too soon.
    places = np.where(is_stray & (earlier >= WITNESSES), len(times) - 1, np.arange(len(times)))
    next_sound = np.minimum.accumulate(places[::-1])[::-1]
    return Times(np.where(is_stray, NO_TIME, times), times[next_sound])


class StreamTime(msgspec.Struct, array_like=True):
    now: int = NO_TIME
    reached: int = NO_TIME
    """What `now` would be if no source partition were behind the others."""
    recent: list[int] = []
    sources: dict[Source, tuple[int, int]] = {}
    """The offset and the time up to which each source partition's records have arrived."""

    def follow(self, times: Array) -> Array:
        """Take in records that are merged from every source. Returns the stream time at each."""
        if self.reached > self.now:
            self.recent = []  # they may be from a source that ran ahead
        moments = np.maximum.accumulate(np.maximum(self._witnessed(times), self.now))
        if len(moments):
            self.now = int(moments[-1])
        return moments

    def note(self, positions: Mapping[Source, int], time: int, times: Sequence[int] = ()) -> None:
        """Some sources have got to `positions` and `time`, lately by records with `times`."""
        self.sources.update((source, (offset, time)) for source, offset in positions.items())
        self.reached = max(self.reached, time)
        self._witnessed(np.array(times, np.int64))

    def catch_up(self, ends: Mapping[Source, int]) -> None:
        """Move as far as every source allows that has records still to arrive."""
        marks = ((end, *self.sources.get(source, (0, NO_TIME))) for source, end in ends.items())
        holds = (time for end, offset, time in marks if offset < end)
        self.now = max(self.now, min([self.reached, *holds]))

    def _witnessed(self, times: Array) -> Array:
        is_timed = times > NO_TIME
        witnessed = np.full(len(times), NO_TIME)
        if is_timed.any():
            witnessed[is_timed] = self._slide(times[is_timed])
        return witnessed

    def _slide(self, times: Array) -> Array:
        padding = [NO_TIME] * (RECENT - len(self.recent))
        known = np.append(np.array(padding + self.recent, np.int64), times)[1:]
        self.recent = known[-RECENT:].tolist()
        if (known[1:] >= known[:-1]).all():
            witnessed = known[RECENT - WITNESSES :][: len(times)]
        else:
            witnessed = np.sort(sliding_window_view(known, RECENT))[:, -WITNESSES]
        self.reached = max(self.reached, int(witnessed.max()))
        return witnessed
