"""Puts logged events and late labels in the order in which a worker would meet them."""

import logging
import pickle
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from typing import Any

from streamnb.records import Fault, quote

from ..errors import StreamError, UsageError
from ..records import Malformed, Peek, Records
from ..selection import pop_field
from .recordings import payload_of

log = logging.getLogger("streamnb")
_BLOCK = 2048


def by_time(
    logs: Iterable[Records], labels_topic: str, time_field: str | None, peek: Peek
) -> Iterator[Records]:
    with _spill() as spill:
        clocks: dict[tuple[bool, int | None], float] = defaultdict(float)
        topics: set[str | None] = set()
        has_partitions = True
        for logged in logs:
            records = _timed(logged, time_field, peek) if time_field else _stamped(logged, peek)
            rows = []
            for record in zip(*records, strict=True):
                topic, partition, _, time = record[:4]
                stream = topic == labels_topic, partition
                if time is not None:
                    has_partitions &= partition is not None
                    # A partition's time never goes back, so its records stay in offset order.
                    # A plain log's records are sorted by their own times.
                    if partition is None or time > clocks[stream]:
                        clocks[stream] = float(time)
                # sqlite3 binds these exact types without looking for an adapter.
                rows.append((clocks[stream], int(stream[0]), bytearray(pickle.dumps(record))))
            topics.update(records.topics)
            spill.executemany("INSERT INTO records VALUES (?, ?, ?)", rows)
        _check_topic(labels_topic, sorted(filter(None, topics)))
        # On a tie events come first.
        ordered = spill.execute("SELECT record FROM records ORDER BY time, is_label, rowid")
        while found := ordered.fetchmany(_BLOCK):
            block = Records.of(pickle.loads(record) for (record,) in found)
            # A label joins only its own partition's events, and a plain log has no partitions.
            # So when there is one among the logs, no record keeps its partition.
            yield block if has_partitions else block._replace(partitions=[None] * block.size)


@contextmanager
def _spill() -> Iterator[sqlite3.Connection]:
    """SQLite sorts in temporary files, so memory stays flat."""
    try:
        with closing(sqlite3.connect("")) as spill:
            spill.execute("PRAGMA page_size = 32768")
            spill.execute("CREATE TABLE records (time REAL, is_label INTEGER, record BLOB)")
            yield spill
    except sqlite3.OperationalError as error:
        raise StreamError(f"can't sort the logs: {error}; is there room in TMPDIR?") from None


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


def _timed(records: Records, field: str, peek: Peek) -> Records:
    """Take timestamps from `field`. An undecodable record gets none, and is rejected later."""
    values = list(records.values)
    times: list[int | None] = [None] * records.size
    for index, event in enumerate(map(peek, values)):
        if event is None:
            continue
        time = pop_field(event, field)
        try:
            times[index] = milliseconds(time)
        except (TypeError, ValueError, OverflowError):
            reason = f"field {quote(field)}: expected an ISO 8601 or Unix time, got {quote(time)}"
            raw = payload_of(records.at(index)) or b""
            values[index] = Malformed(raw, Fault("bad_time", reason))
    return records._replace(timestamps=times, values=values)


def milliseconds(time: Any) -> int:
    """ISO 8601, in UTC unless it says otherwise, or a Unix time in seconds or finer units."""
    if isinstance(time, str) and not time.replace(".", "", 1).isdigit():
        moment = datetime.fromisoformat(time)
        return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)
    seconds = float(time)
    while 1e11 < seconds < 1e21:
        seconds /= 1000
    return round(seconds * 1000)
