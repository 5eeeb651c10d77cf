"""Finds a table's header among its first rows."""

import logging
from typing import Any

from streamnb.records import quote

from ..errors import StreamError
from ..records import Malformed
from .cells import is_numeral, is_numeric
from .settings import Reading

log = logging.getLogger("streamnb")
_MOST_TITLE_ROWS, _SAMPLE = 20, 2000


def header_row(rows: list[Any], numbers: list[int], name: str, reading: Reading) -> int:
    """The header is the row that names the label, or else the first that fills the width."""
    sample = [[cell.strip() for cell in row] if type(row) is list else [] for row in rows[:_SAMPLE]]
    filled = [sum(map(bool, row)) for row in sample[:_MOST_TITLE_ROWS]]
    label = reading.options.label.casefold()
    full = [at for at, cells in enumerate(filled) if 3 * cells > 2 * max(filled)]
    named = [at for at in full if label in map(str.casefold, sample[at])]
    at = (named or full or [0])[0]
    for row, number in zip(rows[: at + 1], numbers, strict=False):
        if type(row) is Malformed:
            raise StreamError(f"{name}, line {number}: {row.fault}")
    body = [row for row in sample[at + 1 :] if len(row) == len(sample[at])]
    if not named and (cell := _data_among(sample[at], body)):
        raise StreamError(
            f"{name}, line {numbers[at]}: {quote(cell)} looks like data, not a column's name: "
            "name the columns of a file that has no header with --columns"
        )
    if at:
        log.info("%s: the header is on line %d", name, numbers[at])
    return at


def _data_among(header: list[str], body: list[list[str]]) -> str | None:
    for cell, column in zip(header, zip(*body, strict=True), strict=False):
        repeats = column.count(cell) > sum(row == header for row in body)
        if cell and (repeats or (is_numeral(cell) and is_numeric(column))):
            return cell
    return None
