"""The client's errors, sorted into those that a retry may mend and those it won't."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from confluent_kafka import KafkaException

from ...errors import StreamError
from ..interface import Interrupted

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


def failure(doing: str, error: Any) -> StreamError:
    is_fatal = any(part in error.name() for part in (*_FATAL, *_ALSO_FATAL))
    return (StreamError if is_fatal else Interrupted)(
        f"{doing}: {error.str().splitlines()[0][:300]}"
    )


@contextmanager
def translated(doing: str) -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        raise failure(doing, error.args[0]) from None
