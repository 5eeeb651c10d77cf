"""How Python functions become cached machine code.

Kernels never allocate: they ask Python for room. That lets them run without Numba's reference
counting, which would otherwise cost more than the maths. With NUMBA_DISABLE_JIT=1 they run as
plain Python, so that a debugger can step through them.
"""

import inspect
import logging
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, Generic, ParamSpec, TypeVar

import numba
import numpy as np
from numba.core import event
from numba.extending import register_jitable

from streamnb.jit.caching import KernelCache

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

IS_INTERPRETED = bool(numba.config.DISABLE_JIT)  # type: ignore[attr-defined]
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

    def __init__(self, function: Callable[P, R], any_order: bool = False) -> None:
        """`any_order` lets a sum be taken in any order, and so vectorised."""
        self._options: dict[str, Any] = _OPTIONS | {"fastmath": {"reassoc"} if any_order else False}
        self._function = function
        self.call: Callable[P, R] = self._compile_and_call
        if IS_INTERPRETED:  # hashes overflow on purpose, and the logarithm of 0 is no error
            self.call = np.errstate(all="ignore")(function)

    def _compile_and_call(self, *args: P.args, **kwargs: P.kwargs) -> R:
        dispatcher: Any = numba.njit(**self._options)(self._function)
        # With no writable folder, or no source file to watch, it compiles on each run.
        with suppress(RuntimeError, OSError):
            checksum = _checksum(_enclosed(self._function))
            self._function.__qualname__ = f"{self._function.__name__}_{checksum:x}"
            dispatcher._cache = KernelCache(self._function)  # type: ignore[no-untyped-call]
        with event.install_listener("numba:compile", _Announcer()):
            # The entry point skips type dispatch, which takes ten times as long as the call.
            entry_point = dispatcher.compile(tuple(map(numba.typeof, args)))
        self.call = entry_point
        result: R = entry_point(*args)
        return result


def _enclosed(function: Callable[..., Any]) -> list[Any]:
    """A function, and all the functions and constants that it closes over."""
    found: list[Any] = [function]
    for inner in inspect.getclosurevars(function).nonlocals.values():
        found += _enclosed(inner) if isinstance(inner, FunctionType) else [inner]
    return found


def _checksum(parts: Sequence[Any]) -> int:
    """Changes with the package's source, and with that of any hook from outside it."""
    checksum = _package_checksum()
    for part in parts:
        if isinstance(part, FunctionType):
            code = part.__code__
            checksum = zlib.crc32(Path(code.co_filename).read_bytes(), checksum)
            part = code.co_name, code.co_firstlineno
        checksum = zlib.crc32(repr(part).encode(), checksum)
    return checksum


@cache
def _package_checksum() -> int:
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return zlib.crc32(b"".join(source.read_bytes() for source in sources))


class _Announcer(event.Listener):
    def on_start(self, event: object) -> None:
        _announce_once()

    def on_end(self, event: object) -> None:
        pass


@cache
def _announce_once() -> None:
    logging.getLogger("streamnb").info("compiling the kernels; later runs start at once")
