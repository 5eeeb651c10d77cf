"""The interface, on kafka-python."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from itertools import starmap
from typing import Any

import kafka
from kafka import TopicPartition, errors
from kafka.admin import ConfigResource, ConfigResourceType
from kafka.protocol.consumer import IsolationLevel, OffsetSpec
from kafka.record.default_records import DefaultRecordBatch
from kafka.structs import OffsetAndMetadata

from ..errors import StreamError, UsageError
from ..records import Records
from .interface import MARK, Assignment, Edge, Interrupted, OutOfRangeError, Partition, Topic
from .properties import Properties

_WAIT_MS = 5000
_COMMON = {
    "client_id": "streamnb",
    "bootstrap_timeout_ms": _WAIT_MS,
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
_FATAL = (
    errors.AuthorizationError,
    errors.CorruptRecordError,
    errors.SaslAuthenticationFailedError,
    errors.UnsupportedSaslMechanismError,
    errors.KafkaConfigurationError,
    errors.InvalidTopicError,
    errors.InvalidTimestampError,
    errors.InvalidRecordError,
    errors.InvalidSessionTimeoutError,
    errors.InvalidTransactionTimeoutError,
    errors.InvalidReplicationFactorError,
    errors.InconsistentGroupProtocolError,
    errors.MessageSizeTooLargeError,
    errors.PolicyViolationError,
    errors.UnsupportedCodecError,
    errors.UnsupportedVersionError,
)


@contextmanager
def _translated(doing: str) -> Iterator[None]:
    try:
        yield
    except errors.OffsetOutOfRangeError as error:
        if not (error.args and isinstance(error.args[0], dict)):
            raise Interrupted(f"{doing}: the offset is out of range") from None
        partition, offset = next(iter(error.args[0].items()))
        raise OutOfRangeError(tuple(partition), offset) from None
    except (errors.KafkaError, OSError) as error:
        cause = next((arg for arg in error.args if isinstance(arg, errors.KafkaError)), error)
        detail = str(cause).split("Request '")[0].splitlines()[0][:200].rstrip(": ")
        raise (StreamError if isinstance(cause, _FATAL) else Interrupted)(
            f"{doing}: {detail}"
        ) from None


def _within(seconds: float, doing: str, call: Callable[[], Any]) -> Any:
    """Some of kafka-python's calls have no timeout, so they run in a thread that can be left."""
    result: Future[Any] = Future()

    def attempt() -> None:
        try:
            result.set_result(call())
        except Exception as error:  # noqa: BLE001 (raised again below)
            result.set_exception(error)

    thread = threading.Thread(target=attempt, daemon=True)
    thread.start()
    thread.join(seconds)
    if not result.done():
        raise Interrupted(f"{doing}: no answer in {seconds:g} s")
    with _translated(doing):
        return result.result()


