"""A kernel reads packed events into a batch.

Nested objects flatten to dotted names, and an array's values all have its name.
"""

import math
from typing import NamedTuple

import numpy as np

from streamnb.errors import InputError
from streamnb.inputs import hashing
from streamnb.inputs.batch import (
    BAD_NESTED_NAME,
    BOOLEAN,
    FINE,
    FLOAT,
    INTEGER,
    NOT_AN_OBJECT,
    PACKED,
    STRING,
    TOO_DEEP,
    TOO_MANY_FIELDS,
    UNLABELLED,
    UNREAD,
    Array,
    Batch,
    Struct,
    empty_batch,
)
from streamnb.inputs.hashing import U, signed
from streamnb.inputs.readings import is_timestamp
from streamnb.jit.compiling import Kernel, inlined
from streamnb.jit.records import record
from streamnb.limits import LONGEST_NAME

# Forms of MessagePack item, besides the tags of `batch`.
_NIL, _NEGATIVE, _FLOAT32, _ARRAY, _MAP = range(2, 7)
# Why reading stopped, besides a row's own fault.
_FULL, _MALFORMED, _ZONED = -1, -2, -3
_DEEPEST, _LONGEST_ITEM = 1 << 16, 2**31 - 1
_LEVEL = record(left="i8", name="i4", keyed="i4")
_CURSOR = record(cell="i8", string="i8", text="i8", read="i8")
_DOT = ord(".")


class MalformedError(InputError):
    """Packed bytes end early, go on too long, or hold another number of events than was said."""


class ZonedTimeError(InputError):
    """A `datetime` was packed as an instant, without the hour that it showed: see `spell_times`."""


class Parser(NamedTuple):
    """How packed events are read, and how far the kernel has got."""

    levels: Array
    """The stack of open objects and arrays. Its length is the limit on depth."""
    cursor: Array
    max_fields: int
    flatten: bool
    """When false, a tuple or dictionary is one value."""


