"""Drives a streamnb model from recorded logs and from Kafka."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# The function `replay` shares its name with a folder. Python binds a folder to its name when it
# is first imported, so that is done and undone here, and `__getattr__` then finds the function.
import_module(".replay", __name__)
del globals()["replay"]

if TYPE_CHECKING:
    from .errors import StreamError, UsageError
    from .formats.log_format import LogFormat
    from .kafka.connection import Connection
    from .options import Options
    from .replay.golden import verify
    from .replay.replay import replay
    from .worker.deployment import Deployment
    from .worker.worker import Worker

__all__ = [
    "Connection",
    "Deployment",
    "LogFormat",
    "Options",
    "StreamError",
    "UsageError",
    "Worker",
    "replay",
    "verify",
]

_HOMES = {
    "Connection": ".kafka.connection",
    "Deployment": ".worker.deployment",
    "LogFormat": ".formats.log_format",
    "Options": ".options",
    "StreamError": ".errors",
    "UsageError": ".errors",
    "Worker": ".worker.worker",
    "replay": ".replay.replay",
    "verify": ".replay.golden",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `streamnb --help` doesn't wait for Numba."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
