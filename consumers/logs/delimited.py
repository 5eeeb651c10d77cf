"""Cuts the lines of a CSV or TSV file into rows of cells."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from ..records import Malformed
from .source import Lines

Dialect = dict[str, Any]
NumberedRows = tuple[list[int], list[Any]]
"""Line numbers, and for each a list of cells or `Malformed`."""

_SEPARATORS = "\t;,|"
_SAMPLE = 200


def find_dialect(lines: list[Any]) -> Dialect:
    """The separator that most lines agree on, and whether quotes mean anything."""
    text = [line.decode(errors="replace") for line in lines if type(line) is bytes]
    if text and text[0].lower().startswith("sep=") and len(text[0].strip("\r\n")) == 5:
        separator = text[0][4]
    else:
        separator = max(_SEPARATORS, key=lambda candidate: _agreement(text[:_SAMPLE], candidate))
    dialect = {"delimiter": separator, "skipinitialspace": True, "strict": True}
    if separator == "\t" and _quotes_are_text(text, dialect):
        dialect["quoting"] = csv.QUOTE_NONE
    return dialect


def _agreement(lines: list[str], separator: str) -> float:
    try:
        widths = [len(row) for row in csv.reader(lines, delimiter=separator) if row]
    except csv.Error:
        return 0
    width, rows = Counter(widths).most_common(1)[0] if widths else (1, 0)
    return rows if width > 1 else 0.5 * (separator == ",")


def _quotes_are_text(lines: list[str], dialect: Dialect) -> bool:
    """Databases write TSV with no quoting at all; spreadsheets quote properly."""
    reader = csv.reader(lines, **dialect)
    try:
        for _ in reader:
            pass
    except csv.Error:
        return reader.line_num < len(lines)
    return not any('"' in line for line in lines)


def split_rows(blocks: Iterable[Lines], dialect: Dialect, longest: int) -> Iterator[NumberedRows]:
    csv.field_size_limit(max(csv.field_size_limit(), longest))
    first = 1
    open_row: list[Any] = []
    for _, lines in blocks:
        lines = open_row + lines
        try:
            rows = list(csv.reader(map(bytes.decode, lines), **dialect))
        except (csv.Error, UnicodeDecodeError, TypeError):
            rows = []
        if len(rows) == len(lines):
            numbers, open_row = list(range(first, first + len(lines))), []
        else:
            (numbers, rows), open_row = _one_by_one(lines, first, dialect, may_go_on=True)
        yield numbers, rows
        first += len(lines) - len(open_row)
    yield _one_by_one(open_row, first, dialect, may_go_on=False)[0]


def _one_by_one(
    lines: list[Any], first: int, dialect: Dialect, may_go_on: bool
) -> tuple[NumberedRows, list[Any]]:
    """Rows that span lines or are broken. A stray quote costs only its own line."""
    numbers, rows, at = [], [], 0
    while at < len(lines):
        reader = csv.reader((bytes.decode(lines[i]) for i in range(at, len(lines))), **dialect)
        row: Any
        try:
            row, size = next(reader), reader.line_num
        except (csv.Error, UnicodeDecodeError, TypeError) as error:
            if may_go_on and "unexpected end" in str(error):
                break
            reason = f"a quote is out of place: {error}"
            if isinstance(error, UnicodeDecodeError):
                reason = "the line is not UTF-8: name its --encoding, such as cp1252"
            row, size = lines[at], 1
            row = row if type(row) is Malformed else Malformed(row.strip(), reason)
        numbers.append(first + at)
        rows.append(row)
        at += size
    return (numbers, rows), lines[at:]
