"""The interface, on confluent-kafka."""

import logging
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import starmap
from typing import Any

import confluent_kafka as ck
from confluent_kafka import KafkaError, KafkaException, TopicPartition, admin

from ..errors import StreamError
from ..records import Records
from .interface import MARK, Assignment, Edge, Interrupted, OutOfRangeError, Partition, Topic
from .properties import Properties

_WAIT = 5
_COMMON = {
    "client.id": "streamnb",
    "reconnect.backoff.max.ms": 1000,
    "topic.metadata.refresh.interval.ms": 5000,
    "retry.backoff.ms": 5,
    "allow.auto.create.topics": False,
    "logger": logging.getLogger("kafka"),
}
_CONSUMER = {
    "isolation.level": "read_committed",
    "enable.auto.commit": False,
    "auto.offset.reset": "error",
    "enable.partition.eof": True,
    "partition.assignment.strategy": "range",
    "session.timeout.ms": 6000,
    "heartbeat.interval.ms": 500,
    "fetch.wait.max.ms": 200,
    "fetch.queue.backoff.ms": 10,
}
_PRODUCER = {
    "enable.idempotence": True,
    "partitioner": "murmur2_random",
    "message.max.bytes": 16 << 20,
    "batch.size": 1 << 19,
    "queue.buffering.max.messages": 0,
    "linger.ms": 50,  # a commit sends at once
    "delivery.report.only.error": True,
}
_FATAL = (
    "AUTH",
    "SSL",
    "INVALID_TIMESTAMP",
    "INVALID_RECORD",
    "TIMEOUT",
    "POLICY",
    "UNSUPPORTED",
    "TOO_LARGE",
)
_ALSO_FATAL = (
    "TOPIC_EXCEPTION",
    "INVALID_REPLICATION_FACTOR",
    "INCONSISTENT_GROUP_PROTOCOL",
    "_INVALID_ARG",
)


_HARMLESS = (KafkaError._PARTITION_EOF, KafkaError.GROUP_AUTHORIZATION_FAILED)


def _failure(doing: str, error: Any) -> StreamError:
    is_fatal = any(part in error.name() for part in (*_FATAL, *_ALSO_FATAL))
    return (StreamError if is_fatal else Interrupted)(
        f"{doing}: {error.str().splitlines()[0][:300]}"
    )


@contextmanager
def _translated(doing: str) -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        raise _failure(doing, error.args[0]) from None


