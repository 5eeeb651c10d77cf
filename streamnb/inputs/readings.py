"""How a string is read in a field of no declared kind: as a word, a number, prose or a time."""

import math

from streamnb.inputs.batch import PACKED, STRING, UNREAD, Array, Struct
from streamnb.inputs.hashing import U, read_numeral, signed
from streamnb.jit.compiling import inlined

KINDS = ("categorical", "numeric", "text")
CATEGORICAL, NUMERIC, TEXT, CODE, HOUR, WEEKDAY, BLANK = range(7)
"""The readings. The first three are also the kinds, and a feature of the next three is categorical.

CODE is a whole number taken as a category. A time is read as HOUR, which implies WEEKDAY, and a
date as WEEKDAY. BLANK is a string that events use to say that a value is missing.
"""

_SPACE, _COMMA, _POINT, _MINUS, _PLUS, _COLON, _ZERO, _NINE = b" ,.-+:09"
_DOLLAR, _PERCENT, _QUERY, _SLASH, _A, _E, _N, _T, _Z = b"$%?/aentz"
_LOWER = 32
"""The bit that makes an ASCII letter lower case."""
_LONGEST_NUMERAL, _MOST_DIGITS, _LONGEST_TIME = 40, 19, 64
_SHORTER_THAN_A_PHONE = 6
_UNSPACED_PROSE = 8
"""Characters of a script that has no spaces, such as Chinese, that make a sentence."""
_DAY, _HOUR = 86_400, 3600


@inlined
def read_string(string: Struct, text: Array) -> None:
    """Set an interned value's `reading`, and its `number`: a quantity, a time in seconds or NaN."""
    if string.reading != UNREAD:
        return
    start, size = string.start, signed(string.size)
    reading, number = CATEGORICAL, math.nan
    if string.tag == PACKED:
        number = _timestamp(text, start, size)
        reading = CATEGORICAL if math.isnan(number) else HOUR
    elif size == 0 or (size <= 3 and _is_blank(text, start, size)):
        reading = BLANK
    elif string.tag == STRING:
        if text[start] <= _NINE or text[start] >= 0xC2:  # most words start with a letter
            reading, number = _time_or_quantity(text, start, size)
        if reading == CATEGORICAL and size >= 7 and _is_prose(text, start, size):
            reading = TEXT
    string.reading, string.number = reading, number


@inlined
def quantity_of(string: Struct) -> float:
    """For a field that must be numeric: a value's number, even if it looks like a code."""
    return string.number if string.reading < HOUR else math.nan


@inlined
def hour_of(seconds: float) -> float:
    return seconds // _HOUR % 24