class Unpacker:
    """Reads packed events into buffers that it reuses: a batch is valid until the next call."""

    def __init__(self, depth: int, max_fields: int, flatten: bool, as_text: bool = False) -> None:
        self.parser = Parser(
            np.zeros(min(depth, _DEEPEST), _LEVEL), np.zeros(1, _CURSOR), max_fields, flatten
        )
        self.buffers = empty_batch(1, 64, 128, 1024, as_text)

    def __call__(self, packed: bytes, n_rows: int) -> Batch:
        """Read a packed list of `n_rows` events."""
        while not self._has_read(packed, n_rows):
            rows, cells, interned, text = self._sizes(n_rows, len(packed))
            self.buffers = empty_batch(rows, cells, interned, text, self.buffers.as_text)
        cells, interned, _, _ = self.parser.cursor[0].item()
        whole = self.buffers
        return whole._replace(
            rows=whole.rows[:n_rows],
            unseen=whole.unseen[:cells],
            interned=whole.interned[:interned],
        )

    def forget(self) -> None:
        """Read the next event anew, even if it equals the last: its fields may have new kinds."""
        self.parser.cursor["read"] = 0

    def _has_read(self, packed: bytes, n_rows: int) -> bool:
        batch = self.buffers
        if n_rows > len(batch.rows) or len(packed) + hashing.PADDING > len(batch.text):
            return False
        batch.text[: len(packed)] = np.frombuffer(packed, np.uint8)
        status = _unpack.call(batch, self.parser, len(packed), n_rows)
        if status == _MALFORMED:
            raise MalformedError(f"the bytes are not a MessagePack list of {n_rows} events")
        if status == _ZONED:
            raise ZonedTimeError("a msgspec.Raw can't hold a timestamp")
        return status == FINE

    def _sizes(self, n_rows: int, n_bytes: int) -> tuple[int, int, int, int]:
        rows, cells, text = len(self.buffers.rows), len(self.buffers.name), len(self.buffers.text)
        if n_rows <= rows and n_bytes + hashing.PADDING <= text:
            cells, text = 2 * cells, 2 * text
        cells = max(cells, n_bytes // 8)
        return max(rows, n_rows), cells, 2 * cells, max(text, 2 * n_bytes)


@inlined
def unpack_event(batch: Batch, parser: Parser, packed: bytes) -> bool:
    """Fill `batch` with one event, or return False if it is too small or that is no event."""
    is_object = packed[0] & 0xF0 == 0x80 or packed[0] >= 0xDE
    if not is_object or len(packed) + hashing.PADDING > len(batch.text):
        return False
    changes = 0
    for at in range(len(packed)):
        changes |= batch.text[at] ^ packed[at]
        batch.text[at] = packed[at]
    # An event is often predicted, then learnt.
    is_read = parser.cursor[0].read == len(packed) and not changes
    return bool(is_read or _read_rows(batch, parser, len(packed), 1) == FINE)


@inlined
def _read_rows(batch: Batch, parser: Parser, size: int, n_rows: int) -> int:
    """Read the first `size` bytes of the batch's text: a list of events, or one alone."""
    cursor = parser.cursor[0]
    cursor.cell, cursor.string, cursor.text, cursor.read = 0, 0, size, 0
    form, length, at = _header(batch.text, 0)
    if form != _ARRAY:
        length, at = U(1), 0
    if signed(length) != n_rows:
        return _MALFORMED
    for index in range(n_rows):
        row = batch.rows[index]
        row.start, row.label, row.weight = cursor.cell, UNLABELLED, 1.0
        row.fault, after = _read_event(batch, parser, at, size)
        if row.fault < FINE:
            return signed(row.fault)
        if row.fault != FINE:
            cursor.cell, after = row.start, _skip(batch.text, at, size)
        row.stop, at = cursor.cell, after
    if at != size:
        return _MALFORMED
    cursor.read = 0 if form == _ARRAY else size
    return FINE


_unpack = Kernel(lambda batch, parser, size, n_rows: _read_rows(batch, parser, size, n_rows))


@inlined
def _read_event(batch: Batch, parser: Parser, at: int, end: int) -> tuple[int, int]:
    """Append one event's cells. Returns a fault and where the event ends."""
    text, levels, cursor = batch.text, parser.levels, parser.cursor[0]
    if at >= end:
        return _MALFORMED, at
    form, bits, at = _header(text, at)
    if form != _MAP:
        return NOT_AN_OBJECT, at
    cell, string, position = cursor.cell, cursor.string, 0
    # The open object or array: items left in it, its name, whether it has keys.
    depth, left, owner, keyed, name = 0, 2 * signed(bits), -1, True, -1
    while left > 0 or depth > 0:
        if left == 0:
            depth -= 1
            left, owner, keyed = levels[depth].left, levels[depth].name, levels[depth].keyed != 0
            name = owner
            continue
        if cell == len(batch.name) or string == len(batch.interned):
            return _FULL, at
        if at >= end:
            return _MALFORMED, at
        left -= 1
        is_name, start = keyed and left & 1 == 1, at
        form, bits, at = _header(text, at)
        if form >= _ARRAY and parser.flatten and not is_name:
            if depth + 1 == len(levels):
                return TOO_DEEP, at
            levels[depth].left, levels[depth].name, levels[depth].keyed = left, owner, keyed
            position = 0 if keyed else position  # an array of arrays counts on
            depth, owner, keyed = depth + 1, name, form == _MAP
            left = signed(bits) * (2 if keyed else 1)
            continue
        content, number = _read_scalar(form, bits)
        position = 0 if keyed else position + 1
        if content >= 0 or is_name:
            at = _intern(batch.interned[string], text, form, bits, start, at, end)
            if at > end:
                return _MALFORMED, at
            if form == PACKED and not batch.as_text and is_timestamp(text, start, at - start):
                return _ZONED, at
            content, string = string, string + 1
        if is_name:
            name = content
            fault = FINE if owner < 0 else _prefix(batch, cursor, owner, name)
            if fault != FINE:
                return fault, at
        elif content >= 0 or not math.isnan(number):
            batch.name[cell], batch.content[cell], batch.number[cell] = name, content, number
            batch.position[cell], cell = position, cell + 1
            if cell - cursor.cell > parser.max_fields:
                return TOO_MANY_FIELDS, at
    cursor.cell, cursor.string = cell, string
    return FINE, at


@inlined
def _read_scalar(form: int, bits: U) -> tuple[int, float]:
    """A value's tag and number. The tag is 0 if the value must be interned."""
    if form == FLOAT:
        return FLOAT, float(np.uint64(bits).view(np.float64))
    if form == _FLOAT32:
        return FLOAT, np.float64(np.uint32(bits).view(np.float32))
    if form == INTEGER or form == _NEGATIVE:
        exact = bits < U(1 << 53)
        return INTEGER if exact else 0, float(bits) if form == INTEGER else -float(bits)
    if form == BOOLEAN:
        return BOOLEAN, float(bits)
    return FLOAT if form == _NIL else 0, math.nan


@inlined
def _intern(string: Struct, text: Array, form: int, bits: U, start: int, at: int, end: int) -> int:
    """Describe the item at `start`, whose header ends at `at`. Returns where the item ends."""
    stop = at + signed(bits) if form == STRING else _skip(text, start, end)
    if stop > end or stop - start > _LONGEST_ITEM:
        return end + 1
    string.reading = string.declared = UNREAD
    if form == STRING:
        string.tag, string.start, string.size = STRING, at, stop - at
        string.key = hashing.text_key(text, at, stop - at)
        return stop
    string.tag, string.start, string.size = PACKED, start, stop - start
    if form == INTEGER or form == _NEGATIVE:
        string.key = hashing.integer_key(bits, form == _NEGATIVE)
    else:
        string.key = hashing.bytes_key(text, start, stop - start)
    return stop


@inlined
def _prefix(batch: Batch, cursor: Struct, owner: int, name: int) -> int:
    """Rename the interned string `name` to owner.name."""
    outer, inner, text = batch.interned[owner], batch.interned[name], batch.text
    start, size = cursor.text, signed(outer.size + 1 + inner.size)
    if outer.tag != STRING or inner.tag != STRING or size > LONGEST_NAME:
        return BAD_NESTED_NAME
    if start + size + hashing.PADDING > len(text):
        return _FULL
    copy_bytes(text, outer.start, text, start, outer.size)
    text[start + outer.size] = _DOT
    copy_bytes(text, inner.start, text, start + outer.size + 1, inner.size)
    inner.start, inner.size, inner.key = start, size, hashing.text_key(text, start, size)
    cursor.text += size
    return FINE


@inlined
def copy_bytes(source: Array, start: int, target: Array, at: int, size: int) -> None:
    for byte in range(size):
        target[U(at + byte)] = source[U(start + byte)]


@inlined
def _skip(text: Array, at: int, end: int) -> int:
    """Where the item at `at` ends. That is past `end` if it is cut short."""
    left = 1
    while left > 0:
        if at >= end:
            return end + 1
        form, bits, at = _header(text, at)
        size = signed(bits)
        left += (2 * size if form == _MAP else size if form == _ARRAY else 0) - 1
        at += size if form == STRING or form == PACKED else 0
    return at


def _header_table() -> Array:
    """For each first byte: the form, how many bytes of payload follow, and a constant to add."""
    table = np.zeros((256, 3), np.int16)
    for first, form, count in ((0x00, INTEGER, 128), (0x80, _MAP, 16), (0x90, _ARRAY, 16)):
        table[first : first + count] = [(form, 0, size) for size in range(count)]
    table[0xA0:0xC0] = [(STRING, 0, size) for size in range(32)]
    table[0xE0:] = [(_NEGATIVE, 0, 32 - step) for step in range(32)]
    table[0xC0:0xC4] = [(_NIL, 0, 0), (_NIL, 0, 0), (BOOLEAN, 0, 0), (BOOLEAN, 0, 1)]
    table[0xC4:0xCA] = [(PACKED, width, extension) for extension in (0, 1) for width in (1, 2, 4)]
    table[0xCA:0xCC] = [(_FLOAT32, 4, 0), (FLOAT, 8, 0)]
    table[0xCC:0xD4] = [(form, width, 0) for form in (INTEGER, _NEGATIVE) for width in (1, 2, 4, 8)]
    table[0xD4:0xD9] = [(PACKED, 0, 1 + size) for size in (1, 2, 4, 8, 16)]
    table[0xD9:0xDC] = [(STRING, width, 0) for width in (1, 2, 4)]
    table[0xDC:0xE0] = [(form, width, 0) for form in (_ARRAY, _MAP) for width in (2, 4)]
    return table


_HEADERS = _header_table()


@inlined
def _header(text: Array, at: int) -> tuple[int, U, int]:
    """An item's form, its size or magnitude, and where its header ends.

    It reads up to nine bytes, so the caller checks `at`, and the text has padding after its end.
    """
    first = text[U(at)]
    if first >> 5 == 5:  # a short text, as most names are
        return STRING, U(first & 31), at + 1
    form, width, constant = _HEADERS[first, 0], signed(_HEADERS[first, 1]), _HEADERS[first, 2]
    if width == 0:
        return signed(form), U(constant), at + 1
    bits = U(0)
    for byte in range(8):
        bits = bits << U(8) | U(text[U(at) + U(1 + byte)])
    if form == _NEGATIVE:
        return form, (~bits >> U(64 - 8 * width)) + U(1), at + 1 + width
    return form, (bits >> U(64 - 8 * width)) + U(constant), at + 1 + width
