"""Dictionaries become MessagePack, which msgspec writes faster than Python can loop over them."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any

import msgspec
import numpy as np

from streamnb.errors import InputError, quote

_KEPT = (bytes, bytearray, memoryview, Decimal, msgspec.Raw, msgspec.msgpack.Ext)
PACKING_ERRORS = (TypeError, OverflowError, UnicodeEncodeError, RecursionError)


def _plain(value: Any) -> object:
    """Stand-ins for the types that msgspec doesn't pack."""
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas' missing values
        return None
    if isinstance(value, float | np.floating):
        return float(value)
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, Mapping):
        return dict(value)
    if type(value).__name__ == "Interval":  # a bin from pandas
        return str(value)
    if hasattr(value, "isoformat"):
        return value.isoformat()
    raise TypeError(f"a {type(value).__name__} is not a category, a number or a text")


pack = msgspec.msgpack.Encoder(enc_hook=_plain, decimal_format="number").encode


def spell_times(value: Any) -> Any:
    """`value` with each `datetime` as ISO text, which keeps its hour and zone."""
    return msgspec.to_builtins(value, builtin_types=_KEPT, enc_hook=_plain)


def pack_spelt(event: Any) -> bytes:
    return pack(spell_times(event))


_skim = msgspec.msgpack.Decoder(msgspec.Raw).decode


def is_well_formed(packed: bytes) -> bool:
    """It may not be, because msgspec copies the bytes of a `msgspec.Raw` as they are."""
    try:
        _skim(packed)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True


def is_event(x: object) -> bool:
    """Whether `x` packs as an object of fields."""
    is_record = dataclasses.is_dataclass(x) or hasattr(x, "__attrs_attrs__")
    return is_record or isinstance(x, Mapping | msgspec.Struct)


def pack_event(event: Any, widen: Callable[[int], object] = float) -> bytes:
    """`pack`, with errors that name the field. `widen` stands in for integers past 64 bits."""
    if not is_event(event) or isinstance(event, type):
        raise InputError(f"an event is a dictionary of fields, got {quote(event)}")
    try:
        try:
            packed = pack(event)
        except OverflowError:
            packed = pack(_widened(event, widen))
        if is_well_formed(packed):
            return packed
        cause: object = "a msgspec.Raw must hold one MessagePack value"
    except PACKING_ERRORS as error:
        cause = "nested too deeply" if isinstance(error, RecursionError) else error
    if not isinstance(event, Mapping):
        raise InputError(f"{quote(event)}: {cause}")
    if len(event) > 1:
        for name, value in event.items():
            pack_event({name: value}, widen)
    raise InputError(f"field {quote(next(iter(event)))}: {cause}")


def _widened(value: object, widen: Callable[[int], object]) -> object:
    if isinstance(value, Mapping):
        return {name: _widened(inner, widen) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_widened(inner, widen) for inner in value]
    return widen(value) if isinstance(value, int) and not -(2**63) <= value < 2**64 else value


def pack_each(events: Sequence[object]) -> bytes:
    """The slow way to `pack` a list of events, whose errors name the row and the field."""
    packed: list[bytes] = []
    try:
        packed.extend(map(pack_event, events))
    except InputError as error:
        raise InputError(f"row {len(packed)}: {error}") from None
    return as_list(packed)


def as_list(packed: Sequence[bytes]) -> bytes:
    """Packed events, as one packed list."""
    return b"".join([b"\xdd" + len(packed).to_bytes(4), *packed])
