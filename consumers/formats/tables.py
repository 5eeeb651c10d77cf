"""Tables as people save them: finds the header, and turns each row into an event."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, count
from typing import Any

from streamnb.records import Fault, quote

from ..errors import StreamError
from ..records import Columns, Malformed
from ..selection import Selection
from .cells import MISSING, AmbiguousNumberError, Column, decimal_marks
from .delimited import NumberedRows, RowSplitter, find_dialect
from .header import header_row
from .json_logs import Numbered
from .settings import Reading
from .source import Lines

log = logging.getLogger("streamnb")


def table(blocks: Iterator[Lines], name: str, reading: Reading) -> Iterator[Numbered]:
    head = next(blocks)
    dialect = find_dialect(head.lines, reading)
    splitter, reader = RowSplitter(dialect, reading.limits.event_bytes), None
    for block in chain([head], blocks, [None]):
        if reader and block and splitter.is_plain(block) and (events := reader.plain(block.lines)):
            yield range(block.first, block.first + len(events)), events
            continue
        numbers, rows = _without_blanks(splitter.rows(block) if block else splitter.rest())
        if reader is None and rows:
            header = reading.form.columns
            if header is None:
                at = header_row(rows, numbers, name, reading)
                header, numbers, rows = rows[at], numbers[at + 1 :], rows[at + 1 :]
            reader = _RowReader(header, name, dialect["delimiter"], reading)
        if reader:
            yield reader.events(numbers, rows)


def _without_blanks(block: NumberedRows) -> NumberedRows:
    numbers, rows = block
    filled = [
        type(row) is Malformed or (row and (row[0].strip() or "".join(row).strip())) for row in rows
    ]
    if all(filled):
        return block
    kept = [index for index, is_filled in enumerate(filled) if is_filled]
    return [numbers[index] for index in kept], [rows[index] for index in kept]


class _RowReader:
    def __init__(self, header: Sequence[str], name: str, separator: str, reading: Reading) -> None:
        self._file, self._separator, self._decimal = name, separator, reading.form.decimal
        self._header = [cell.strip() for cell in header]
        names = reading.respelled(self._header)
        for column, times in Counter(filter(None, names)).items():
            if times > 1:
                raise StreamError(f"{name}: {times} columns are named {quote(column)}")
        self._columns = {
            at: Column(cell, _role(cell, reading)) for at, cell in enumerate(names) if cell
        }
        if "" in names[: max(self._columns, default=0)]:
            log.info("%s: a column with no name is left out", name)

    def events(self, numbers: list[int], rows: list[Any]) -> Numbered:
        width = len(self._header)
        broken: dict[int, Malformed] = {}
        if set(map(type, rows)) != {list} or set(map(len, rows)) != {width} or self._header in rows:
            numbers, rows, broken = self._mended(numbers, rows)
        if not rows:
            return [], []
        by_column = list(zip(*rows, strict=True))
        cells = {at: list(map(str.strip, by_column[at])) for at in self._columns}
        self._settle(cells)
        columns = []
        for at, column in self._columns.items():
            try:
                columns.append(column.values(cells[at]))
            except AmbiguousNumberError as error:
                raise StreamError(
                    f"{self._file}, line {numbers[cells[at].index(str(error))]}: "
                    f"{quote(str(error))} in "
                    f"{quote(column.name)} may have a decimal mark or a thousands mark: "
                    "give --decimal . or --decimal ,"
                ) from None
            for row, reason in column.strays.items():
                broken.setdefault(
                    row,
                    Malformed(self._separator.join(rows[row]).encode(), Fault("bad_row", reason)),
                )
        events = self._named(columns, len(rows))
        return numbers, list(map(broken.get, count(), events)) if broken else events

    def _named(self, columns: Sequence[Sequence[Any]], size: int) -> Columns:
        names = [column.name for column in self._columns.values()]
        return Columns(dict(zip(names, columns, strict=True)), size)

    def plain(self, lines: list[bytes]) -> Columns | None:
        """The events of unquoted lines, typing each distinct cell once. None if any is odd."""
        from .arrow_columns import split_columns, spread

        split = split_columns(lines, self._separator, len(self._header))
        if (
            split is None
            or not self._columns
            or any(c.numeric is None for c in self._columns.values())
        ):
            return None
        cells = {at: list(map(str.strip, split[at][0])) for at in self._columns}
        may_have_blank_rows = all("" in distinct for distinct in cells.values())
        if may_have_blank_rows or all(self._header[at] in cells[at] for at in cells):
            return None
        self._settle(cells)
        try:
            columns = [spread(c.values(cells[at]), split[at][1]) for at, c in self._columns.items()]
        except AmbiguousNumberError:
            return None
        if any(column.strays for column in self._columns.values()):
            return None
        return self._named(columns, len(lines))

    def _mended(
        self, numbers: list[int], rows: list[Any]
    ) -> tuple[list[int], list[Any], dict[int, Malformed]]:
        """Drop repeats of the header, and put blanks in the place of rows that don't fit it."""
        width, named = len(self._header), max(self._columns, default=-1) + 1
        kept: list[int] = []
        fitted, broken = [], {}
        for number, row in zip(numbers, rows, strict=True):
            if row == self._header:
                continue
            if type(row) is Malformed:
                broken[len(kept)] = row
            elif len(row) < named or "".join(row[width:]).strip():
                reason = f"the row has {len(row)} cells, but there are {width} columns"
                broken[len(kept)] = Malformed(
                    self._separator.join(row).encode(), Fault("bad_row", reason)
                )
            fitted.append([""] * width if len(kept) in broken else (row + [""] * width)[:width])
            kept.append(number)
        return kept, fitted, broken

    def _settle(self, cells: dict[int, list[str]]) -> None:
        """Decide the kind and decimal mark of the columns that still lack them."""
        marks = {}
        for at, column in self._columns.items():
            if column.numeric is None:
                column.settle([cell for cell in cells[at] if cell not in MISSING])
            if column.numeric and column.decimal is None and column.role != "id":
                joined = "".join(cells[at])
                marks[at] = decimal_marks(cells[at]) if "." in joined or "," in joined else set()
        known = {self._columns[at].decimal for at in cells}.union(*marks.values()) - {None}
        for at, own in marks.items():
            evidence: set[Any] = own if len(own) == 1 else known
            if not evidence and self._separator != ";" and "," not in "".join(cells[at]):
                evidence = {"."} if "." in "".join(cells[at]) else set()
                if evidence and self._separator != "," and not self._decimal:
                    name = quote(self._columns[at].name)
                    log.warning(
                        "%s: the dots in %s are taken as decimal marks; see --decimal",
                        self._file,
                        name,
                    )
            self._columns[at].decimal = self._decimal or (
                min(evidence) if len(evidence) == 1 else None
            )


def _role(name: str, reading: Reading) -> str | None:
    options = reading.options
    if name in (options.id, options.label):
        return "id" if name == options.id else "label"
    if name == options.weight:
        return "numeric"

    is_used = Selection(options, reading.limits.depth).keeps(name) or name == reading.form.time
    return reading.declared_kind(name) if is_used else "ignored"
