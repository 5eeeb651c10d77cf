"""Writers, with and without transactions."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from confluent_kafka import KafkaException, TopicPartition

from ..interface import MARK, Assignment, Interrupted, Partition
from .closing import close_or_abandon
from .failures import failure, translated


class Writer:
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
            with translated("starting transactions"):
                self._producer.init_transactions(self._patience)

    def begin(self) -> None:
        with translated("beginning a transaction"):
            self._producer.begin_transaction()

    def send(self, messages: Sequence[Any]) -> None:
        produce = self._producer.produce
        with translated("writing"):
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
        with translated("sending offsets"):
            self._flush()
            self._producer.send_offsets_to_transaction(
                positions, assignment.generation, self._patience
            )

    def commit(self) -> None:
        with translated("committing"):
            self._flush()
            if self._is_transactional:
                self._producer.commit_transaction(self._patience)

    def _flush(self) -> None:
        if self._producer.flush(self._patience):
            raise Interrupted(f"writing: no answer in {self._patience:g} s")
        if self._errors:
            raise failure("writing", self._errors[0])

    def close(self) -> None:
        close_or_abandon(self._close)

    def _close(self) -> None:
        with suppress(KafkaException):
            self._producer.purge(blocking=False)
            if self._is_transactional:  # so that readers needn't wait for its timeout
                self._producer.abort_transaction(1)
        del self._producer
