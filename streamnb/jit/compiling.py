"""How Python functions become cached machine code.

Kernels never allocate: they ask Python for room. That lets them run without Numba's reference
counting, which would otherwise cost more than the maths.
"""

import logging
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Generic, ParamSpec, TypeVar

import numba
from numba.core import event
from numba.core.caching import InTreeCacheLocator
from numba.extending import register_jitable

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {
    "fastmath": False,
    "_nrt": False,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


def inlined(function: F) -> F:
    """Let kernels call `function`."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


class Kernel(Generic[P, R]):
    """A function that Python calls through `call`, always with the same argument types."""

    def __init__(
        self, function: Callable[P, R], variant: str = "", any_order: bool = False
    ) -> None:
        """`any_order` lets a sum be taken in any order, and so vectorised."""
        self._options: dict[str, Any] = _OPTIONS | {"fastmath": {"reassoc"} if any_order else False}
        self._function = function
        self._variant = variant
        self.call: Callable[P, R] = self._compile_and_call

    def _compile_and_call(self, *args: P.args, **kwargs: P.kwargs) -> R:
        # Numba's cache watches only the kernel's own file, so the name stands for all the others.
        name = f"{self._function.__name__}_{self._variant}_{_source_checksum():x}"
        self._function.__qualname__ = name
        dispatcher = numba.njit(**self._options)(self._function)
        with suppress(RuntimeError):  # no folder is writable: compile on each run
            dispatcher.enable_caching()
        with event.install_listener("numba:compile", _Announcer()):
            # The entry point skips type dispatch, which takes ten times as long as the call.
            entry_point = dispatcher.compile(tuple(map(numba.typeof, args)))
        self.call = entry_point
        result: R = entry_point(*args)
        return result


class ReadOnlyCache(InTreeCacheLocator):
    """For NUMBA_CACHE_LOCATOR_CLASSES in an image: Numba reads only caches that it could write."""

    def ensure_cache_path(self) -> None:
        pass


class _Announcer(event.Listener):
    def on_start(self, event: object) -> None:
        _announce_once()

    def on_end(self, event: object) -> None:
        pass


@cache
def _announce_once() -> None:
    logging.getLogger("streamnb").info("compiling the kernels; later runs start at once")


@cache
def _source_checksum() -> int:
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return zlib.crc32(b"".join(source.read_bytes() for source in sources))
