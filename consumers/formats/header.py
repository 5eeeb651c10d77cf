"""Finds a table's header among its first rows."""

import logging
from itertools import islice

from streamnb.records import quote

from ..errors import StreamError
from ..records import Malformed
from .cells import is_numeric, stripped
from .delimited import Rows
from .settings import Reading

log = logging.getLogger("streamnb")
_MOST_TITLE_ROWS, _SAMPLE = 20, 2000


def pop_header(rows: Rows, name: str, reading: Reading) -> list[str]:
    """Take out any titles, and the row that names the label or else first fills the width."""
    sample = [
        stripped(row) if type(row) is list else [""] for row in islice(rows.values(), _SAMPLE)
    ]
    if given := list(reading.form.columns or ()):
        if 2 * len(set(given) & set(sample[0])) > len(given):  # the file has a header after all
            del rows[min(rows)]
        return given
    # The first cell counts even when it is empty, as it is above row names.
    filled = [1 + sum(map(bool, row[1:])) for row in sample[:_MOST_TITLE_ROWS]]
    full = [at for at, cells in enumerate(filled) if 3 * cells >= 2 * max(filled)]
    named = [at for at in full if reading.options.label.casefold() in map(str.casefold, sample[at])]
    at = (named or [at for at in full if 3 * filled[at] > 2 * max(filled)])[0]
    for number in list(rows)[: at + 1]:
        if type(row := rows.pop(number)) is Malformed:
            raise StreamError(f"{name}, line {number}: {row.fault}")
    header, body = sample[at], [row for row in sample[at + 1 :] if row != sample[at]]
    row_names = {row[0] for row in body if len(row) == len(header) + 1 and row[-1]}
    if 2 * len(row_names) > len(body):  # R gives them no cell in the header
        return ["", *header]
    columns = zip(*(row for row in body if len(row) == len(header)), strict=True)
    for cell, column in () if named else zip(header, columns, strict=False):
        if cell and (cell in column or (is_numeric([cell]) and is_numeric(column))):
            raise StreamError(
                f"{name}, line {number}: {quote(cell)} looks like data, not a column's name: "
                "name the columns of a file that has no header with --columns"
            )
    if at:
        log.info("%s: the header is on line %d", name, number)
    return header
