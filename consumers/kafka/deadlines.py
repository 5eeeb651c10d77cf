"""Both clients have calls that take no timeout, or ignore it. These run in a thread."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from .interface import RetriableError

CLOSING_SECONDS = 3.0


def within(seconds: float, doing: str, call: Callable[[], Any]) -> Any:
    """The result of `call`. After `seconds` its thread is abandoned."""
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
        raise RetriableError(f"{doing}: no answer in {seconds:g} s")
    return result.result()


def close_or_abandon(close: Callable[[], object]) -> None:
    with suppress(Exception):  # nothing that a client says now changes what was committed
        within(CLOSING_SECONDS, "closing", close)
