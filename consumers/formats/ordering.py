"""Puts logged events and late labels in the order in which a worker would meet them."""

import logging
import pickle
import tempfile
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from itertools import repeat
from operator import is_
from typing import IO, Any

import msgspec
import numpy as np

from streamnb.records import Array, Fault, quote

from ..errors import StreamError, UsageError
from ..options import Options
from ..processing.merging import Merger, reordered
from ..processing.stream_time import LOOK_AHEAD, Units, as_times
from ..records import Columns, Malformed, Peek, Records
from ..selection import pop_field
from .recordings import payload_of

log = logging.getLogger("streamnb")
_BLOCK, _SORTED_AT_ONCE = 2048, 1 << 16


@dataclass(eq=False)
class _Run:
    """Records that keep their order: a partition's, or a sorted stretch of a plain log."""

    is_labels: bool
    blocks: deque[int] = field(default_factory=deque)
    """Where each is in the temporary file."""
    size: int = 0
    last_time: int = 0


def by_time(
    logs: Iterable[Records], options: Options, time_fields: Sequence[str], peek: Peek
) -> Iterator[Records]:
    """A merge sort through a temporary file, so that memory stays flat."""
    with _temporary_file() as file:
        sorter, topics = _Sorter(file, None if time_fields else Units()), set[str | None]()
        for logged in logs:
            topics.update(logged.topics)
            for part in _by_partition(logged):
                is_labels = part.topics[0] == options.labels_topic
                if time_fields:
                    name = time_fields[-1 if is_labels else 0]
                    sorter.add(_timed(part, name, options, peek), is_labels)
                else:
                    sorter.add(_stamped(part, peek), is_labels)
        _check_topic(str(options.labels_topic), sorted(filter(None, topics)))
        yield from sorter.merged()


class _Sorter:
    def __init__(self, file: IO[bytes], units: Units | None) -> None:
        self._file, self._units = file, units
        self._pending: dict[tuple[bool, Any, Any], list[Records]] = defaultdict(list)
        self._latest: dict[tuple[bool, Any, Any], _Run] = {}
        self._runs: list[_Run] = []

    def add(self, records: Records, is_labels: bool) -> None:
        source = is_labels, records.topics[0], records.partitions[0]
        self._pending[source].append(records)
        enough = _SORTED_AT_ONCE if records.partitions[0] is None else _BLOCK
        if sum(part.size for part in self._pending[source]) >= enough:
            self._write(source)

    def merged(self) -> Iterator[Records]:
        for source in list(self._pending):
            self._write(source)
        runs = sorted(self._runs, key=lambda run: run.is_labels)  # on a tie, events come first
        merger = Merger(runs)
        while any(run.size or merger.buffers[run].size for run in runs):
            for run in runs:
                while run.size and merger.buffers[run].size < _BLOCK // 2 + LOOK_AHEAD:
                    self._file.seek(run.blocks.popleft())
                    columns, times = pickle.load(self._file)
                    whole = (one if len(one) > 1 else one * len(times) for one in columns)
                    merger.add(run, Records._make(whole), times)
                    run.size -= len(times)
            yield merger.take(2 * _BLOCK, {run: run.size for run in runs})

    def _write(self, source: tuple[bool, Any, Any]) -> None:
        records, run = Records.joined(self._pending.pop(source)), self._latest.get(source)
        times = self._units.times_of(records) if self._units else as_times(records.timestamps)
        if source[2] is None:  # a plain log may be in any order
            order = np.argsort(times, kind="stable")
            records, times = reordered(records, order), times[order]
            run = run if run and run.last_time <= times[0] else None
        if run is None:
            run = self._latest[source] = _Run(is_labels=source[0])
            self._runs.append(run)
        run.size, run.last_time = run.size + records.size, times[-1]
        for start in range(0, records.size, _BLOCK):
            run.blocks.append(self._file.tell())
            columns = list(map(_shortened, records.between(start, start + _BLOCK)))
            with _sorting():
                pickle.dump((columns, times[start : start + _BLOCK]), self._file)
                self._file.flush()


