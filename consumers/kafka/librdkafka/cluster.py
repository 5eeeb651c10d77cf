"""Makes the clients, and answers questions about topics and groups."""

import logging
import time
import uuid
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import wait
from contextlib import suppress
from itertools import starmap
from typing import Any

import confluent_kafka as ck
from confluent_kafka import KafkaError, KafkaException, admin

from ..deadlines import close_or_abandon
from ..interface import Edge, RetriableError, Topic, TopicPartition
from ..properties import Properties
from .consumer import Consumer, GroupConsumer
from .failures import failure, translated
from .producer import Producer

_WAIT, _LONGEST_WAIT = 5, 15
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


class LibrdkafkaCluster:
    def __init__(self, brokers: str, properties: Properties) -> None:
        self._settings = _COMMON | {"bootstrap.servers": brokers} | properties.for_librdkafka()
        troubles: list[Any] = []
        self._admin = self._client(
            admin.AdminClient,
            {"error_cb": lambda error: troubles.append(error) if len(troubles) < 20 else None},
        )
        with suppress(KafkaException, TimeoutError):
            self._admin.describe_cluster(request_timeout=_WAIT).result(2 * _WAIT)
            return
        self._admin.poll(0)
        causes = [error for error in troubles if error.code() != KafkaError._ALL_BROKERS_DOWN]
        raise failure(
            f"can't reach a broker at {brokers}", (causes or [KafkaError(KafkaError._TIMED_OUT)])[0]
        )

    def _client(self, kind: Any, own: Mapping[str, Any]) -> Any:
        with translated("a client setting is wrong"):
            return kind({**own, **self._settings})

    def _answers(
        self, doing: str, futures: Mapping[Any, Any], absent: int | None = None
    ) -> dict[Any, Any]:
        # The client's own timeout isn't relied on: a lost request would block the worker for ever.
        if wait(futures.values(), _LONGEST_WAIT + 1).not_done:
            raise RetriableError(f"{doing}: no answer in {_LONGEST_WAIT} s")
        answers = {}
        for question, future in futures.items():
            if (error := future.exception()) is None:
                answers[question] = future.result()
            elif error.args[0].code() != absent:
                raise failure(f"{doing} {getattr(question, 'topic', question)!r}", error.args[0])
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
            [admin.NewTopic(name, partitions, config=dict(config))], request_timeout=_LONGEST_WAIT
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

    def offsets(
        self, partitions: Collection[TopicPartition], at: Edge | int
    ) -> dict[TopicPartition, int]:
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
        specs = dict.fromkeys(starmap(ck.TopicPartition, partitions), spec)
        asked = specs and self._admin.list_offsets(
            specs, isolation_level=level, request_timeout=_WAIT
        )
        found = self._answers("looking up offsets of topic", asked)
        return {
            (p.topic, p.partition): answer.offset
            for p, answer in found.items()
            if answer.offset >= 0
        }

    def delete_before(self, partition: TopicPartition, offset: int) -> None:
        asked = self._admin.delete_records(
            [ck.TopicPartition(*partition, offset)], request_timeout=_WAIT
        )
        self._answers("trimming topic", asked)

    def group_offsets(
        self, group: str, partitions: Collection[TopicPartition]
    ) -> dict[TopicPartition, tuple[int, str]]:
        wanted = ck.ConsumerGroupTopicPartitions(
            group, list(starmap(ck.TopicPartition, partitions))
        )
        asked = self._admin.list_consumer_group_offsets([wanted], request_timeout=_WAIT)
        found = self._answers("reading the offsets of group", asked)[group].topic_partitions
        return {(p.topic, p.partition): (p.offset, p.metadata) for p in found if p.offset >= 0}

    def has_members(self, group: str) -> bool:
        asked = self._admin.describe_consumer_groups([group], request_timeout=_WAIT)
        found = self._answers("looking up group", asked, KafkaError.GROUP_ID_NOT_FOUND)
        return any(description.members for description in found.values())

    def consumer(self, partitions: Collection[TopicPartition]) -> "Consumer":
        # librdkafka needs a group's name, but never joins that group or commits.
        return Consumer(self._client(ck.Consumer, _CONSUMER | {"group.id": "streamnb-consumer"}))

    def group_consumer(self, group: str, topics: Sequence[str]) -> "GroupConsumer":
        reading, in_group = (
            self._client(ck.Consumer, _CONSUMER | {"group.id": group}) for _ in range(2)
        )
        return GroupConsumer(reading, in_group, topics)

    def producer(self, transactional_id: str | None = None, timeout: float = 10) -> "Producer":
        own = {"transactional.id": transactional_id, "transaction.timeout.ms": int(timeout * 1000)}
        settings = _PRODUCER | (own if transactional_id else {})
        return Producer(
            lambda more: self._client(ck.Producer, settings | more),
            timeout if transactional_id else None,
        )

    def close(self) -> None:
        close_or_abandon(lambda: delattr(self, "_admin"))


def _uuid(topic_id: Any) -> str:
    high, low = topic_id.get_most_significant_bits(), topic_id.get_least_significant_bits()
    return str(uuid.UUID(int=(high % 2**64) << 64 | low % 2**64))
