"""A batch: rows of cells, each cell a field's name and one value."""

import struct
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamnb.jit.records import record

Array = NDArray[Any]
Struct = Any
"""One element of a structured array, as kernels see it."""

# How a name or value is encoded. A cell's `content` is one of the negative tags, or else an index
# into `Batch.interned`, whose entry has one of the other two.
STRING, PACKED, FLOAT, INTEGER, BOOLEAN = 0, 1, -1, -2, -3

# A row's `label`, when it isn't a class.
UNLABELLED, NEW_CLASS = -1, -2

# A row's `fault`.
FINE, NOT_AN_OBJECT, TOO_DEEP, TOO_MANY_FIELDS, BAD_NESTED_NAME, REFUSED = range(6)

MOST_UNSEEN = 100

ROW = record(start="i8", stop="i8", weight="f8", label="i4", fault="i4")
UNREAD = -1
INTERNED = record(
    key="u8",
    start="i8",
    size="i4",
    tag="i1",
    # Worked out on first use. A value's are set by `read_string`, and a name's by `resolve`.
    reading="i1",
    declared="i1",
    kind="i1",
    number="f8",
)


class Batch(NamedTuple):
    rows: Array
    name: Array
    """For each cell, the index in `interned` of its field's name."""
    content: Array
    number: Array
    """For each cell, its number. NaN with a negative `content` is a missing value."""
    position: Array
    """For each cell, its place in an array, counted from 1; or 0."""
    unseen: Array
    """For each cell, whether scoring found its value new."""
    interned: Array
    """The hash of each name and string, and where its bytes are in `text`."""
    text: Array
    as_text: bool
    """Whether a category is its text, as in JSON events, where 1 and "1" are one value."""


def empty_batch(rows: int, cells: int, interned: int, text: int, as_text: bool = False) -> Batch:
    return Batch(
        np.zeros(rows, ROW),
        np.empty(cells, np.int32),
        np.empty(cells, np.int32),
        np.empty(cells),
        np.empty(cells, np.int32),
        np.zeros(cells, np.bool_),
        np.empty(interned, INTERNED),
        np.empty(text, np.uint8),
        as_text,
    )


def interned_value(batch: Batch, index: int) -> Hashable:
    _, start, size, tag, *_ = batch.interned[index].item()
    return decode_value(tag, batch.text[start : start + size].tobytes())


def cell_value(batch: Batch, cell: int) -> Hashable:
    content = batch.content[cell]
    if content >= 0:
        return interned_value(batch, content)
    return decode_value(content, batch.number[cell].tobytes())


def unseen_fields(batch: Batch) -> list[Sequence[str]]:
    """For each row that has been scored, the fields whose value was new."""
    unseen: list[Sequence[str]] = [()] * len(batch.rows)
    cells = np.flatnonzero(batch.unseen)
    fields = _field_names(batch, cells)
    stops = np.searchsorted(cells, batch.rows["stop"])
    starts = np.append(0, stops[:-1])
    rows = np.flatnonzero(starts < stops)
    for row, start, stop in np.transpose([rows, starts[rows], stops[rows]]).tolist():
        some = fields[start:stop]
        unseen[row] = some if len(some) == 1 else list(dict.fromkeys(some))[:MOST_UNSEEN]
    return unseen


def _field_names(batch: Batch, cells: Array) -> list[str]:
    """Each distinct name is decoded once."""
    interned = batch.name[cells]
    keys, which = np.unique(batch.interned["key"][interned], return_inverse=True)
    examples = np.empty(len(keys), np.intp)
    examples[which] = interned
    names = [str(interned_value(batch, string)) for string in examples.tolist()]
    return list(map(names.__getitem__, which.tolist()))


def decode_value(tag: int, encoded: bytes) -> Hashable:
    """Kernels don't look inside a value, so bytes that decode to nothing stand for themselves."""
    try:
        if tag == STRING:
            return encoded.decode(errors="replace")
        if tag == PACKED:
            hash(value := frozen(msgspec.msgpack.decode(encoded)))
            return value
        (number,) = struct.unpack("<d", encoded)
        return float(number) if tag == FLOAT else int(number) if tag == INTEGER else bool(number)
    except (ValueError, TypeError, OverflowError, RecursionError, struct.error):
        return encoded


def frozen(value: Any) -> Hashable:
    """Undo MessagePack's turning of tuples into lists."""
    if isinstance(value, dict):
        return frozen(list(value.items()))
    return tuple(map(frozen, value)) if isinstance(value, list | tuple) else value


def as_text(value: object) -> str:
    """The text that stands for a label, category or id in events: 1, 1.0 and "1" are all "1"."""
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
