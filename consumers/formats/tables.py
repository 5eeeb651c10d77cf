"""Tables as people save them: each row below the header becomes an event."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from streamnb.records import Fault, quote

from ..errors import StreamError
from ..records import Columns, Malformed
from .cells import AmbiguousNumberError, CellReader, stripped
from .delimited import Rows, RowSplitter, find_separator
from .header import pop_header
from .settings import Reading
from .source import Lines, Numbered


def table(blocks: Iterator[Lines], name: str, reading: Reading) -> Iterator[Numbered]:
    head = next(blocks)
    separator, reader = find_separator(head.lines, reading), None
    splitter = RowSplitter(name, separator, reading.limits.event_bytes)
    for block in chain([head], blocks, [None]):
        data = reader and block and splitter.regular(block.lines)
        if reader and block and data and (events := reader.regular(data)):
            yield range(block.first, block.first + len(events)), events
            continue
        rows = {number: row for number, row in splitter.rows(block).items() if _is_filled(row)}
        if reader is None and rows:
            reader = _RowReader(pop_header(rows, name, reading), name, separator, reading)
        if reader:
            yield reader.events(rows)


def _is_filled(row: Any) -> object:
    return row and (type(row) is Malformed or row[0].strip() or "".join(row).strip())


class _RowReader:
    def __init__(self, header: list[str], file: str, separator: str, reading: Reading) -> None:
        self._file, self._separator, self._width = file, separator, len(header)
        self._names = reading.field_names(header, file)
        self._header = [cell.casefold() for cell in header if cell]
        self._all_names = set(map(str.casefold, header))
        self._cells = CellReader(self._names, file, separator, reading)

    def regular(self, data: bytes) -> Columns | None:
        """The events of a block with no odd row, which Arrow splits several times as fast."""
        from .arrow_columns import split_columns, spread

        with suppress(ValueError, AmbiguousNumberError):  # `events` will say why
            split = split_columns(data, self._separator, self._width)
            may_have_blank_row = all("" in stripped(distinct) for distinct, _ in split)
            if not (may_have_blank_row or self._may_have_header(split[0][0])):
                values = self._cells.values({n: split[at][0] for n, at in self._names.items()})
                columns = {n: spread(values[n], split[at][1]) for n, at in self._names.items()}
                return Columns(dict(columns), len(split[0][1]))
        return None

    def events(self, rows: Rows) -> Numbered:
        fit_all = self._may_have_header([row[0] for row in rows.values() if type(row) is list])
        for number, row in rows.items():
            if type(row) is list and (fit_all or len(row) != self._width):
                rows[number] = self._fitted(row, number)
        whole = {number: row for number, row in rows.items() if type(row) is list}
        by_column = list(zip(*whole.values(), strict=True)) or [()] * self._width
        try:
            values = self._cells.values({name: by_column[at] for name, at in self._names.items()})
        except AmbiguousNumberError as error:
            name, cell = error.args
            number = list(whole)[stripped(by_column[self._names[name]]).index(cell)]
            raise StreamError(
                f"{self._file}, line {number}: {quote(cell)} in {quote(name)} may have a decimal "
                "mark or a thousands mark: give --decimal . or --decimal ,"
            ) from None
        events, numbers = Columns(values, len(whole)), [n for n, row in rows.items() if row]
        if len(numbers) == len(whole):
            return numbers, events
        each = iter(events)
        return numbers, [next(each) if number in whole else rows[number] for number in numbers]

    def _may_have_header(self, first_cells: list[str]) -> bool:
        return not self._all_names.isdisjoint(map(str.casefold, stripped(first_cells)))

    def _fitted(self, row: list[str], number: int) -> list[str] | Malformed | None:
        """The row at the header's width, why it can't be, or None for a repeat of the header."""
        names = [cell.casefold() for cell in stripped(row) if cell]
        if names == self._header:
            return None
        if sorted(names) == sorted(self._header):
            raise StreamError(f"{self._file}, line {number}: a header with its columns reordered")
        if len(row) > max(self._names.values(), default=0) and not any(
            stripped(row[self._width :])
        ):
            return (row + [""] * self._width)[: self._width]
        reason = f"the row has {len(row)} cells, but there are {self._width} columns"
        return Malformed(self._separator.join(row).encode(), Fault("bad_row", reason))