class _LenientBytes(bytearray):
    def __getitem__(self, index: Any) -> Any:
        item = super().__getitem__(index)
        return _LenientBytes(item) if isinstance(index, slice) else item

    def decode(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return super().decode(encoding, errors)


def _read_record(batch: Any, read: Callable[[Any], Any] = DefaultRecordBatch._read_msg) -> Any:
    """One header name that isn't UTF-8 would otherwise stop its partition for good."""
    try:
        return read(batch)
    except UnicodeDecodeError:
        batch._buffer = _LenientBytes(batch._buffer)
        return read(batch)


DefaultRecordBatch._read_msg = _read_record


class _FirstFailure(logging.Handler):
    """kafka-python only logs why it couldn't connect, and then raises a timeout."""

    cause = ""

    def emit(self, record: logging.LogRecord) -> None:
        for error in record.args or ():
            if isinstance(error, Exception) and not (
                self.cause or isinstance(error, errors.KafkaTimeoutError)
            ):
                self.cause = (str(error) or repr(error)).splitlines()[0][:300]


class KafkaPythonCluster:
    def __init__(self, brokers: str, properties: Properties) -> None:
        self._brokers = brokers
        self._settings = _COMMON | {"bootstrap_servers": brokers.split(",")}
        self._settings |= properties.for_kafka_python()
        self._admin = self._client(kafka.KafkaAdminClient, {})

    def _client(self, kind: Any, own: Mapping[str, Any]) -> Any:
        settings = {**own, **self._settings}
        known = {name: value for name, value in settings.items() if name in kind.DEFAULT_CONFIG}
        doing, failure = f"can't reach a broker at {self._brokers}", _FirstFailure()
        logging.getLogger("kafka.net").addHandler(failure)
        try:
            with _translated(doing):
                client = kind(**known)
        except ValueError as error:
            raise UsageError(f"a client setting is wrong: {error}") from None
        except Interrupted:
            cause = failure.cause or "no answer"
            if "socket disconnected" in cause:  # a broker that refuses a login hangs up at once
                cause = (
                    "it hung up: authentication failed, or security.protocol is not the listener's"
                )
            raise Interrupted(f"{doing}: {cause}") from None
        finally:
            logging.getLogger("kafka.net").removeHandler(failure)
        # It drops the setting allow_auto_create_topics, and would bring a deleted topic back.
        metadata = client._metadata if kind is kafka.KafkaProducer else client._manager.cluster
        metadata.config["allow_auto_create_topics"] = False
        return client

    def _ask(self, doing: str, call: Callable[[], Any]) -> Any:
        return _within(_WAIT_MS / 1000, doing, call)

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
                with _translated(f"topic {topic['name']!r}"):
                    raise error()
        return found

    def create_topic(self, name: str, partitions: int, config: Mapping[str, str]) -> None:
        with _translated(f"creating topic {name!r}"):
            with suppress(errors.TopicAlreadyExistsError):
                self._admin.create_topics({name: {"num_partitions": partitions, "configs": config}})
            self._admin.wait_for_topics([name])

    def topic_config(self, name: str) -> dict[str, str]:
        resource = ConfigResource(ConfigResourceType.TOPIC, name)
        doing = f"reading the settings of topic {name!r}"
        configs = self._ask(
            doing, lambda: self._admin.describe_configs([resource], config_filter="all")
        )
        if not configs["topic"][name]:  # it drops the error
            raise StreamError(f"{doing}: not authorized")
        return {key: config["value"] for key, config in configs["topic"][name].items()}

    def offsets(self, partitions: Collection[Partition], at: Edge | int) -> dict[Partition, int]:
        spec = (
            at
            if isinstance(at, int)
            else OffsetSpec.EARLIEST
            if at == "start"
            else OffsetSpec.LATEST
        )
        level = IsolationLevel.READ_COMMITTED if at == "stable" else IsolationLevel.READ_UNCOMMITTED
        specs = dict.fromkeys(starmap(TopicPartition, partitions), spec)
        found: Any = specs and self._ask(
            "looking up offsets", lambda: self._admin.list_partition_offsets(specs, level, _WAIT_MS)
        )
        return {tuple(partition): one.offset for partition, one in found.items() if one.offset >= 0}

    def delete_before(self, partition: Partition, offset: int) -> None:
        offsets = {TopicPartition(*partition): offset}
        self._ask(f"trimming topic {partition[0]!r}", lambda: self._admin.delete_records(offsets))

    def group_offsets(
        self, group: str, partitions: Collection[Partition]
    ) -> dict[Partition, tuple[int, str]]:
        wanted = {group: list(starmap(TopicPartition, partitions))}
        with _translated(f"reading the offsets of group {group!r}"):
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

    def reader(self, partitions: Collection[Partition]) -> "_Reader":
        consumer = self._client(kafka.KafkaConsumer, _CONSUMER)
        consumer.assign(list(starmap(TopicPartition, partitions)))
        return _Reader(consumer)

    def member(self, group: str, topics: Sequence[str]) -> "_Member":
        return _Member(self._client(kafka.KafkaConsumer, _CONSUMER | {"group_id": group}), topics)

    def writer(self, transactional_id: str | None = None, timeout: float = 10) -> "_Writer":
        settings = {
            "transactional_id": transactional_id,
            "transaction_timeout_ms": int(timeout * 1000),
        }
        return _Writer(self._client(kafka.KafkaProducer, _PRODUCER | settings), timeout)

    def close(self) -> None:
        with suppress(StreamError):
            _within(1, "closing", self._admin.close)


class _Reader:
    def __init__(self, consumer: Any) -> None:
        self._consumer = consumer

    def seek(self, partition: Partition, offset: int) -> None:
        self._consumer.seek(TopicPartition(*partition), offset)

    def poll(self, timeout: float, most: int) -> dict[Partition, Records]:
        with _translated("reading"):
            fetched = self._consumer.poll(timeout * 1000, most)
        return {tuple(partition): _by_column(records) for partition, records in fetched.items()}

    def position(self, partition: Partition) -> int:
        with _translated("reading"):
            position: int | None = self._consumer.position(TopicPartition(*partition), _WAIT_MS)
        if position is None:
            raise Interrupted("reading: the position is unknown")
        return position

    def pause(self, partitions: Collection[Partition]) -> None:
        paused = set(starmap(TopicPartition, partitions))
        self._consumer.resume(*(self._consumer.paused() - paused))
        self._consumer.pause(*paused)

    def close(self) -> None:
        with suppress(StreamError):
            _within(2, "closing", lambda: self._consumer.close(autocommit=False, timeout_ms=1000))


def _by_column(records: list[Any]) -> Records:
    topics, partitions, _, offsets, times, _, keys, values, headers, *_ = zip(*records, strict=True)
    if min(times) < 0:
        times = tuple(None if time < 0 else time for time in times)
    none = (None,) * len(records)
    return Records(topics, partitions, offsets, times, keys, values, headers, none, none)


class _Member(_Reader, kafka.ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, consumer: Any, topics: Sequence[str]) -> None:
        super().__init__(consumer)
        self.assignment: Assignment | None = None
        consumer.subscribe(topics, listener=self)
        with _translated("looking up topics"):
            consumer.topics()  # or the first assignment is made without them, and made again

    # These two run on the client's I/O thread, where no call may wait for the broker.
    def on_partitions_revoked(self, revoked: Collection[Any]) -> None:
        self.assignment = None
        # A rejoin for new partitions is forgotten if it ends between two polls, and never retried.
        self._consumer._coordinator.request_rejoin()

    def on_partitions_assigned(self, assigned: Collection[Any]) -> None:
        self._consumer.pause(*assigned)
        for partition in assigned:
            self._consumer.seek(partition, 0)  # any position, so that the client looks for none
        # Taken now: once a member has lost its place, its metadata is blank and fences nothing.
        self.assignment = Assignment(sorted(map(tuple, assigned)), self._consumer.group_metadata())

    def poll(self, timeout: float, most: int) -> dict[Partition, Records]:
        fetched = super().poll(timeout, most)
        # A join that completes between two polls is thrown away, so leave no gap between them.
        deadline = time.monotonic() + 1
        while self.assignment is None and time.monotonic() < deadline:
            super().poll(0.1, most)
        return fetched

    def is_settled(self, partitions: Collection[Partition]) -> bool:
        with _translated("reading the group's offsets"), suppress(errors.KafkaTimeoutError):
            for partition in partitions:
                self._consumer.committed(TopicPartition(*partition), timeout_ms=500)
            return True
        return False


class _Writer:
    def __init__(self, producer: Any, timeout: float) -> None:
        self._producer, self._patience = producer, timeout + 5
        self._is_transactional = producer.config["transactional_id"] is not None
        self._unacknowledged: list[Any] = []
        if self._is_transactional:
            try:
                _within(self._patience, "starting transactions", producer.init_transactions)
            except StreamError:
                self.close()
                raise

    def begin(self) -> None:
        with _translated("beginning a transaction"):
            self._producer.begin_transaction()

    def send(self, messages: Sequence[Any]) -> None:
        send, append = self._producer.send, self._producer._accumulator.append
        sent = self._unacknowledged
        opened: dict[Partition, Any] = {}
        with _translated("writing"):
            for topic, value, key, headers, number, timestamp in messages:
                # `send` looks up the partition and adds it to the transaction. That takes as long
                # as the rest, and is needed only once.
                if not headers and (partition := opened.get((topic, number))):
                    sent.append(append(partition, timestamp, key, value, [])[0])
                    continue
                try:
                    sent.append(
                        send(topic, value, key, _no_nulls(headers or ()), number, timestamp)
                    )
                except ValueError as error:  # its name for a topic or partition that has gone
                    raise Interrupted(f"writing: {error}") from None
                if number is not None and not sent[-1].failed():
                    opened[topic, number] = TopicPartition(topic, number)

    def send_offsets(self, offsets: Mapping[Partition, int], assignment: Assignment) -> None:
        named = {
            TopicPartition(*p): OffsetAndMetadata(offset, MARK, -1) for p, offset in offsets.items()
        }
        send = self._producer.send_offsets_to_transaction
        _within(self._patience, "sending offsets", lambda: send(named, assignment.generation))

    def commit(self) -> None:
        def finish() -> None:
            self._producer.flush()
            for future in sent:
                if future.exception is not None:
                    raise future.exception
            if self._is_transactional:
                self._producer.commit_transaction()

        sent, self._unacknowledged = self._unacknowledged, []
        _within(self._patience if self._is_transactional else 30, "committing", finish)

    def close(self) -> None:
        def finish() -> None:
            if self._is_transactional:
                with suppress(StreamError):  # so that readers needn't wait for its timeout
                    _within(1, "aborting", self._producer.abort_transaction)
            try:
                self._producer.close(timeout=0.5)
            except errors.KafkaTimeoutError:  # it gives up before it has stopped its thread
                self._producer._sender.force_close()

        with suppress(StreamError):
            _within(3, "closing", finish)


def _no_nulls(headers: Sequence[tuple[str, bytes | None]]) -> list[tuple[str, bytes]]:
    return [(name, value or b"") for name, value in headers]
