"""Consumers, and members of a group."""

import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import starmap
from typing import Any

import kafka
from kafka import errors

from ...records import Records
from ..deadlines import close_or_abandon
from ..interface import Assignment, RetriableError, TopicPartition
from . import internals
from .failures import WAIT_MS, translated

internals.tolerate_bad_header_names()


class Consumer:
    def __init__(self, consumer: Any) -> None:
        self._consumer = consumer

    def seek(self, partition: TopicPartition, offset: int) -> None:
        self._consumer.seek(kafka.TopicPartition(*partition), offset)

    def poll(self, timeout: float, most: int) -> dict[TopicPartition, Records]:
        with translated("reading"):
            fetched = self._consumer.poll(timeout * 1000, most)
        return {tuple(partition): _by_column(records) for partition, records in fetched.items()}

    def position(self, partition: TopicPartition) -> int:
        with translated("reading"):
            position: int | None = self._consumer.position(
                kafka.TopicPartition(*partition), WAIT_MS
            )
        if position is None:
            raise RetriableError("reading: the position is unknown")
        return position

    def pause(self, partitions: Collection[TopicPartition]) -> None:
        paused = set(starmap(kafka.TopicPartition, partitions))
        self._consumer.resume(*(self._consumer.paused() - paused))
        self._consumer.pause(*paused)

    def close(self) -> None:
        close_or_abandon(lambda: self._consumer.close(autocommit=False, timeout_ms=1000))


def _by_column(records: list[Any]) -> Records:
    topics, partitions, _, offsets, times, _, keys, values, headers, *_ = zip(*records, strict=True)
    if min(times) < 0:
        times = tuple(None if time < 0 else time for time in times)
    none = (None,) * len(records)
    return Records(topics, partitions, offsets, times, keys, values, headers, none, none)


class GroupConsumer(Consumer, kafka.ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, consumer: Any, topics: Sequence[str]) -> None:
        super().__init__(consumer)
        self.assignment: Assignment | None = None
        consumer.subscribe(topics, listener=self)
        with translated("looking up topics"):
            consumer.topics()  # or the first assignment is made without them, and made again

    # These two run on the client's I/O thread, where no call may wait for the broker.
    def on_partitions_revoked(self, revoked: Collection[Any]) -> None:
        self.assignment = None
        internals.request_rejoin(self._consumer)

    def on_partitions_assigned(self, assigned: Collection[Any]) -> None:
        self._consumer.pause(*assigned)
        for partition in assigned:
            self._consumer.seek(partition, 0)  # spares the client a lookup; the task seeks again
        # The metadata is taken now. Once the group has dropped this member it is blank, and the
        # broker accepts offsets with blank metadata from anyone.
        self.assignment = Assignment(sorted(map(tuple, assigned)), self._consumer.group_metadata())

    def poll(self, timeout: float, most: int) -> dict[TopicPartition, Records]:
        fetched = super().poll(timeout, most)
        # A join that completes between two polls is thrown away, so leave no gap between them.
        deadline = time.monotonic() + 1
        while self.assignment is None and time.monotonic() < deadline:
            super().poll(0.1, most)
        return fetched

    def has_stable_offsets(self, partitions: Collection[TopicPartition]) -> bool:
        with translated("reading the group's offsets"), suppress(errors.KafkaTimeoutError):
            for partition in partitions:
                self._consumer.committed(kafka.TopicPartition(*partition), timeout_ms=500)
            return True
        return False
