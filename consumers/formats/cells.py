"""Reads a table's cells as the file spells its numbers, booleans and missing values."""

import logging
import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

import msgspec

from streamnb.records import quote

from .settings import Reading

log = logging.getLogger("streamnb")
_NULLS = frozenset(("NA", "NULL", "\\N"))
_NO_NUMBER = {"", "?", "na", "n/a", "#n/a", "n.a.", "nan", "null", "none", "-", "\\n"}
_NO_NUMBER |= {"#div/0!", "#value!", "#ref!", "#num!", "#name?"}  # a spreadsheet's errors
_NOT_WORDS = {"": None, "?": None} | {
    spell(str(value)): value for value in (True, False) for spell in (str, str.lower, str.upper)
}
_REGION = re.compile(r"(?!NO|OK)[A-Z]{2}|EMEA|APAC|LATAM")
_PADDED = re.compile(r"0\d+")
_WHOLE = re.compile(r"-?[1-9]\d{,30}|0", re.ASCII)
_WHOLE_AS_FLOAT = re.compile(r"^(-?[1-9]\d*|0)\.0$")  # as pandas writes a column that has gaps
_UNITS, _GROUPING = "$€£¥% \xa0\u202f", "'\u2019 \xa0\u202f"
_NUMERALS = {
    point: re.compile(
        rf"[-+\u2212]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group}{_GROUPING}]\d{{3}})+)(?:[{point}]\d*)?"
        rf"|[{point}]\d+)(?:[eE][-+]?\d+)?",
        re.ASCII,
    )
    for point, group in (".,", ",.")
}
_AS_PYTHON = {p: str.maketrans(p + "\u2212", ".-", group + _GROUPING) for p, group in (".,", ",.")}
_decode_numbers = msgspec.json.Decoder(list[int | float]).decode

has_nulls = re.compile(rb"N(?:A\b|ULL\b|(?<=\\N))").search
mark_quoted = partial(re.compile(rb'"(?<!"")([A-Z]{2,5}|\\N)"(?!")').sub, b'"\\1\x1f"')
"""csv doesn't tell NA from "NA", so a quoted code gets a last character that `strip` removes."""


class AmbiguousNumberError(Exception):
    """Holds a column's name, and its cell that may have either decimal mark."""


def stripped(cells: Iterable[str]) -> list[str]:
    return list(map(str.strip, cells))


def whole_or_text(cell: str) -> int | str | None:
    return int(cell) if _WHOLE.fullmatch(cell) else cell or None


def is_numeric(cells: Sequence[str]) -> bool | None:
    """Whether most distinct cells are numbers, and not codes like 007. None if all are missing."""
    present, numerals = _numerals(cells)
    return 2 * len(numerals) >= len(present) and not _are_codes(numerals) if present else None


def _numerals(cells: Sequence[str]) -> tuple[set[str], list[str]]:
    """The distinct cells that aren't missing, and those of them that spell a number."""
    present = {cell.strip(_UNITS) for cell in set(cells) if cell.lower() not in _NO_NUMBER}
    return present, [c for c in present if any(n.fullmatch(c) for n in _NUMERALS.values())]


def _are_codes(numerals: list[str]) -> bool:
    return any(map(_PADDED.fullmatch, numerals)) and all(map(str.isdigit, numerals))


def _marks(cell: str) -> str:
    """The decimal marks with which a cell is a number."""
    return "".join(m for m, numeral in _NUMERALS.items() if numeral.fullmatch(cell.strip(_UNITS)))


