"""The client's errors, sorted into those that a retry may mend and those it won't."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from confluent_kafka import KafkaException

from ...errors import StreamError
from ..interface import RetriableError

_FATAL = re.compile(
    "AUTH|SSL|INVALID_TIMESTAMP|INVALID_RECORD|TIMEOUT|POLICY|UNSUPPORTED|TOO_LARGE|TOPIC_EXCEPTION"
    "|INVALID_REPLICATION_FACTOR|INCONSISTENT_GROUP_PROTOCOL|_INVALID_ARG"
)


def failure(doing: str, error: Any) -> StreamError:
    kind = StreamError if _FATAL.search(error.name()) else RetriableError
    return kind(f"{doing}: {error.str().splitlines()[0][:300]}")


@contextmanager
def translated(doing: str) -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        raise failure(doing, error.args[0]) from None
