"""Hands a kernel the same arrays call after call, for the price of one argument.

Numba takes about 20 ns to convert each array that it is passed, and a model has thirty. So they
are converted once, and the kernel is given the address of the result.
"""

from typing import Any

import numba
import numpy as np
from numba import extending, types

from streamnb.jit.compiling import Kernel

_ROOM = 1024  # words, of which an array takes about ten


class Pin(int):
    """The address of `content` as kernels see it. It keeps the arrays alive."""

    content: tuple[Any, ...]
    _memory: Any


def pin(content: tuple[Any, ...]) -> Pin:
    memory = np.empty(_ROOM, np.uint64)
    pinned = Pin(memory.ctypes.data)
    pinned.content, pinned._memory = content, memory
    _fill.call(pinned, content)
    return pinned


class _PinType(types.Opaque):
    def __init__(self, content: Any) -> None:
        self.content = content
        super().__init__(f"pin({content})")


extending.register_model(_PinType)(extending.models.OpaqueModel)
extending.typeof_impl.register(Pin, lambda pinned, _: _PinType(numba.typeof(pinned.content)))


@extending.unbox(_PinType)  # type: ignore[untyped-decorator]
def _address(_: Any, pinned: Any, unboxing: Any) -> Any:
    return extending.NativeValue(unboxing.pyapi.long_as_voidptr(pinned))


def _pointer(context: Any, builder: Any, content: Any, address: Any) -> Any:
    layout = context.get_data_type(content)
    assert context.get_abi_sizeof(layout) <= 8 * _ROOM
    return builder.bitcast(address, layout.as_pointer())


def _load(_: Any, pinned: Any) -> Any:
    def load(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        pointer = _pointer(context, builder, pinned.content, arguments[0])
        return context.unpack_value(builder, pinned.content, pointer)

    return pinned.content(pinned), load


def _store(_: Any, pinned: Any, content: Any) -> Any:
    def store(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        pointer = _pointer(context, builder, content, arguments[0])
        context.pack_value(builder, content, arguments[1], pointer)

    return types.none(pinned, content), store


content_of: Any = extending.intrinsic(_load)
"""A pin's content, in a kernel."""
_set_content: Any = extending.intrinsic(_store)
_fill = Kernel(lambda pinned, content: _set_content(pinned, content))
