"""Puts logged events and late labels in the order in which a worker would meet them."""

import heapq
import pickle
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import islice
from typing import IO, Any

import msgspec

from streamnb.errors import quote

from ..errors import StreamError
from ..records import Malformed, Record, Records
from ..selection import pop_field

_BLOCK = 2048


def by_time(
    logs: Iterable[Records], labels_topic: str, time_field: str | None
) -> Iterator[Records]:
    """Each partition keeps its own order. They wait in a temporary file, so memory stays flat."""
    with tempfile.TemporaryFile() as spill:
        places: dict[tuple[bool, Any], list[int]] = defaultdict(list)
        for records in logs:
            parts = defaultdict(list)
            for record in records.each():
                timed = record if time_field is None else _timed(record, time_field)
                if (
                    timed.timestamp is None
                    and timed.value is not None
                    and type(timed.value) is not Malformed
                ):
                    raise StreamError(
                        f"{record.place()}: late labels need times: name their field with --time"
                    )
                parts[record.topic == labels_topic, record.partition].append(tuple(timed))
            for stream, part in parts.items():
                places[stream].append(spill.tell())
                pickle.dump(part, spill)
        # On a tie events come first.
        streams = [_spilled(spill, places[stream]) for stream in sorted(places, key=lambda s: s[0])]
        merged = heapq.merge(*streams, key=lambda record: record[3] or 0)
        while block := list(islice(merged, _BLOCK)):
            yield Records.of(block)


def _spilled(spill: IO[bytes], places: list[int]) -> Iterator[Record]:
    for place in places:
        spill.seek(place)
        yield from pickle.load(spill)


def _timed(record: Record, field: str) -> Record:
    event = record.value
    try:
        event = msgspec.json.decode(event, type=dict) if isinstance(event, bytes) else event
    except (ValueError, RecursionError):
        return record._replace(timestamp=0)  # the step rejects it, with the reason
    if not isinstance(event, dict):
        return record
    time = pop_field(dict(event), field)
    try:
        return record._replace(timestamp=milliseconds(time))
    except (TypeError, ValueError, OverflowError):
        reason = f"field {quote(field)}: expected an ISO 8601 or Unix time, got {quote(time)}"
        return record._replace(value=Malformed(msgspec.json.encode(event), reason))


def milliseconds(time: Any) -> int:
    """ISO 8601, in UTC unless it says otherwise, or a Unix time in seconds or finer units."""
    if isinstance(time, str) and not time.replace(".", "", 1).isdigit():
        moment = datetime.fromisoformat(time)
        return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)
    seconds = float(time)
    while 1e11 < seconds < 1e21:
        seconds /= 1000
    return round(seconds * 1000)
