"""Dictionaries become MessagePack, which msgspec writes faster than Python can loop over them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from streamnb.errors import InputError, quote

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
    if hasattr(value, "isoformat"):
        return value.isoformat()
    raise TypeError(f"a {type(value).__name__} is not a category, a number or a text")


pack = msgspec.msgpack.Encoder(enc_hook=_plain, decimal_format="number").encode


def pack_event(event: object, widen: Callable[[int], object] = float) -> bytes:
    """`pack`, with errors that name the field. `widen` stands in for integers past 64 bits."""
    if not isinstance(event, Mapping):
        raise InputError(f"an event is a dictionary of fields, got {quote(event)}")
    try:
        try:
            return pack(event)
        except OverflowError:
            return pack(_widened(event, widen))
    except PACKING_ERRORS as error:
        if len(event) > 1:
            for name, value in event.items():
                pack_event({name: value}, widen)
        cause = "nested too deeply" if isinstance(error, RecursionError) else error
        raise InputError(f"field {quote(next(iter(event)))}: {cause}") from None


def _widened(value: object, widen: Callable[[int], object]) -> object:
    if isinstance(value, Mapping):
        return {name: _widened(inner, widen) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_widened(inner, widen) for inner in value]
    return widen(value) if isinstance(value, int) and not -(2**63) <= value < 2**64 else value


def pack_events(events: Sequence[object]) -> bytes:
    try:
        return pack(events)
    except PACKING_ERRORS:
        packed: list[bytes] = []
        try:
            packed.extend(map(pack_event, events))
        except InputError as error:
            raise InputError(f"row {len(packed)}: {error}") from None
        return as_list(packed)


def as_list(packed: Sequence[bytes]) -> bytes:
    """Packed events, as one packed list."""
    return b"".join([b"\xdd" + len(packed).to_bytes(4), *packed])
