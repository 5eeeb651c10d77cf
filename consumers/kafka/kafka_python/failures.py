"""The client's errors, sorted into those that a retry may mend and those it won't."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from kafka import errors

from ...errors import StreamError
from ..deadlines import within
from ..interface import OutOfRangeError, RetriableError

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
            raise RetriableError(f"{doing}: the offset is out of range") from None
        partition, offset = next(iter(error.args[0].items()))
        raise OutOfRangeError(tuple(partition), offset) from None
    except (errors.KafkaError, OSError) as error:
        cause = next((arg for arg in error.args if isinstance(arg, errors.KafkaError)), error)
        detail = str(cause).split("Request '")[0].splitlines()[0][:200].rstrip(": ")
        raise (StreamError if isinstance(cause, _FATAL) else RetriableError)(
            f"{doing}: {detail}"
        ) from None


def answer(seconds: float, doing: str, call: Callable[[], Any]) -> Any:
    with translated(doing):
        return within(seconds, doing, call)
