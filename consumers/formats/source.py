"""A log's bytes: unpacked, then as blocks, then as lines."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import filterfalse
from typing import IO, Any, NamedTuple

from streamnb import Limits
from streamnb.records import limit_fault

from ..errors import StreamError
from ..files import Path, is_hidden
from ..records import Malformed

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

BLOCK = 1 << 20
_CODECS: dict[str, tuple[bytes, Callable[[Any], Any]]] = {
    "gzip": (rb"\x1f\x8b", gzip.open),
    "bzip2": (rb"BZh\d(1AY|\x17)", bz2.open),
    "xz": (rb"\xfd7zXZ", lzma.open),
    "zstd": (rb"\(\xb5/\xfd", zstd.open),
}
_DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError, zstd.ZstdError)
Read = Callable[[Any, str], Iterator[Any]]
"""Is given an open file and its name."""
Numbered = tuple[Sequence[int], Sequence[Any]]
"""Line numbers, and the values that start on them."""


class Lines(NamedTuple):
    first: int
    """The number of the first line."""
    lines: list[Any]
    """Each with its ending. One that is too long is `Malformed`."""


def name_of(path: Path) -> str:
    return "stdin" if path == "-" else os.fspath(path)


def read_files(path: Path, advance: Callable[[int], object], read: Read) -> Iterator[Any]:
    """`read` a file, or each file in a zip archive. `advance` is told of the bytes read."""
    with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as raw:
        name, file = name_of(path), io.BufferedReader(_Counted(raw, advance))
        is_zip = file.peek().startswith(b"PK\x03\x04")
        yield from (_read_zip if is_zip else _read_decompressed)(file, name, read)


def _read_zip(file: Any, name: str, read: Read) -> Iterator[Any]:
    try:
        with seekable(file) as copy, zipfile.ZipFile(copy) as archive:
            if {"[Content_Types].xml", "mimetype"} & set(members := archive.namelist()):
                raise StreamError(f"{name}: a workbook: save the table as CSV")
            for member in sorted(filterfalse(is_hidden, members)):
                yield from _read_decompressed(archive.open(member), f"{name}/{member}", read)
    except (*_DAMAGE, zipfile.BadZipFile, RuntimeError) as error:  # RuntimeError: a password
        raise StreamError(f"{name}: damaged or locked zip archive or workbook: {error}") from None


def _read_decompressed(file: Any, name: str, read: Read) -> Iterator[Any]:
    for codec, (magic, open_codec) in _CODECS.items():
        if re.match(magic, file.peek(10)):
            try:
                yield from read(content := open_codec(file), name)
                content.read(1)  # raises if `read` took a file that is cut short for a whole one
            except _DAMAGE as error:
                raise StreamError(f"{name}: damaged {codec} file: {error}") from None
            return
    yield from read(file, name)


@contextmanager
def seekable(file: IO[bytes]) -> Iterator[IO[bytes]]:
    """A temporary copy, for formats that are read from their end, which a pipe can't be."""
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(file, copy, BLOCK)
        yield copy


class _Counted(io.RawIOBase):
    def __init__(self, file: Any, advance: Callable[[int], object]) -> None:
        self._file, self._advance = file, advance

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._advance(size := self._file.readinto(buffer))
        return int(size)


def utf8_blocks(file: IO[bytes], name: str, encoding: str) -> Iterator[bytes]:
    """UTF-8 passes through unchecked, so that one bad byte costs only its own record."""
    blocks = iter(lambda: file.read(BLOCK), b"")
    is_utf8 = codecs.lookup(encoding).name == "utf-8"
    try:
        yield from blocks if is_utf8 else map(str.encode, codecs.iterdecode(blocks, encoding))
    except UnicodeError as error:
        raise StreamError(f"{name}: not in the --encoding {encoding}: {error}") from None


def decoded(value: Any) -> Any:
    """Bytes as text. Any that aren't UTF-8 are spelt as escapes."""
    return value.decode(errors="backslashreplace") if type(value) is bytes else value


def split_lines(blocks: Iterable[bytes], limits: Limits, longest: int) -> Iterator[Lines]:
    """Holds at most `longest` bytes of any line, so a file with no line ends costs no memory."""
    first, rest, size = 1, b"", 0

    def checked(line: bytes, size: int) -> bytes | Malformed:
        reason = limit_fault(limits, "event_bytes", f"the line is {size} bytes")
        return line if size <= longest + 2 else Malformed(line[:1000], reason)

    for block in blocks:
        data = rest + block
        # `readlines` knows only LF, and is several times as fast.
        lines = data.splitlines(keepends=True) if b"\r" in data else io.BytesIO(data).readlines()
        if b"\xef" in data:  # files that were joined each bring their byte-order mark
            lines = [line.removeprefix(codecs.BOM_UTF8) for line in lines]
        sizes = list(map(len, lines))
        sizes[0] += size - len(rest)
        # The last line may go on, and so may its ending if that is the first half of CR LF.
        rest, size = (b"", 0) if lines[-1].endswith(b"\n") else (lines.pop(), sizes.pop())
        if size > longest + 2 and len(rest) > 1000:
            rest = rest[:1000] + rest[-1:]
        if lines:
            yield Lines(first, list(map(checked, lines, sizes)) if max(sizes) > longest else lines)
            first += len(lines)
    if rest:
        yield Lines(first, [checked(rest, size)])
