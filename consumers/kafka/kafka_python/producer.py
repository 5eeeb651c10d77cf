"""Producers, with and without transactions."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import kafka
from kafka import errors
from kafka.structs import OffsetAndMetadata

from ...errors import StreamError
from ..deadlines import close_or_abandon
from ..interface import OFFSET_METADATA, Assignment, RetriableError, TopicPartition
from . import internals
from .failures import answer, translated


class Producer:
    def __init__(self, producer: Any, timeout: float) -> None:
        self._producer, self._timeout = producer, timeout + 5
        self._is_transactional = producer.config["transactional_id"] is not None
        self._unacknowledged: list[Any] = []
        if self._is_transactional:
            try:
                answer(self._timeout, "starting transactions", producer.init_transactions)
            except StreamError:
                self.close()
                raise

    def begin(self) -> None:
        with translated("beginning a transaction"):
            self._producer.begin_transaction()

    def send(self, messages: Sequence[Any]) -> None:
        send, append = self._producer.send, internals.accumulator_append(self._producer)
        sent = self._unacknowledged
        opened: dict[TopicPartition, Any] = {}
        with translated("writing"):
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
                except ValueError as error:  # raised for a topic or partition that has gone
                    raise RetriableError(f"writing: {error}") from None
                if number is not None and not sent[-1].failed():
                    opened[topic, number] = kafka.TopicPartition(topic, number)

    def send_offsets(self, offsets: Mapping[TopicPartition, int], assignment: Assignment) -> None:
        named = {
            kafka.TopicPartition(*p): OffsetAndMetadata(offset, OFFSET_METADATA, -1)
            for p, offset in offsets.items()
        }
        send = self._producer.send_offsets_to_transaction
        answer(self._timeout, "sending offsets", lambda: send(named, assignment.generation))

    def commit(self) -> None:
        def finish() -> None:
            self._producer.flush()
            for future in sent:
                if future.exception is not None:
                    raise future.exception
            if self._is_transactional:
                self._producer.commit_transaction()

        sent, self._unacknowledged = self._unacknowledged, []
        answer(self._timeout if self._is_transactional else 30, "committing", finish)

    def close(self) -> None:
        def finish() -> None:
            if self._is_transactional:
                with suppress(StreamError):  # so that consumers needn't wait for its timeout
                    answer(1, "aborting", self._producer.abort_transaction)
            try:
                self._producer.close(timeout=0.5)
            except errors.KafkaTimeoutError:
                internals.stop_sender(self._producer)

        close_or_abandon(finish)


def _no_nulls(headers: Sequence[tuple[str, bytes | None]]) -> list[tuple[str, bytes]]:
    return [(name, value or b"") for name, value in headers]
