"""Closing a client waits for a broker that may be away, and takes no timeout."""

import threading
from collections.abc import Callable

_PATIENCE = 3.0


def close_or_abandon(close: Callable[[], None]) -> None:
    closing = threading.Thread(target=close, daemon=True)
    closing.start()
    closing.join(_PATIENCE)
