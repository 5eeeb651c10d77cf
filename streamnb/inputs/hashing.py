"""64-bit keys, by which kernels know names and values.

Model files hold these keys, so any change here is a new file format.

A text's key is odd and any other value's is even. A text that spells a number or a boolean the
usual way has that value's key plus one, so events can treat the two as one category.
"""

import math
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from streamnb.inputs.batch import Array
from streamnb.jit.compiling import inlined

U = np.uint64
"""Also wraps indices: Numba doesn't check an unsigned one for counting from the end."""
signed = cast(Callable[[Any], int], np.int64)
"""In a kernel, `int` keeps an unsigned number unsigned, and mixing the two gives a float."""
TEXT_BIT = U(1)
PADDING = 8
"""Bytes that must follow a text in its buffer, because it is read eight bytes at a time."""

_TRUE_KEY, _FALSE_KEY = U(0x6A09E667F3BCC908), U(0xBB67AE8584CAA73A)
_TRUE_BYTES, _FALSE_BYTES = (U(int.from_bytes(word, "little")) for word in (b"true", b"false"))
_WHOLE, _NEGATIVE, _FRACTION = U(0x3C6EF372FE94F82B), U(0xA54FF53A5F1D36F0), U(0x510E527FADE682D1)
_POWERS_OF_TEN = np.array([float(f"1e{power}") for power in range(309)])
_MINUS, _PLUS, _POINT, _ZERO, _NINE, _E = b"-+.09e"


@inlined
def mix(bits: U) -> U:
    """SplitMix64's finaliser: each input bit flips about half of the output."""
    bits = (bits ^ (bits >> U(30))) * U(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> U(27))) * U(0x94D049BB133111EB)
    return bits ^ (bits >> U(31))


@inlined
def eight_bytes(text: Array, at: int) -> U:
    """A little-endian read. Unsigned indices let the compiler make it one instruction."""
    bits = U(0)
    for byte in range(8):
        bits |= U(text[U(at) + U(byte)]) << U(8 * byte)
    return bits


@inlined
def bytes_key(text: Array, start: int, size: int) -> U:
    key = U(size + 1) * U(0x9E3779B97F4A7C15)
    while size > 8:
        key = mix(key ^ eight_bytes(text, start))
        start += 8
        size -= 8
    if size > 0:
        key ^= eight_bytes(text, start) << U(64 - 8 * size)
    return mix(key) & ~TEXT_BIT


@inlined
def integer_key(magnitude: U, negative: bool) -> U:
    return (mix(magnitude ^ _WHOLE) ^ (_NEGATIVE if negative else U(0))) & ~TEXT_BIT


@inlined
def number_key(number: float) -> U:
    if abs(number) < 2.0**64 and number == np.floor(number):
        return integer_key(U(abs(number)), number < 0)
    return mix(np.float64(number).view(np.uint64) ^ _FRACTION) & ~TEXT_BIT


@inlined
def boolean_key(number: float) -> U:
    return _TRUE_KEY if number else _FALSE_KEY


@inlined
def text_key(text: Array, start: int, size: int) -> U:
    if 0 < size <= 20 and _MINUS <= text[start] <= _NINE:
        number, key = read_numeral(text, start, size)
        if key and not math.isnan(number):
            return key | TEXT_BIT
    head = eight_bytes(text, start)
    if size == 4 and head & U(0xFFFFFFFF) == _TRUE_BYTES:
        return _TRUE_KEY | TEXT_BIT
    if size == 5 and head & U(0xFFFFFFFFFF) == _FALSE_BYTES:
        return _FALSE_KEY | TEXT_BIT
    return bytes_key(text, start, size) | TEXT_BIT


@inlined
def read_numeral(text: Array, start: int, size: int) -> tuple[float, U]:
    """The number that a text spells, or NaN; and its key if that is its usual spelling, or 0."""
    stop = start + size
    negative = size > 0 and text[start] == _MINUS
    first = at = start + 1 if negative else start
    digits, value, point = U(0), 0.0, -1
    while at < stop and (_ZERO <= text[at] <= _NINE or (text[at] == _POINT and point < 0)):
        if text[at] == _POINT:
            point = at
        else:
            digits = digits * U(10) + U(text[at] - _ZERO)
            value = value * 10 + (text[at] - _ZERO)
        at += 1
    decimals = at - point - 1 if point >= 0 else 0
    whole = (point if point >= 0 else at) - first
    exponent = 0.0 if at == stop else _read_exponent(text, at, stop)
    if whole + decimals == 0 or not abs(exponent - decimals) < len(_POWERS_OF_TEN):
        return math.nan, U(0)
    scale = _POWERS_OF_TEN[int(abs(exponent - decimals))]
    value = value * scale if exponent > decimals else value / scale
    usual = at == stop and (whole == 1 or (whole > 1 and text[first] != _ZERO))
    number = -value if negative else value
    if usual and point < 0 and value < 1.8e19 and not (negative and value == 0):
        return number, integer_key(digits, negative)
    if usual and decimals > 0 and text[at - 1] != _ZERO and whole + decimals <= 15:
        return number, number_key(number)
    return number, U(0)


@inlined
def _read_exponent(text: Array, at: int, stop: int) -> float:
    sign = text[at + 1]
    first = at + 2 if sign == _MINUS or sign == _PLUS else at + 1
    exponent = 0.0 if text[at] | 32 == _E and first < stop else math.nan
    for digit in range(first, stop):
        exponent = (
            exponent * 10 + text[digit] - _ZERO if _ZERO <= text[digit] <= _NINE else math.nan
        )
    return -exponent if sign == _MINUS else exponent
