"""Cuts the lines of a CSV or TSV file into rows of cells, with Python's csv module."""

import csv
import logging
import re
from collections import Counter
from contextlib import suppress
from itertools import pairwise
from typing import Any

from streamnb.records import Fault

from ..records import Malformed
from .cells import has_nulls, mark_quoted
from .settings import Reading
from .source import Lines

Rows = dict[int, Any]
"""By line number, a list of cells or `Malformed`."""

log = logging.getLogger("streamnb")
# Each quote opens a cell, closes it on the same line, or is doubled within it.
_WELL_QUOTED = rb'(?:[^"]*+(?<![^,\r\n])(?:"[^"\r\n]*+")++(?![^,\r\n]))*+[^"]*+'
_UNDECODED = re.compile("[\udc80-\udcff]")
_NOT_UTF8 = Fault("not_utf8", "the line is not UTF-8: name its --encoding, such as cp1252")


def find_separator(lines: list[Any], reading: Reading) -> str:
    """The one that sets the label's name apart, or else that the most lines agree on."""
    text = [line.decode(errors="replace") for line in lines[:200] if type(line) is bytes]
    label = reading.options.label.casefold()

    def fit(separator: str) -> tuple[bool, float]:
        with suppress(csv.Error, IndexError):
            rows = list(filter(None, csv.reader(text, delimiter=separator)))
            width, agreeing = Counter(map(len, rows)).most_common(1)[0]
            if width > 1:
                return label in {c.strip().casefold() for row in rows[:20] for c in row}, agreeing
        return False, 0.5 * (separator == ",")

    # Excel's first line may name it, and R's write.table puts spaces between quoted names.
    stated = re.match(r'(?i)sep=(.)[\r\n]|"[^"]*"( )"[^",;\t|]+"', "".join(text[:1]))
    return reading.form.separator or (stated[1] or stated[2] if stated else max("\t;,|", key=fit))


class RowSplitter:
    """Takes blocks of lines in order. A row may span two."""

    def __init__(self, file: str, separator: str, longest: int) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), longest))
        self._unfinished: list[Any] = []
        self._dialect: dict[str, Any] = {"delimiter": separator, "skipinitialspace": True}
        self._padding = re.compile(rf'(?<=") +(?={re.escape(separator)}|[\r\n]*$)')
        self._may_lack_quoting, self._next = separator == "\t", 1
        self._file, self._separator, self._has_warned = file, separator.encode(), False

    def regular(self, lines: list[Any]) -> bytes | None:
        """The lines joined, if each is one row and every CSV parser would read its quotes alike."""
        if self._unfinished or set(map(type, lines)) != {bytes}:
            return None
        if b'"' not in (data := b"".join(lines)):
            return data
        is_quoted = not self._may_lack_quoting and "quoting" not in self._dialect
        if is_quoted and re.fullmatch(_WELL_QUOTED.replace(b",", re.escape(self._separator)), data):
            return mark_quoted(data) if has_nulls(data) else data
        return None

    def rows(self, block: Lines | None) -> Rows:
        """Give None at the end of the file."""
        first, more = block or (self._next, [])
        self._next, first = first + len(more), first - len(self._unfinished)
        lines = self._unfinished + more
        rows, used = self._split(lines, first, is_last=block is None)
        # Spreadsheets quote TSV properly, and databases not at all. The first quotes tell which.
        if self._may_lack_quoting and any(b'"' in line for line in lines[:used]):
            self._may_lack_quoting = False
            if any(type(r) is Malformed and r.fault.code == "bad_quote" for r in rows.values()):
                self._dialect["quoting"] = csv.QUOTE_NONE
                rows, used = self._split(lines, first, is_last=True)
        for start, stop in pairwise([*rows, first + used]) if len(rows) < used else ():
            if stop - start > 2 and not self._has_warned:
                self._warn_if_rows(lines[start - first : stop - first], start, len(rows[start]))
        self._unfinished = lines[used:]
        return rows

    def _warn_if_rows(self, lines: list[Any], first: int, width: int) -> None:
        """Two stray quotes make one valid cell of all the rows between them."""
        if {line.count(self._separator) + 1 for line in lines} == {width} != {1}:
            self._has_warned, span = True, f"lines {first} to {first + len(lines) - 1}"
            log.warning("%s: quotes join %s, which look like rows, into one", self._file, span)

    def _split(self, lines: list[Any], first: int, is_last: bool) -> tuple[Rows, int]:
        """The rows, and how many lines they took. After a broken row, goes on at its next line."""
        raw = [b"" if type(line) is Malformed else line for line in lines]
        if "quoting" not in self._dialect and has_nulls(b"".join(raw)):
            raw = list(map(mark_quoted, raw))
        text = [line.decode("utf-8", "surrogateescape") for line in raw]
        rows: Rows = {}
        at = 0
        while at < len(text):
            start, rest = at, map(text.__getitem__, range(at, len(text)))
            reader = csv.reader(rest, strict=True, **self._dialect)
            try:
                for row in reader:
                    is_too_long = type(lines[at]) is Malformed
                    rows[first + at] = lines[at] if is_too_long else row
                    at = start + reader.line_num
            except csv.Error as error:
                last = start + reader.line_num - 1
                if last == len(text) - 1 and not is_last:
                    break  # the next block may close the quote
                if not (self._mend(text, at) or self._mend(text, last)):
                    fault = Fault("bad_quote", f"a quote is out of place: {error}")
                    rows[first + at], at = Malformed(lines[at].strip(), fault), at + 1
        for number, cells in () if all(map(str.isascii, text)) else rows.items():
            if type(cells) is list and _UNDECODED.search("".join(cells)):
                rows[number] = Malformed(lines[number - first].strip(), _NOT_UTF8)
        return rows, at

    def _mend(self, text: list[str], at: int) -> bool:
        """Allow spaces after a closing quote, and R's and Spark's backslash before an inner one."""
        line, text[at] = text[at], self._padding.sub("", text[at]).replace('\\"', '""')
        return text[at] != line
