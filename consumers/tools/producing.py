"""Sends logs to a topic."""

import logging
import shlex
import time
from collections.abc import Iterator, Sequence
from contextlib import closing

from ..files import Path
from ..formats.reading import read_logs
from ..formats.recordings import payload_of
from ..formats.settings import Reading
from ..kafka.interface import Cluster, Message, Producer
from ..processing.decoding import EventReader
from ..processing.envelopes import reader_for
from ..processing.roles import join_key
from ..records import Malformed, Records

log = logging.getLogger("streamnb")
_DAY_MS = 86_400_000


def produce(
    cluster: Cluster,
    logs: Sequence[Path],
    topic: str,
    reading: Reading,
    partitions: int | None = None,
    rate: float | None = None,
    keep_pace: bool = False,
) -> int:
    """Returns how many records were sent. `rate` is in records a second."""
    sent, size, pacer = 0, 0, _Pacer(rate, keep_pace)
    events = reader_for(reading.options, reading.limits)
    with closing(cluster.producer()) as producer:
        for records in read_logs(logs, reading):
            if not size and (names := reading.categorical):
                flags = " ".join(f"--categorical {shlex.quote(name)}" for name in sorted(names))
                log.info("JSON has no categorical type: give the worker %s", flags)
            size = size or _ensure_topic(cluster, topic, partitions, records, reading)
            messages = list(_messages(records, events, topic, size))
            pacer.send(producer, messages, sent)
            sent += len(messages)
    if not size:
        _ensure_topic(cluster, topic, partitions, Records.of([]), reading)
    return sent


def _ensure_topic(
    cluster: Cluster, topic: str, partitions: int | None, first: Records, reading: Reading
) -> int:
    if topic not in cluster.topics([topic]):
        config = {"max.message.bytes": str(2 * reading.limits.event_bytes)}
        if any(stamp and stamp < time.time() * 1000 - _DAY_MS for stamp in first.timestamps):
            # Retention goes by these old timestamps, and would delete the records at once.
            config["retention.ms"] = "-1"
        cluster.create_topic(topic, partitions or 1, config)
    size = cluster.topics([topic])[topic].partitions
    if partitions not in (None, size):
        log.warning("topic %r exists already, with %d partitions", topic, size)
    return size


def _messages(records: Records, events: EventReader, topic: str, size: int) -> Iterator[Message]:
    """A recorded record goes as it was. Any other is keyed by its id."""
    for record, name in zip(records.each(), events.read(records.values).ids, strict=True):
        key, value = record.key, payload_of(record)
        if key is None and record.partition is None and name is not None:
            key = (join_key(name) or "").encode()
        if type(record.value) is Malformed:
            log.warning("%s: %s; a worker will reject it", record.place(), record.value.fault)
        if key is None and value is None:
            log.warning("%s: a record with no key and no value is left out", record.place())
            continue
        partition = None
        if key is None or size == 1:
            partition = (record.offset if record.partition is None else record.partition) % size
        yield Message(topic, value, key, record.headers, partition, record.timestamp)


class _Pacer:
    def __init__(self, rate: float | None, keep_pace: bool) -> None:
        self._rate, self._keep_pace = rate, keep_pace
        self._started: float | None = None
        self._first_time: int | None = None

    def send(self, producer: Producer, messages: list[Message], sent: int) -> None:
        start = 0
        self._started = self._started or time.monotonic()
        for index, message in enumerate(messages if self._rate or self._keep_pace else ()):
            due = self._started + self._seconds_in(message, sent + index)
            if due > time.monotonic() + 0.002:
                producer.send(messages[start:index])
                producer.commit()
                start = index
                time.sleep(max(due - time.monotonic(), 0))
        producer.send(messages[start:])
        producer.commit()

    def _seconds_in(self, message: Message, index: int) -> float:
        if self._rate:
            return index / self._rate
        if message.timestamp is None:
            return 0
        self._first_time = message.timestamp if self._first_time is None else self._first_time
        return (message.timestamp - self._first_time) / 1000