def _shortened(column: Sequence[Any]) -> list[Any]:
    """Most columns repeat one topic, file or None, which is then stored once."""
    items = list(column)
    is_repeat = items[0] is items[-1] and all(map(is_, items, repeat(items[0])))
    return items[:1] if is_repeat else items


@contextmanager
def _temporary_file() -> Iterator[IO[bytes]]:
    with _sorting():
        file = tempfile.TemporaryFile()  # noqa: SIM115
    try:
        yield file
    finally:
        with suppress(OSError):  # a full disk has been reported already
            file.close()


@contextmanager
def _sorting() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = error.strerror or error
        raise StreamError(f"can't sort the logs: {cause}; is there room in TMPDIR?") from None


def _by_partition(records: Records) -> Iterable[Records]:
    if len(set(records.topics)) == len(set(records.partitions)) == 1:
        return [records]
    indices = defaultdict(list)
    for index, source in enumerate(zip(records.topics, records.partitions, strict=True)):
        indices[source].append(index)
    return map(records.taken, indices.values())


def _check_topic(labels_topic: str, topics: list[str]) -> None:
    if labels_topic in topics:
        return
    if len(topics) > 1:
        found = ", ".join(map(quote, topics[:10]))
        raise UsageError(f"--labels-topic {labels_topic!r}: the logs' topics are {found}")
    log.warning("the logs hold no late label")


def _stamped(records: Records, peek: Peek) -> Records:
    """Without --time, check that each event has a Kafka timestamp."""
    for index, time in enumerate(records.timestamps):
        if time is None and peek(records.values[index]) is not None:
            advice = "late labels need times: name their field with --time"
            raise StreamError(f"{records.at(index).place()}: {advice}")
    return records


def _timed(records: Records, name: str, options: Options, peek: Peek) -> Records:
    """Take timestamps from a field. An undecodable record gets none, and is rejected later."""
    values = list(records.values)
    if options.decoder is None and options.event is None:
        with suppress(TypeError, ValueError, OverflowError, RecursionError, KeyError):
            column = _column(records.values, name)
            return records._replace(timestamps=_all_milliseconds(column), values=values)
    times: list[int | None] = [None] * records.size
    for index, event in enumerate(map(peek, values)):
        if event is None:
            continue
        time = pop_field(event, name)
        try:
            times[index] = milliseconds(time)
        except (TypeError, ValueError, OverflowError):
            reason = f"field {quote(name)}: expected an ISO 8601 or Unix time, got {quote(time)}"
            if time is None and records.topics[index] == options.labels_topic:
                reason += "; a second --time names the labels' own field"
            raw = payload_of(records.at(index)) or b""
            values[index] = Malformed(raw, Fault("bad_time", reason))
    return records._replace(timestamps=times, values=values)


def _column(values: Sequence[Any], name: str) -> Sequence[Any]:
    """One field of each event, without decoding the rest. Raises unless every event has it."""
    if isinstance(values, Columns):
        return values.by_name[name]
    return [event.time for event in map(_decoder_of(name), values)]


@lru_cache(2)
def _decoder_of(name: str) -> Any:
    kind = msgspec.defstruct("Timed", ["time"], rename={"time": name}, gc=False)
    return msgspec.json.Decoder(kind).decode


def _all_milliseconds(times: Sequence[Any]) -> list[int]:
    if set(map(type, times)) <= {int, float}:
        seconds: Array = np.array(times, float)
        if (abs(seconds) <= 1e11).all():
            return list(np.rint(seconds * 1000).astype(np.int64).tolist())
    return list(map(milliseconds, times))


def milliseconds(time: Any) -> int:
    """ISO 8601, in UTC unless it says otherwise, or a Unix time in seconds or finer units."""
    if isinstance(time, str) and not time.replace(".", "", 1).isdigit():
        moment = datetime.fromisoformat(time)
        return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)
    seconds = float(time)
    while 1e11 < seconds < 1e21:
        seconds /= 1000
    return round(seconds * 1000)
