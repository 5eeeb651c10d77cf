"""A log's bytes, as blocks and as lines."""

import codecs
import gzip
import io
import os
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import Any, NamedTuple

from streamnb import Limits
from streamnb.records import limit_fault

from ..errors import StreamError
from ..files import Path
from ..records import Malformed

BLOCK = 1 << 20


class Lines(NamedTuple):
    first: int
    """The number of the first line."""
    lines: list[Any]
    """Each with its ending. One that is too long is `Malformed`."""


def read_blocks(path: Path, advance: Callable[[int], object]) -> Iterator[bytes]:
    """The content of a file or of "-", unzipped. `advance` is told of the bytes read from disk."""
    with ExitStack() as stack:
        raw: Any = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
        counted = io.BufferedReader(_Counted(raw, advance))
        file = gzip.GzipFile(fileobj=counted) if counted.peek(2)[:2] == b"\x1f\x8b" else counted
        try:
            yield from iter(lambda: file.read(BLOCK), b"")
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise StreamError(f"{name_of(path)}: damaged gzip file: {error}") from None


class _Counted(io.RawIOBase):
    def __init__(self, file: io.BufferedIOBase, advance: Callable[[int], object]) -> None:
        self._file, self._advance = file, advance

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = self._file.readinto(buffer)
        self._advance(size)
        return size


def name_of(path: Path) -> str:
    return "stdin" if path == "-" else os.fspath(path)


def as_utf8(blocks: Iterator[bytes], encoding: str, name: str) -> Iterator[bytes]:
    """UTF-8 passes through unchecked, so that one bad byte costs only its own record."""
    if codecs.lookup(encoding).name == "utf-8":
        yield from blocks
        return
    try:
        yield from map(str.encode, codecs.iterdecode(blocks, encoding))
    except UnicodeError as error:
        raise StreamError(f"{name}: not in the --encoding {encoding}: {error}") from None


def split_lines(blocks: Iterable[bytes], limits: Limits, longest: int) -> Iterator[Lines]:
    """Holds at most `longest` bytes of any line, so a file with no line ends costs no memory."""
    first, rest, size = 1, b"", 0

    def whole(line: bytes, size: int) -> bytes | Malformed:
        reason = limit_fault(limits, "event_bytes", f"the line is {size} bytes")
        return line if size <= longest + 2 else Malformed(line[:1000], reason)

    for block in blocks:
        data = rest + block
        # `readlines` knows only LF, and is several times as fast.
        lines = data.splitlines(keepends=True) if b"\r" in data else io.BytesIO(data).readlines()
        sizes = list(map(len, lines))
        sizes[0] += size - len(rest)
        # The last line may go on, and so may its ending if that is the first half of CR LF.
        rest, size = (b"", 0) if lines[-1].endswith(b"\n") else (lines.pop(), sizes.pop())
        if size > longest + 2 and len(rest) > 1000:
            rest = rest[:1000] + rest[-1:]
        if lines:
            yield Lines(first, list(map(whole, lines, sizes)) if max(sizes) > longest else lines)
            first += len(lines)
    if rest:
        yield Lines(first, [whole(rest, size)])