@inlined
def weekday_of(seconds: float) -> float:
    """Monday is 0. The first day of 1970 was a Thursday."""
    return (seconds // _DAY + 3) % 7


@inlined
def unix_seconds(number: float) -> float:
    """A number as a time from 2001 to 2096, in seconds or in finer units; or else NaN."""
    while 4e9 <= number < 4e18:
        number /= 1000
    return number if 1e9 <= number < 4e9 else math.nan


@inlined
def _is_blank(text: Array, start: int, size: int) -> bool:
    """Whether it is "?" or "n/a"."""
    if size == 1:
        return bool(text[start] == _QUERY)
    is_n_a = text[start] | _LOWER == _N and text[start + 2] | _LOWER == _A
    return bool(size == 3 and is_n_a and text[start + 1] == _SLASH)


@inlined
def has_parts(text: Array, start: int, size: int) -> bool:
    """Whether a category is a phrase or a path."""
    found = False
    for at in range(start, start + size):
        found |= text[U(at)] == _SPACE or text[U(at)] == _SLASH
    return found


@inlined
def _is_prose(text: Array, start: int, size: int) -> bool:
    """Four words are prose. So are three, unless the last has a capital as names have."""
    words, initial, unspaced = 1, text[start], 0
    for at in range(start + 1, start + size):
        byte = text[U(at)]
        if text[U(at - 1)] <= _SPACE and byte > _SPACE:
            words, initial = words + 1, byte
        is_thai = text[U(at - 1)] == 0xE0 and byte >= 0xB8
        unspaced += is_thai or 0xE3 <= byte <= 0xE9
        if words >= 4 or unspaced >= _UNSPACED_PROSE:
            return True
    return bool(words == 3 and _A <= initial <= _Z)


@inlined
def _time_or_quantity(text: Array, start: int, size: int) -> tuple[int, float]:
    if 10 <= size <= _LONGEST_TIME and text[start + 4] == text[start + 7] == _MINUS:
        seconds = _iso_seconds(text, start, size)
        return CATEGORICAL if math.isnan(seconds) else WEEKDAY if size == 10 else HOUR, seconds
    if size > _LONGEST_NUMERAL:
        return CATEGORICAL, read_numeral(text, start, size)[0]
    return _quantity(text, start, start + size)


@inlined
def _quantity(text: Array, start: int, stop: int) -> tuple[int, float]:
    """A numeral, with or without a currency or percent sign and commas between thousands.

    One that looks like a code, such as 007 or +4930123456, is CATEGORICAL but still has its number.
    """
    first, last, sign = start, stop, 1.0
    has_plus = text[start] == _PLUS
    first += has_plus
    while first < last and (
        text[first] == _SPACE or _unit_size(text, first) or _is_sign(text, first, sign)
    ):
        sign = -1.0 if text[first] == _MINUS else sign
        first += max(_unit_size(text, first), 1)
    for size in (1, 2, 3):
        if last - size > first and _unit_size(text, last - size) == size:
            last -= size
            break
    while last > first and text[last - 1] == _SPACE:
        last -= 1
    if first >= last or text[first] == _MINUS:
        return CATEGORICAL, math.nan
    thousands, rest = _thousands(text, first, last)
    number = sign * (thousands + read_numeral(text, rest, last - rest)[0])
    has_point = has_bare_exponent = False
    for at in range(first, last):
        has_point |= text[at] == _POINT
        has_bare_exponent |= text[at] | _LOWER == _E and text[at + 1] >= _ZERO
    is_padded = text[first] == _ZERO and last - first > 1 and text[first + 1] != _POINT
    most_digits = _SHORTER_THAN_A_PHONE if has_plus else _MOST_DIGITS
    is_code = is_padded or (not has_point and (has_bare_exponent or last - rest > most_digits))
    return CATEGORICAL if is_code or not abs(number) <= 1e100 else NUMERIC, number


@inlined
def _is_sign(text: Array, at: int, sign: float) -> bool:
    return bool(text[at] == _MINUS and sign > 0)


@inlined
def _unit_size(text: Array, at: int) -> int:
    """The bytes in a sign for dollars, percent, pounds, yen, euros or rupees at `at`, or 0."""
    if text[at] == _DOLLAR or text[at] == _PERCENT:
        return 1
    if text[at] == 0xC2 and (text[at + 1] == 0xA3 or text[at + 1] == 0xA5):
        return 2
    is_currency = text[at] == 0xE2 and text[at + 1] == 0x82 and text[at + 2] >= 0xA0
    return 3 if is_currency else 0


@inlined
def _thousands(text: Array, first: int, last: int) -> tuple[float, int]:
    """What the groups up to the last comma are worth, or NaN; and where the rest starts."""
    value, rest = 0.0, first
    for at in range(first, last):
        if text[at] == _COMMA:
            is_group = at - rest == 3 or (rest == first and 0 < at - rest < 3)
            value = (value + _digits(text, rest, at - rest) if is_group else math.nan) * 1000
            rest = at + 1
    ends_group = rest + 3 == last or (rest + 3 < last and text[rest + 3] == _POINT)
    if rest > first and not (ends_group and _digits(text, rest, 3) >= 0):
        return math.nan, rest
    return value, rest


@inlined
def _digits(text: Array, start: int, size: int) -> float:
    value = 0.0
    for at in range(start, start + size):
        value = value * 10 + text[at] - _ZERO if _ZERO <= text[at] <= _NINE else math.nan
    return value


@inlined
def _iso_seconds(text: Array, start: int, size: int) -> float:
    """A date and hour as they are written, whatever the zone, in seconds since 1970; or NaN."""
    year, month = _digits(text, start, 4), _digits(text, start + 5, 2)
    day, hour = _digits(text, start + 8, 2), 0.0
    if size > 10:
        is_joined = size >= 16 and (text[start + 10] | _LOWER == _T or text[start + 10] == _SPACE)
        if not (is_joined and text[start + 13] == _COLON and _digits(text, start + 14, 2) < 60):
            return math.nan
        hour, spaces = _digits(text, start + 11, 2), 0
        for at in range(start + 16, start + size):
            spaces += text[at] == _SPACE
        if spaces > 1:  # one may come before a zone; more start a line of a log
            return math.nan
    if not (1 <= month <= 12 and 1 <= day <= 31 and hour < 24):
        return math.nan
    # Count years from March, so that a leap day is a year's last.
    year, month = (year - 1, month + 9) if month <= 2 else (year, month - 3)
    days = 365 * year + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 + day
    return (days - 719_469) * _DAY + hour * _HOUR


@inlined
def is_timestamp(text: Array, start: int, size: int) -> bool:
    """Whether an item is a MessagePack timestamp, as which a `datetime` with a zone is packed."""
    is_short = size == 6 and text[start] == 0xD6 and text[start + 1] == 0xFF
    is_usual = size == 10 and text[start] == 0xD7 and text[start + 1] == 0xFF
    is_long = size == 15 and text[start] == 0xC7 and text[start + 2] == 0xFF
    return bool(is_short or is_usual or is_long)


@inlined
def _timestamp(text: Array, start: int, size: int) -> float:
    """The seconds in a timestamp that a stream's decoder gave, or NaN."""
    if not is_timestamp(text, start, size):
        return math.nan
    bits = U(0)
    for at in range(start + size - (4 if size == 6 else 8), start + size):
        bits = bits << U(8) | U(text[at])
    return float(signed(bits & U(2**34 - 1) if size == 10 else bits))