class LibrdkafkaCluster:
    def __init__(self, brokers: str, properties: Properties) -> None:
        self._settings = _COMMON | {"bootstrap.servers": brokers} | properties.for_librdkafka()
        troubles: list[Any] = []
        self._admin = self._client(
            admin.AdminClient,
            {"error_cb": lambda error: troubles.append(error) if len(troubles) < 20 else None},
        )
        with suppress(KafkaException):
            self._admin.describe_cluster(request_timeout=_WAIT).result()
            return
        self._admin.poll(0)
        causes = [error for error in troubles if error.code() != KafkaError._ALL_BROKERS_DOWN]
        raise _failure(
            f"can't reach a broker at {brokers}", (causes or [KafkaError(KafkaError._TIMED_OUT)])[0]
        )

    def _client(self, kind: Any, own: Mapping[str, Any]) -> Any:
        with _translated("a client setting is wrong"):
            return kind({**own, **self._settings})

    def _answers(
        self, doing: str, futures: Mapping[Any, Any], absent: int | None = None
    ) -> dict[Any, Any]:
        answers = {}
        for question, future in futures.items():
            if (error := future.exception()) is None:
                answers[question] = future.result()
            elif error.args[0].code() != absent:
                raise _failure(f"{doing} {getattr(question, 'topic', question)!r}", error.args[0])
        return answers

    def topics(self, names: Collection[str]) -> dict[str, Topic]:
        asked = self._admin.describe_topics(ck.TopicCollection(list(names)), request_timeout=_WAIT)
        found = self._answers("topic", asked, KafkaError.UNKNOWN_TOPIC_OR_PART)
        return {
            name: Topic(_uuid(topic.topic_id), len(topic.partitions))
            for name, topic in found.items()
        }

    def create_topic(self, name: str, partitions: int, config: Mapping[str, str]) -> None:
        asked = self._admin.create_topics(
            [admin.NewTopic(name, partitions, config=dict(config))], request_timeout=3 * _WAIT
        )
        self._answers("creating topic", asked, KafkaError.TOPIC_ALREADY_EXISTS)
        deadline = time.monotonic() + _WAIT
        while name not in self.topics([name]) and time.monotonic() < deadline:
            time.sleep(0.05)

    def topic_config(self, name: str) -> dict[str, str]:
        asked = self._admin.describe_configs(
            [admin.ConfigResource("topic", name)], request_timeout=_WAIT
        )
        (entries,) = self._answers(
            "reading the settings of topic", dict(zip([name], asked.values(), strict=True))
        ).values()
        return {key: entry.value for key, entry in entries.items()}

    def offsets(self, partitions: Collection[Partition], at: Edge | int) -> dict[Partition, int]:
        spec = (
            admin.OffsetSpec.for_timestamp(at)
            if isinstance(at, int)
            else admin.OffsetSpec.earliest()
            if at == "start"
            else admin.OffsetSpec.latest()
        )
        level = (
            ck.IsolationLevel.READ_COMMITTED
            if at == "stable"
            else ck.IsolationLevel.READ_UNCOMMITTED
        )
        specs = dict.fromkeys(starmap(TopicPartition, partitions), spec)
        asked = specs and self._admin.list_offsets(
            specs, isolation_level=level, request_timeout=_WAIT
        )
        found = self._answers("looking up offsets of topic", asked)
        return {
            (p.topic, p.partition): answer.offset
            for p, answer in found.items()
            if answer.offset >= 0
        }

    def delete_before(self, partition: Partition, offset: int) -> None:
        asked = self._admin.delete_records(
            [TopicPartition(*partition, offset)], request_timeout=_WAIT
        )
        self._answers("trimming topic", asked)

    def group_offsets(
        self, group: str, partitions: Collection[Partition]
    ) -> dict[Partition, tuple[int, str]]:
        wanted = ck.ConsumerGroupTopicPartitions(group, list(starmap(TopicPartition, partitions)))
        asked = self._admin.list_consumer_group_offsets([wanted], request_timeout=_WAIT)
        found = self._answers("reading the offsets of group", asked)[group].topic_partitions
        return {(p.topic, p.partition): (p.offset, p.metadata) for p in found if p.offset >= 0}

    def has_members(self, group: str) -> bool:
        asked = self._admin.describe_consumer_groups([group], request_timeout=_WAIT)
        found = self._answers("looking up group", asked, KafkaError.GROUP_ID_NOT_FOUND)
        return any(description.members for description in found.values())

    def reader(self, partitions: Collection[Partition]) -> "_Reader":
        # It needs a group's name, but never joins that group or commits.
        return _Reader(self._client(ck.Consumer, _CONSUMER | {"group.id": "streamnb-reader"}))

    def member(self, group: str, topics: Sequence[str]) -> "_Member":
        reading, in_group = (
            self._client(ck.Consumer, _CONSUMER | {"group.id": group}) for _ in range(2)
        )
        return _Member(reading, in_group, topics)

    def writer(self, transactional_id: str | None = None, timeout: float = 10) -> "_Writer":
        own = {"transactional.id": transactional_id, "transaction.timeout.ms": int(timeout * 1000)}
        settings = _PRODUCER | (own if transactional_id else {})
        return _Writer(
            lambda more: self._client(ck.Producer, settings | more),
            timeout if transactional_id else None,
        )

    def close(self) -> None:
        del self._admin


def _uuid(topic_id: Any) -> str:
    high, low = topic_id.get_most_significant_bits(), topic_id.get_least_significant_bits()
    return str(uuid.UUID(int=(high % 2**64) << 64 | low % 2**64))


class _Reader:
    """librdkafka fetches ahead, so positions are tracked here, and pausing is unassigning."""

    def __init__(self, consumer: Any) -> None:
        self._consumer = consumer
        self._positions: dict[Partition, int] = {}
        self._paused: set[Partition] = set()
        self._fetching: set[Partition] = set()

    def seek(self, partition: Partition, offset: int) -> None:
        self._stop_fetching({partition})
        self._positions[partition] = offset

    def position(self, partition: Partition) -> int:
        return self._positions[partition]

    def pause(self, partitions: Collection[Partition]) -> None:
        self._paused = set(partitions)
        self._stop_fetching(self._paused)

    def _stop_fetching(self, partitions: set[Partition]) -> None:
        if stopping := partitions & self._fetching:
            self._fetching -= stopping
            self._consumer.incremental_unassign(list(starmap(TopicPartition, stopping)))

    def poll(self, timeout: float, most: int) -> dict[Partition, Records]:
        with _translated("reading"):
            if starting := self._positions.keys() - self._paused - self._fetching:
                self._consumer.incremental_assign(
                    [TopicPartition(*p, self._positions[p]) for p in starting]
                )
                self._fetching |= starting
            messages = self._consumer.consume(1, timeout)  # it would wait for a full batch
            messages += self._consumer.consume(most - 1, 0) if messages and most > 1 else []
        rows = defaultdict(list)
        for message in messages:
            rows[message.topic(), message.partition()].append(message)
        fetched = {partition: self._take(partition, some) for partition, some in rows.items()}
        return {partition: records for partition, records in fetched.items() if records.size}

    def _take(self, partition: Partition, messages: list[Any]) -> Records:
        last = messages[-1]
        if any(map(ck.Message.error, messages)):
            for error in filter(None, map(ck.Message.error, messages)):
                if error.code() == KafkaError._AUTO_OFFSET_RESET:
                    raise OutOfRangeError(partition, self._positions[partition])
                if error.code() not in _HARMLESS:
                    raise _failure("reading", error)
            messages = [message for message in messages if not message.error()]
        if partition not in self._fetching:
            return Records.of([])
        # The end-of-partition event is how a position passes transaction markers.
        self._positions[partition] = last.offset() + (not last.error())
        size, read = len(messages), ck.Message
        none = [None] * size
        return Records(
            [partition[0]] * size,
            [partition[1]] * size,
            list(map(read.offset, messages)),
            [time if time >= 0 else None for _, time in map(read.timestamp, messages)],
            list(map(read.key, messages)),
            list(map(read.value, messages)),
            list(map(_headers, messages)),
            none,
            none,
        )

    def close(self) -> None:
        with suppress(KafkaException):
            self._consumer.close()


