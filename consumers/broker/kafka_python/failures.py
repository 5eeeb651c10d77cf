"""The client's errors, sorted into those that a retry may mend and those it won't."""

import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

from kafka import errors

from ...errors import StreamError
from ..interface import Interrupted, OutOfRangeError

WAIT_MS = 5000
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
def translated(doing: str) -> Iterator[None]:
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


def within(seconds: float, doing: str, call: Callable[[], Any]) -> Any:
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
    with translated(doing):
        return result.result()


class FirstFailure(logging.Handler):
    """kafka-python only logs why it couldn't connect, and then raises a timeout."""

    cause = ""

    def emit(self, record: logging.LogRecord) -> None:
        for error in record.args or ():
            if isinstance(error, Exception) and not (
                self.cause or isinstance(error, errors.KafkaTimeoutError)
            ):
                self.cause = (str(error) or repr(error)).splitlines()[0][:300]