class CellReader:
    """Takes a table's blocks in order, and keeps what the earlier ones showed of each column."""

    def __init__(self, names: Iterable[str], file: str, separator: str, reading: Reading) -> None:
        self._roles = {name: reading.role(name) for name in names}
        self._file, self._separator, self._reading = file, separator, reading
        self._is_numeric: dict[str, bool | None] = {}
        self._decimal: dict[str, str] = {}
        self._null_labels: frozenset[str] | None = None

    def values(self, columns: dict[str, Sequence[str]]) -> dict[str, Sequence[Any]]:
        cells = {name: stripped(column) for name, column in columns.items()}
        for name, role in self._roles.items():
            if self._is_numeric.get(name) is None:
                self._is_numeric[name] = role == "numeric" if role else is_numeric(cells[name])
                if not (role or self._is_numeric[name]) and _are_codes(_numerals(cells[name])[1]):
                    self._reading.categorical.add(name)
            if self._is_numeric[name] and name not in self._decimal:
                joined = "".join(cells[name])
                marks = set(map(_marks, set(cells[name]))) if "." in joined or "," in joined else ()
                if ("." in marks) != ("," in marks):
                    self._decimal[name] = "." if "." in marks else ","
        if (label := self._reading.options.label) in cells:
            cells[label] = self._without_nulls(columns[label])
        return {name: self._column(name, role, cells[name]) for name, role in self._roles.items()}

    def _column(self, name: str, role: str | None, cells: list[str]) -> Sequence[Any]:
        if role == "id" or self._is_numeric[name]:
            joined, mark = ",".join(cells), self._reading.form.decimal or self._decimal.get(name)
            if "".join(cells).isdigit() if role == "id" else mark == "." or "." not in joined:
                with suppress(msgspec.DecodeError):  # one call reads numbers as JSON spells them
                    if len(numbers := _decode_numbers(f"[{joined}]")) == len(cells):
                        return numbers
            convert = whole_or_text if role == "id" else partial(self._number, name, mark)
            return list(map(cache(convert), cells))
        if role in ("categorical", "label") and ".0" in "".join(cells):
            cells = [_WHOLE_AS_FLOAT.sub(r"\1", cell) for cell in cells]
        is_text = role == "text" or _NOT_WORDS.keys().isdisjoint(cells)
        return cells if is_text else list(map(_NOT_WORDS.get, cells, cells))

    def _without_nulls(self, labels: Sequence[str]) -> list[str]:
        """An unquoted NA is a missing label, except beside regions such as EU."""
        distinct = {cell.strip(" ") for cell in set(labels)}
        if self._null_labels is None and distinct & _NULLS:
            has_regions = any(map(_REGION.fullmatch, distinct - _NULLS))
            self._null_labels = _NULLS - {"NA"} if has_regions else _NULLS
            for null in sorted(distinct & self._null_labels):
                log.warning("%s: %s is taken as no label; quote it for a class", self._file, null)
        nulls = self._null_labels or ()
        return ["" if cell.strip(" ") in nulls else cell.strip() for cell in labels]

    def _number(self, name: str, mark: str | None, cell: str) -> object:
        """A cell that is no number stays as it is, for the model to read."""
        if cell.lower() in _NO_NUMBER:
            return None
        if _WHOLE.fullmatch(cell):
            return int(cell)
        bare, marks = cell.strip(_UNITS), _marks(cell)
        if (bare != cell and mark != ",") or _PADDED.fullmatch(cell):
            return cell
        numbers = {m: float(bare.translate(_AS_PYTHON[m])) for m in marks if mark in (None, m)}
        if len(set(numbers.values())) > 1:
            return numbers[self._assumed_mark(name, cell)]
        return next(filter(math.isfinite, numbers.values()), _NOT_WORDS.get(cell, cell))

    def _assumed_mark(self, name: str, cell: str) -> str:
        """For a cell such as 1.234 in a column that leaves its decimal mark open."""
        if len(others := set(self._decimal.values())) != 1:
            if self._separator == ";" or "," in cell:
                raise AmbiguousNumberError(name, cell)
            if self._separator != ",":
                taken = f"the dots in {quote(name)} are taken as decimal marks"
                log.warning("%s: %s; see --decimal", self._file, taken)
            others = {"."}
        return self._decimal.setdefault(name, others.pop())
