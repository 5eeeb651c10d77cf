"""Producers, with and without transactions."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import confluent_kafka as ck
from confluent_kafka import KafkaException

from ..deadlines import close_or_abandon, within
from ..interface import OFFSET_METADATA, Assignment, RetriableError, TopicPartition
from .failures import failure, translated

_SPARE_SECONDS = 2.0


class Producer:
    def __init__(
        self, make: Callable[[dict[str, Any]], Any], transaction_timeout: float | None
    ) -> None:
        errors: list[Any] = []
        # A transaction's commit reports its failed writes by itself.
        reports = (
            {} if transaction_timeout else {"on_delivery": lambda error, _: errors.append(error)}
        )
        self._errors, self._producer = errors, make(reports)
        self._is_transactional = self._is_connected = bool(transaction_timeout)
        self._timeout = (transaction_timeout or 25) + _SPARE_SECONDS
        if self._is_transactional:
            self._ask("starting transactions", self._producer.init_transactions, self._timeout)

    def _ask(self, doing: str, call: Callable[..., Any], *arguments: Any) -> None:
        """`send_offsets_to_transaction` ignores its timeout once the coordinator has gone."""
        with translated(doing):
            within(self._timeout + _SPARE_SECONDS, doing, lambda: call(*arguments))

    def begin(self) -> None:
        self._ask("beginning a transaction", self._producer.begin_transaction)

    def send(self, messages: Sequence[Any]) -> None:
        produce = self._producer.produce
        with translated("writing"):
            if messages and not self._is_connected:
                # With no connection at its first message, it sleeps for half a second. The first
                # answer may come over the bootstrap connection, which doesn't count.
                for _ in range(2):
                    self._producer.list_topics(messages[0][0], self._timeout)
                self._is_connected = True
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

    def send_offsets(self, offsets: Mapping[TopicPartition, int], assignment: Assignment) -> None:
        positions = [
            ck.TopicPartition(*partition, offset, OFFSET_METADATA)
            for partition, offset in offsets.items()
        ]
        self._flush()
        send = self._producer.send_offsets_to_transaction
        self._ask("sending offsets", send, positions, assignment.generation, self._timeout)

    def commit(self) -> None:
        self._flush()
        if self._is_transactional:
            self._ask("committing", self._producer.commit_transaction, self._timeout)

    def _flush(self) -> None:
        with translated("writing"):
            if self._producer.flush(self._timeout):
                raise RetriableError(f"writing: no answer in {self._timeout:g} s")
        if self._errors:
            raise failure("writing", self._errors[0])

    def close(self) -> None:
        close_or_abandon(self._close)

    def _close(self) -> None:
        with suppress(KafkaException):
            self._producer.purge(blocking=False)
            if self._is_transactional:  # so that consumers needn't wait for its timeout
                self._producer.abort_transaction(1)
        del self._producer
