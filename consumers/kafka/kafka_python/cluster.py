"""Makes the clients, and answers questions about topics and groups."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from itertools import starmap
from typing import Any

import kafka
from kafka import errors
from kafka.admin import ConfigResource, ConfigResourceType
from kafka.protocol.consumer import IsolationLevel, OffsetSpec

from ...errors import StreamError, UsageError
from ..deadlines import close_or_abandon
from ..interface import Edge, RetriableError, Topic, TopicPartition
from ..properties import Properties
from . import internals
from .consumer import Consumer, GroupConsumer
from .failures import WAIT_MS, answer, translated
from .producer import Producer

_COMMON = {
    "client_id": "streamnb",
    "bootstrap_timeout_ms": WAIT_MS,
    "request_timeout_ms": 15_000,
    "reconnect_backoff_max_ms": 1000,
    "retry_backoff_ms": 20,
    "metadata_max_age_ms": 5000,
}
_CONSUMER = {
    "isolation_level": "read_committed",
    "enable_auto_commit": False,
    "auto_offset_reset": "none",
    "metrics_enabled": False,
    "max_partition_fetch_bytes": 2 << 20,
    "session_timeout_ms": 6000,
    "heartbeat_interval_ms": 500,
}
_PRODUCER = {
    "metrics_enabled": False,
    "batch_size": 1 << 18,
    "linger_ms": 1000,  # a commit sends at once
    "max_request_size": 16 << 20,
    "max_block_ms": 15_000,
    "retry_backoff_ms": 5,
}


class KafkaPythonCluster:
    def __init__(self, brokers: str, properties: Properties) -> None:
        self._brokers = brokers
        self._settings = _COMMON | {"bootstrap_servers": brokers.split(",")}
        self._settings |= properties.for_kafka_python()
        self._admin = self._client(kafka.KafkaAdminClient, {})

    def _client(self, kind: Any, own: Mapping[str, Any]) -> Any:
        settings = {**own, **self._settings}
        known = {name: value for name, value in settings.items() if name in kind.DEFAULT_CONFIG}
        doing = f"can't reach a broker at {self._brokers}"
        try:
            with internals.first_connection_failure() as failure, translated(doing):
                client = kind(**known)
        except ValueError as error:
            raise UsageError(f"a client setting is wrong: {error}") from None
        except RetriableError:
            cause = failure.cause or "no answer"
            if "socket disconnected" in cause:  # a broker that refuses a login hangs up at once
                cause = (
                    "it hung up: authentication failed, or security.protocol is not the listener's"
                )
            raise RetriableError(f"{doing}: {cause}") from None
        internals.forbid_topic_creation(client)
        return client

    def _ask(self, doing: str, call: Callable[[], Any]) -> Any:
        return answer(WAIT_MS / 1000, doing, call)

    def topics(self, names: Collection[str]) -> dict[str, Topic]:
        found = {}
        for topic in self._ask(
            "looking up topics", lambda: self._admin.describe_topics(list(names))
        ):
            if not topic["error_code"]:
                found[topic["name"]] = Topic(str(topic["topic_id"]), len(topic["partitions"]))
            elif (
                error := errors.for_code(topic["error_code"])
            ) is not errors.UnknownTopicOrPartitionError:
                with translated(f"topic {topic['name']!r}"):
                    raise error()
        return found

    def create_topic(self, name: str, partitions: int, config: Mapping[str, str]) -> None:
        with translated(f"creating topic {name!r}"):
            with suppress(errors.TopicAlreadyExistsError):
                self._admin.create_topics({name: {"num_partitions": partitions, "configs": config}})
            self._admin.wait_for_topics([name])

    def topic_config(self, name: str) -> dict[str, str]:
        resource = ConfigResource(ConfigResourceType.TOPIC, name)
        doing = f"reading the settings of topic {name!r}"
        configs = self._ask(
            doing, lambda: self._admin.describe_configs([resource], config_filter="all")
        )
        if not configs["topic"][name]:  # the client hides the error, and gives no settings
            raise StreamError(f"{doing}: not authorized")
        return {key: config["value"] for key, config in configs["topic"][name].items()}

    def offsets(
        self, partitions: Collection[TopicPartition], at: Edge | int
    ) -> dict[TopicPartition, int]:
        spec = (
            at
            if isinstance(at, int)
            else OffsetSpec.EARLIEST
            if at == "start"
            else OffsetSpec.LATEST
        )
        level = IsolationLevel.READ_COMMITTED if at == "stable" else IsolationLevel.READ_UNCOMMITTED
        specs = dict.fromkeys(starmap(kafka.TopicPartition, partitions), spec)
        found: Any = specs and self._ask(
            "looking up offsets", lambda: self._admin.list_partition_offsets(specs, level, WAIT_MS)
        )
        return {tuple(partition): one.offset for partition, one in found.items() if one.offset >= 0}

    def delete_before(self, partition: TopicPartition, offset: int) -> None:
        offsets = {kafka.TopicPartition(*partition): offset}
        self._ask(f"trimming topic {partition[0]!r}", lambda: self._admin.delete_records(offsets))

    def group_offsets(
        self, group: str, partitions: Collection[TopicPartition]
    ) -> dict[TopicPartition, tuple[int, str]]:
        wanted = {group: list(starmap(kafka.TopicPartition, partitions))}
        with translated(f"reading the offsets of group {group!r}"):
            found = self._admin.list_group_offsets(wanted)[group]
        return {
            tuple(partition): (one.offset, one.metadata)
            for partition, one in found.items()
            if one.offset >= 0
        }

    def has_members(self, group: str) -> bool:
        groups = self._ask(
            f"looking up group {group!r}", lambda: self._admin.describe_groups([group])
        )
        return bool(groups[group]["members"])

    def consumer(self, partitions: Collection[TopicPartition]) -> "Consumer":
        consumer = self._client(kafka.KafkaConsumer, _CONSUMER)
        consumer.assign(list(starmap(kafka.TopicPartition, partitions)))
        return Consumer(consumer)

    def group_consumer(self, group: str, topics: Sequence[str]) -> "GroupConsumer":
        return GroupConsumer(
            self._client(kafka.KafkaConsumer, _CONSUMER | {"group_id": group}), topics
        )

    def producer(self, transactional_id: str | None = None, timeout: float = 10) -> "Producer":
        settings = {
            "transactional_id": transactional_id,
            "transaction_timeout_ms": int(timeout * 1000),
        }
        return Producer(self._client(kafka.KafkaProducer, _PRODUCER | settings), timeout)

    def close(self) -> None:
        close_or_abandon(self._admin.close)
