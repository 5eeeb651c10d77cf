"""Cuts the lines of a CSV or TSV file into rows of cells."""

import csv
import re
from collections import Counter
from contextlib import suppress
from typing import Any

from streamnb.records import Fault

from ..records import Malformed
from .settings import Reading
from .source import Lines

Dialect = dict[str, Any]
NumberedRows = tuple[list[int], list[Any]]
"""Line numbers, and for each a list of cells or `Malformed`."""

_SEPARATORS = "\t;,|"
_SAMPLE = 200


def find_dialect(lines: list[Any], reading: Reading) -> Dialect:
    """The separator that sets the label's name apart or that most lines agree on,
    and whether quotes mean anything."""
    text = [line.decode(errors="replace") for line in lines if type(line) is bytes]
    if text and text[0].lower().startswith("sep=") and len(text[0].strip("\r\n")) == 5:
        separator = text[0][4]
    else:
        label = reading.options.label.casefold()
        separator = reading.form.separator or max(
            _SEPARATORS, key=lambda mark: _fit(text[:_SAMPLE], mark, label)
        )
    dialect = {"delimiter": separator, "skipinitialspace": True, "strict": True}
    if separator == "\t" and _quotes_are_text(text, dialect):
        dialect["quoting"] = csv.QUOTE_NONE
    return dialect


def _fit(lines: list[str], separator: str, label: str) -> tuple[bool, float]:
    try:
        rows = [row for row in csv.reader(lines, delimiter=separator) if row]
    except csv.Error:
        return False, 0
    width, agreeing = Counter(map(len, rows)).most_common(1)[0] if rows else (1, 0)
    if width == 1:
        return False, 0.5 * (separator == ",")
    return any(cell.strip().casefold() == label for row in rows[:20] for cell in row), agreeing


def _quotes_are_text(lines: list[str], dialect: Dialect) -> bool:
    """Databases write TSV with no quoting at all; spreadsheets quote properly."""
    reader = csv.reader(lines, **dialect)
    try:
        for _ in reader:
            pass
    except csv.Error:
        return reader.line_num < len(lines)
    return not any('"' in line for line in lines)


class RowSplitter:
    """Takes blocks of lines in order. A row may span two."""

    def __init__(self, dialect: Dialect, longest: int) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), longest))
        self._dialect, self._open = dialect, Lines(1, [])

    def is_plain(self, block: Lines) -> bool:
        """Whether separators and line ends are all the structure that a block has."""
        is_whole = not self._open.lines and set(map(type, block.lines)) == {bytes}
        return is_whole and b'"' not in b"".join(block.lines)

    def rows(self, block: Lines) -> NumberedRows:
        first, lines = block.first - len(self._open.lines), self._open.lines + block.lines
        with suppress(csv.Error, UnicodeDecodeError, TypeError):
            rows = list(csv.reader(map(bytes.decode, lines), **self._dialect))
            if len(rows) == len(lines):
                self._open = Lines(first, [])
                return list(range(first, first + len(lines))), rows
        numbered, rest = _one_by_one(lines, first, self._dialect, may_go_on=True)
        self._open = Lines(first + len(lines) - len(rest), rest)
        return numbered

    def rest(self) -> NumberedRows:
        return _one_by_one(self._open.lines, self._open.first, self._dialect, may_go_on=False)[0]


def _one_by_one(
    lines: list[Any], first: int, dialect: Dialect, may_go_on: bool
) -> tuple[NumberedRows, list[Any]]:
    """Rows that span lines or are broken. A stray quote costs only its own line."""
    numbers, rows, at, separator = [], [], 0, dialect["delimiter"].encode()
    widths = [line.count(separator) if type(line) is bytes else -1 for line in lines]
    usual = Counter(widths).most_common(1)[0][0] if lines else 0
    padded_quote = re.compile(rb'" +(?=%s|[\r\n]*$)' % re.escape(separator))
    while at < len(lines):
        reader = csv.reader((bytes.decode(lines[i]) for i in range(at, len(lines))), **dialect)
        row: Any
        try:
            row, size = next(reader), reader.line_num
            if (
                size > 1
                and usual
                and set(widths[at : at + size]) == {usual}
                and len(row) == usual + 1
            ):
                raise csv.Error("it would swallow whole rows")
        except (csv.Error, UnicodeDecodeError, TypeError) as error:
            if may_go_on and "unexpected end" in str(error):
                break
            if type(lines[at]) is bytes and padded_quote.search(lines[at]):
                lines[at] = padded_quote.sub(b'"', lines[at])
                continue
            reason = f"a quote is out of place: {error}"
            if isinstance(error, UnicodeDecodeError):
                reason = "the line is not UTF-8: name its --encoding, such as cp1252"
            row, size = lines[at], 1
            row = (
                row if type(row) is Malformed else Malformed(row.strip(), Fault("bad_row", reason))
            )
        numbers.append(first + at)
        rows.append(row)
        at += size
    return (numbers, rows), lines[at:]
