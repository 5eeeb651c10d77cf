"""Hands a kernel the same arrays call after call, for the price of one argument.

Numba takes about 20 ns to convert each array that it is passed, and a model has thirty. So they
are converted once, and the kernel is given the address of the result.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import extending, types

from streamnb.jit.compiling import IS_INTERPRETED, Kernel

_ROOM = 1024  # words, of which an array takes about ten


class Arguments(int):
    """The address of `content` as kernels see it. It keeps the arrays alive."""

    content: tuple[Any, ...]
    _memory: Any


def binder() -> Callable[[tuple[Any, ...]], Arguments]:
    """A function that makes `Arguments` of tuples, all of which must have the same types."""
    fill = Kernel(lambda arguments, content: _set_content(arguments, content))

    def bind(content: tuple[Any, ...]) -> Arguments:
        memory = np.empty(_ROOM, np.uint64)
        arguments = Arguments(memory.ctypes.data)
        arguments.content, arguments._memory = content, memory
        if not IS_INTERPRETED:
            fill.call(arguments, content)
        return arguments

    return bind


class _ArgumentsType(types.Opaque):
    def __init__(self, content: Any) -> None:
        self.content = content
        super().__init__(f"arguments({content})")


extending.register_model(_ArgumentsType)(extending.models.OpaqueModel)
extending.typeof_impl.register(
    Arguments, lambda arguments, _: _ArgumentsType(numba.typeof(arguments.content))
)


@extending.unbox(_ArgumentsType)  # type: ignore[untyped-decorator]
def _address(_: Any, arguments: Any, unboxing: Any) -> Any:
    return extending.NativeValue(unboxing.pyapi.long_as_voidptr(arguments))


def _pointer(context: Any, builder: Any, content: Any, address: Any) -> Any:
    layout = context.get_data_type(content)
    assert context.get_abi_sizeof(layout) <= 8 * _ROOM
    return builder.bitcast(address, layout.as_pointer())


def _load(_: Any, arguments: Any) -> Any:
    def load(context: Any, builder: Any, _: Any, values: Any) -> Any:
        pointer = _pointer(context, builder, arguments.content, values[0])
        return context.unpack_value(builder, arguments.content, pointer)

    return arguments.content(arguments), load


def _store(_: Any, arguments: Any, content: Any) -> Any:
    def store(context: Any, builder: Any, _: Any, values: Any) -> Any:
        pointer = _pointer(context, builder, content, values[0])
        context.pack_value(builder, content, values[1], pointer)

    return types.none(arguments, content), store


content_of: Any = (
    (lambda arguments: arguments.content) if IS_INTERPRETED else extending.intrinsic(_load)
)
"""The tuple behind `Arguments`, in a kernel."""
_set_content: Any = extending.intrinsic(_store)
