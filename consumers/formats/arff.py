"""Events in an ARFF file, as Weka, MOA and OpenML write it. River reads the rows."""

import io
import re
from collections.abc import Iterator
from itertools import chain, groupby, takewhile
from typing import Any

from river.stream import iter_arff

from streamnb.records import Fault

from ..errors import StreamError
from ..records import Columns, Malformed
from .settings import Reading
from .source import Numbered

_ATTRIBUTE = re.compile(r"""(?i)@attribute\s+(?:(['"])(.*?)(?<!\\)\1|([^\s{]+))\s*(.+)""")
_BAD_ROW = Fault("bad_row", "the row doesn't fit the @attribute lines, or is not UTF-8")


def arff(blocks: Iterator[Numbered], name: str, reading: Reading) -> Iterator[Numbered]:
    lines = chain.from_iterable(zip(*block, strict=True) for block in blocks)
    short = (line.decode(errors="replace") for _, line in lines if type(line) is bytes)
    above = takewhile(lambda line: not line.lower().startswith("@data"), short)
    attributes = list(filter(None, map(_ATTRIBUTE.match, above)))
    names = reading.field_names([found[2] or found[3] or "" for found in attributes], name)
    reading.categorical.update(n for n, at in names.items() if attributes[at][4].startswith("{"))
    # River gets each attribute by its number, since it can't read every way to quote a name.
    header = [f"@attribute a{at} {found[4]}" for at, found in enumerate(attributes)]
    header, keys = ["@relation r", *header, "@data"], [f"a{at}" for at in names.values()]
    try:
        list(iter_arff(io.StringIO("\n".join(header))))
    except (OSError, ValueError) as error:
        raise StreamError(f"{name}: can't read the ARFF header: {error}") from None
    rows = _rows((pair for pair in lines if pair[1][:1] != b"%"), header, keys)
    # Good rows go on as columns, a few thousand lines at a time, and bad ones as they are.
    for (_, is_whole), run in groupby(rows, lambda row: (row[0] // 4096, type(row[1]) is dict)):
        numbers, values = zip(*run, strict=True)
        if is_whole:
            cells = zip(names, zip(*map(dict.values, values), strict=True), strict=True)
            yield numbers, Columns(dict(cells), len(values))
        else:
            yield numbers, values


def _rows(lines: Iterator[tuple[int, Any]], header: list[str], keys: list[str]) -> Iterator[Any]:
    """River gets one row at a time, and starts again after a bad one."""
    pending: list[str] = []
    readers: dict[bool, Any] = {}
    for number, line in lines:
        try:
            pending[:] = [bytes.decode(line).removesuffix(",")]  # MOA ends each row with a comma
            if (sparse := line.startswith(b"{")) not in readers:
                rows: Any = chain(header, iter(pending.pop, None))
                readers[sparse] = iter_arff(rows, keys, sparse=sparse)  # it fills in only targets
            yield number, next(readers[sparse])[1]
        except (ValueError, TypeError, IndexError):
            readers.clear()
            yield number, line if type(line) is Malformed else Malformed(line, _BAD_ROW)
