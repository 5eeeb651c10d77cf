"""Consumers, and members of a group."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import starmap
from operator import methodcaller
from typing import Any

import confluent_kafka as ck
from confluent_kafka import KafkaError, KafkaException

from ...records import Records
from ..deadlines import close_or_abandon
from ..interface import Assignment, OutOfRangeError, TopicPartition
from .failures import failure, translated

_HARMLESS = (KafkaError._PARTITION_EOF, KafkaError.GROUP_AUTHORIZATION_FAILED)
# For a bad name, `headers` returns with an exception set. Once Python has specialized a direct
# call it no longer checks for that, and the error would surface somewhere else.
_read_headers = methodcaller("headers")


class Consumer:
    """librdkafka fetches ahead, so positions are tracked here, and pausing is unassigning."""

    def __init__(self, consumer: Any) -> None:
        self._consumer = consumer
        self._positions: dict[TopicPartition, int] = {}
        self._paused: set[TopicPartition] = set()
        self._fetching: set[TopicPartition] = set()

    def seek(self, partition: TopicPartition, offset: int) -> None:
        self._stop_fetching({partition})
        self._positions[partition] = offset

    def position(self, partition: TopicPartition) -> int:
        return self._positions[partition]

    def pause(self, partitions: Collection[TopicPartition]) -> None:
        self._paused = set(partitions)
        self._stop_fetching(self._paused)

    def _stop_fetching(self, partitions: set[TopicPartition]) -> None:
        if stopping := partitions & self._fetching:
            self._fetching -= stopping
            self._consumer.incremental_unassign(list(starmap(ck.TopicPartition, stopping)))

    def poll(self, timeout: float, most: int) -> dict[TopicPartition, Records]:
        with translated("reading"):
            if starting := self._positions.keys() - self._paused - self._fetching:
                self._consumer.incremental_assign(
                    [ck.TopicPartition(*p, self._positions[p]) for p in starting]
                )
                self._fetching |= starting
            messages = self._consumer.consume(1, timeout)  # asking for more waits for them all
            messages += self._consumer.consume(most - 1, 0) if messages and most > 1 else []
        rows = defaultdict(list)
        for message in messages:
            rows[message.topic(), message.partition()].append(message)
        fetched = {partition: self._take(partition, some) for partition, some in rows.items()}
        return {partition: records for partition, records in fetched.items() if records.size}

    def _take(self, partition: TopicPartition, messages: list[Any]) -> Records:
        last = messages[-1]
        if any(map(ck.Message.error, messages)):
            for error in filter(None, map(ck.Message.error, messages)):
                if error.code() == KafkaError._AUTO_OFFSET_RESET:
                    raise OutOfRangeError(partition, self._positions[partition])
                if error.code() not in _HARMLESS:
                    raise failure("reading", error)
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
        close_or_abandon(self._consumer.close)


def _headers(message: Any) -> Any:
    try:
        return _read_headers(message) or ()
    except (SystemError, UnicodeDecodeError):  # a name isn't UTF-8
        return ()


class GroupConsumer(Consumer):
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

    def poll(self, timeout: float, most: int) -> dict[TopicPartition, Records]:
        with translated("keeping up with the group"):
            event = self._in_group.poll(0 if self.assignment else timeout)
        if event is not None:
            raise failure("keeping up with the group", event.error())
        return super().poll(timeout, most) if self.assignment else {}

    def has_stable_offsets(self, partitions: Collection[TopicPartition]) -> bool:
        try:
            if partitions:
                self._in_group.committed(list(starmap(ck.TopicPartition, partitions)), timeout=0.5)
        except KafkaException as error:
            if error.args[0].code() in (KafkaError._TIMED_OUT, KafkaError.UNSTABLE_OFFSET_COMMIT):
                return False
            raise failure("reading the group's offsets", error.args[0]) from None
        return True

    def close(self) -> None:
        close_or_abandon(self._in_group.close)
        super().close()
