"""Drives a streamnb model from recorded logs and from Kafka."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .broker.connection import Connection
    from .errors import StreamError, UsageError
    from .logs.settings import LogFormat
    from .options import Options
    from .replaying.expecting import verify
    from .replaying.replay import replay
    from .working.deployment import Deployment
    from .working.worker import Worker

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
    "Connection": ".broker.connection",
    "Deployment": ".working.deployment",
    "LogFormat": ".logs.settings",
    "Options": ".options",
    "StreamError": ".errors",
    "UsageError": ".errors",
    "Worker": ".working.worker",
    "replay": ".replaying.replay",
    "verify": ".replaying.expecting",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `streamnb --help` doesn't wait for Numba."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