def _headers(message: Any) -> Any:
    try:
        return message.headers() or ()
    except (SystemError, UnicodeDecodeError):  # a name isn't UTF-8
        return ()


class _Member(_Reader):
    """One consumer holds the group's partitions, and another reads them."""

    def __init__(self, consumer: Any, in_group: Any, topics: Sequence[str]) -> None:
        super().__init__(consumer)
        self.assignment: Assignment | None = None
        self._in_group = in_group
        in_group.subscribe(
            list(topics), on_assign=self._assigned, on_revoke=self._revoked, on_lost=self._revoked
        )

    def _revoked(self, in_group: Any, partitions: list[Any]) -> None:
        self.assignment, self._positions = None, {}
        self.pause(set(self._fetching))

    def _assigned(self, in_group: Any, partitions: list[Any]) -> None:
        in_group.assign([])
        self.assignment = Assignment(
            sorted((p.topic, p.partition) for p in partitions), in_group.consumer_group_metadata()
        )
        self.pause(self.assignment.partitions)

    def poll(self, timeout: float, most: int) -> dict[Partition, Records]:
        with _translated("keeping up with the group"):
            event = self._in_group.poll(0 if self.assignment else timeout)
        if event is not None:
            raise _failure("keeping up with the group", event.error())
        return super().poll(timeout, most) if self.assignment else {}

    def is_settled(self, partitions: Collection[Partition]) -> bool:
        try:
            if partitions:
                self._in_group.committed(list(starmap(TopicPartition, partitions)), timeout=0.5)
        except KafkaException as error:
            if error.args[0].code() in (KafkaError._TIMED_OUT, KafkaError.UNSTABLE_OFFSET_COMMIT):
                return False
            raise _failure("reading the group's offsets", error.args[0]) from None
        return True

    def close(self) -> None:
        # Leaving waits for a broker that may be away.
        leaving = threading.Thread(target=self._leave, daemon=True)
        leaving.start()
        leaving.join(3)

    def _leave(self) -> None:
        with suppress(KafkaException):
            self._in_group.close()
        super().close()


class _Writer:
    def __init__(
        self, make: Callable[[dict[str, Any]], Any], transaction_timeout: float | None
    ) -> None:
        errors: list[Any] = []
        # A transaction's commit reports its failed writes by itself.
        reports = (
            {} if transaction_timeout else {"on_delivery": lambda error, _: errors.append(error)}
        )
        self._errors, self._producer = errors, make(reports)
        self._is_transactional, self._patience = (
            bool(transaction_timeout),
            (transaction_timeout or 25) + 5,
        )
        if self._is_transactional:
            with _translated("starting transactions"):
                self._producer.init_transactions(self._patience)

    def begin(self) -> None:
        with _translated("beginning a transaction"):
            self._producer.begin_transaction()

    def send(self, messages: Sequence[Any]) -> None:
        produce = self._producer.produce
        with _translated("writing"):
            for topic, value, key, headers, partition, timestamp in messages:
                # Positional, since keywords cost as much as the call. The Nones are callbacks.
                produce(
                    topic,
                    value,
                    key,
                    -1 if partition is None else partition,
                    None,
                    None,
                    timestamp or 0,
                    (headers and list(headers)) or None,
                )

    def send_offsets(self, offsets: Mapping[Partition, int], assignment: Assignment) -> None:
        positions = [
            TopicPartition(*partition, offset, MARK) for partition, offset in offsets.items()
        ]
        with _translated("sending offsets"):
            self._flush()
            self._producer.send_offsets_to_transaction(
                positions, assignment.generation, self._patience
            )

    def commit(self) -> None:
        with _translated("committing"):
            self._flush()
            if self._is_transactional:
                self._producer.commit_transaction(self._patience)

    def _flush(self) -> None:
        if self._producer.flush(self._patience):
            raise Interrupted(f"writing: no answer in {self._patience:g} s")
        if self._errors:
            raise _failure("writing", self._errors[0])

    def close(self) -> None:
        with suppress(KafkaException):
            self._producer.purge(blocking=False)
            if self._is_transactional:  # so that readers needn't wait for its timeout
                self._producer.abort_transaction(1)
        del self._producer
