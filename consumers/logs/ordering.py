"""Puts logged events and late labels in the order in which a worker would meet them."""

import heapq
import logging
import pickle
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import islice
from typing import IO, Any

import msgspec

from streamnb.errors import quote

from ..errors import StreamError, UsageError
from ..records import Malformed, Record, Records
from ..selection import pop_field

log = logging.getLogger("streamnb")
_BLOCK = 2048


def by_time(
    logs: Iterable[Records], labels_topic: str, time_field: str | None
) -> Iterator[Records]:
    """Each partition keeps its own order. They wait in a temporary file, so memory stays flat."""
    with tempfile.TemporaryFile() as spill:
        places: dict[tuple[bool, Any], list[int]] = defaultdict(list)
        topics: set[str | None] = set()
        has_partitions = True
        for records in logs:
            parts = defaultdict(list)
            for record in records.each():
                timed = record if time_field is None else _timed(record, time_field)
                if timed.value is not None and type(timed.value) is not Malformed:
                    if timed.timestamp is None:
                        advice = "late labels need times: name their field with --time"
                        raise StreamError(f"{record.place()}: {advice}")
                    has_partitions &= record.partition is not None
                parts[record.topic == labels_topic, record.partition].append(tuple(timed))
            topics.update(records.topics)
            for stream, part in parts.items():
                places[stream].append(spill.tell())
                pickle.dump(part, spill)
        _check_topic(labels_topic, sorted(filter(None, topics)))
        # On a tie events come first.
        streams = [_spilled(spill, places[stream]) for stream in sorted(places, key=lambda s: s[0])]
        merged = heapq.merge(*streams, key=lambda record: record[3] or 0)
        while (block := Records.of(islice(merged, _BLOCK))).size:
            # Joins are within a partition, so a recording drops its own to meet a plain log.
            yield block if has_partitions else block._replace(partitions=[None] * block.size)


def _check_topic(labels_topic: str, topics: list[str]) -> None:
    if labels_topic in topics:
        return
    if len(topics) > 1:
        found = ", ".join(map(quote, topics[:10]))
        raise UsageError(f"--labels-topic {labels_topic!r}: the logs' topics are {found}")
    log.warning("the logs hold no late label")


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
