"""Gives the cells of a table their types, a column at a time."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec

from streamnb.records import quote

MISSING = frozenset(("", "?"))
_MISSING_NUMBERS = MISSING | {"na", "n/a", "#n/a", "n.a.", "nan", "null", "none", "-", "\\n"}
_NOT_WORDS = dict.fromkeys(MISSING) | {
    spell(str(value)): value for value in (True, False) for spell in (str, str.lower, str.upper)
}
_PADDED = re.compile(r"0\d+")
_LONGEST_WHOLE = 31
_WHOLE = re.compile(rf"-?[1-9]\d{{,{_LONGEST_WHOLE - 1}}}|0", re.ASCII)
_WHOLE_AS_FLOAT = re.compile(r"^(-?[1-9]\d*|0)\.0$")  # as pandas writes a column that has gaps
_NUMERALS = {
    point: re.compile(
        rf"[-+\u2212]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group}'\u2019 \xa0\u202f]\d{{3}})+)"
        rf"(?:[{point}]\d*)?"
        rf"|[{point}]\d+)(?:[eE][-+]?\d+)?",
        re.ASCII,
    )
    for point, group in (".,", ",.")
}
_NO_GROUPING = {
    point: str.maketrans(point + "\u2212", ".-", group + "'\u2019 \xa0\u202f")
    for point, group in (".,", ",.")
}
_decode_numbers = msgspec.json.Decoder(list[int | float]).decode


class AmbiguousNumberError(ValueError):
    pass


def is_numeral(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in _NUMERALS.values())


def is_numeric(cells: Sequence[str]) -> bool | None:
    """Whether most of a column is numbers, none padded like a code. None if it is all missing."""
    present = [cell for cell in cells if cell.lower() not in _MISSING_NUMBERS]
    if not present:
        return False if set(cells) - MISSING else None
    numerals = {cell for cell in set(present) if is_numeral(cell)}
    mostly = 2 * sum(map(numerals.__contains__, present)) > len(present)
    are_codes = any(map(_PADDED.fullmatch, numerals)) and all(map(str.isdigit, numerals))
    return mostly and not are_codes


def decimal_marks(cells: Sequence[str]) -> set[str]:
    """The decimal marks that some cell can only be read with."""
    marks: set[str] = set()
    for cell in set(cells):
        if "." in cell or "," in cell:
            readings = [mark for mark, pattern in _NUMERALS.items() if pattern.fullmatch(cell)]
            marks.update(readings if len(readings) == 1 else ())
    return marks


@dataclass
class Column:
    """A column is numbers, booleans or text throughout, as its first cells decide."""

    name: str
    role: str | None
    """"id", "label", a declared kind, or None."""
    numeric: bool | None = None
    decimal: str | None = None
    strays: dict[int, str] = field(default_factory=dict)
    """Why each row of the last call that isn't a number was refused."""

    def settle(self, cells: Sequence[str]) -> None:
        if self.numeric is None:
            if self.role in ("categorical", "text", "ignored", "label"):
                self.numeric = False
            else:
                self.numeric = self.role == "numeric" or is_numeric(cells)

    def values(self, cells: Sequence[str]) -> Sequence[Any]:
        self.strays = {}
        if self.role == "id":
            return _ids(cells)
        if not self.numeric:
            return self._words(cells)
        joined = ",".join(cells)
        if (self.decimal == "." or "." not in joined) and (numbers := _as_json(joined, len(cells))):
            return numbers
        values = _convert_distinct(cells, self._number)
        if str in set(map(type, values)):
            for row, value in enumerate(values):
                if type(value) is str:
                    self.strays[row] = (
                        f"field {quote(self.name)}: expected a number, got {quote(value)}"
                    )
        return values

    def _words(self, cells: Sequence[str]) -> Sequence[Any]:
        if self.role in ("categorical", "label") and ".0" in "".join(cells):
            cells = _convert_distinct(cells, lambda cell: _WHOLE_AS_FLOAT.sub(r"\1", cell))
        if self.role == "text" or _NOT_WORDS.keys().isdisjoint(cells):
            return cells
        return list(map(_NOT_WORDS.get, cells, cells))

    def _number(self, cell: str) -> object:
        """The cell's number, None if it is missing, or the cell itself if it is neither."""
        if cell.lower() in _MISSING_NUMBERS:
            return None
        readings = {
            float(cell.translate(_NO_GROUPING[mark]))
            for mark in self.decimal or ".,"
            if _NUMERALS[mark].fullmatch(cell)
        }
        if len(readings) > 1:
            raise AmbiguousNumberError(cell)
        return int(cell) if _WHOLE.fullmatch(cell) else readings.pop() if readings else cell


def _ids(cells: Sequence[str]) -> Sequence[Any]:
    joined = ",".join(cells)
    are_digits = joined.replace(",", "").isdigit() and max(map(len, cells)) <= _LONGEST_WHOLE
    if are_digits and (numbers := _as_json(joined, len(cells))):
        return numbers
    return [int(cell) if _WHOLE.fullmatch(cell) else cell or None for cell in cells]


def _as_json(joined: str, size: int) -> list[Any] | None:
    """Cells joined by commas, read in one call if each is a number as JSON spells them."""
    with suppress(msgspec.DecodeError):
        if len(numbers := _decode_numbers(f"[{joined}]")) == size:
            return numbers
    return None


def _convert_distinct(cells: Sequence[str], convert: Callable[[str], object]) -> list[Any]:
    converted = {cell: convert(cell) for cell in dict.fromkeys(cells)}
    return list(map(converted.__getitem__, cells))
