"""Every use of kafka-python that its public interface doesn't cover.

Each has a test in tests/worker/test_kafka_python.py that runs the bare client and asserts the
fault. When a newer kafka-python makes that test fail, delete the test and the workaround.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import kafka
from kafka import errors
from kafka.record.default_records import DefaultRecordBatch

_read_record = DefaultRecordBatch._read_msg


def tolerate_bad_header_names() -> None:
    """One header name that isn't UTF-8 would otherwise stop its partition for good."""
    DefaultRecordBatch._read_msg = _read_record_leniently


def _read_record_leniently(batch: Any) -> Any:
    try:
        return _read_record(batch)
    except UnicodeDecodeError:
        batch._buffer = _LenientBytes(batch._buffer)
        return _read_record(batch)


class _LenientBytes(bytearray):
    def __getitem__(self, index: Any) -> Any:
        item = super().__getitem__(index)
        return _LenientBytes(item) if isinstance(index, slice) else item

    def decode(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return super().decode(encoding, errors)


def forbid_topic_creation(client: Any) -> None:
    """The client ignores `allow_auto_create_topics`, and would bring a deleted topic back."""
    is_producer = isinstance(client, kafka.KafkaProducer)
    metadata = client._metadata if is_producer else client._manager.cluster
    metadata.config["allow_auto_create_topics"] = False


def request_rejoin(consumer: Any) -> None:
    """A rejoin for new partitions is dropped if it ends between two polls, and never retried."""
    consumer._coordinator.request_rejoin()


def accumulator_append(producer: Any) -> Callable[..., Any]:
    """The last step of `send`. The client has no call that sends many messages at once."""
    return producer._accumulator.append  # type: ignore[no-any-return]


def stop_sender(producer: Any) -> None:
    """A `close` that times out leaves the producer's thread running."""
    producer._sender.force_close()


class _FirstFailure(logging.Handler):
    cause = ""

    def emit(self, record: logging.LogRecord) -> None:
        for error in record.args or ():
            if isinstance(error, Exception) and not (
                self.cause or isinstance(error, errors.KafkaTimeoutError)
            ):
                self.cause = (str(error) or repr(error)).splitlines()[0][:300]


@contextmanager
def first_connection_failure() -> Iterator[_FirstFailure]:
    """The client only logs why it couldn't connect, and then raises a timeout."""
    logger, failure = logging.getLogger("kafka.net"), _FirstFailure()
    logger.addHandler(failure)
    try:
        yield failure
    finally:
        logger.removeHandler(failure)
