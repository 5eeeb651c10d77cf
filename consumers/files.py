"""A command's output files. Each appears whole or not at all, and never replaces an input."""

import gzip
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import filterfalse
from typing import IO

from streamnb.records import replacing

from .errors import UsageError

Path = str | os.PathLike[str]


def files_in(paths: Iterable[Path]) -> Iterator[Path]:
    """Each path, or for a folder the files at any depth within it, in name order."""
    for path in paths:
        if path == "-" or not os.path.isdir(path):
            yield path
        else:
            names = sorted(filterfalse(is_hidden, os.listdir(path)))
            yield from files_in(os.path.join(path, name) for name in names)


def is_hidden(name: str) -> bool:
    """Whether a name in a folder or archive is bookkeeping, such as _SUCCESS or .part-0.crc."""
    return any(re.match(r"\.[^.]|_[^=]*$", part) for part in name.split("/"))


def check_distinct(inputs: Iterable[Path | None], outputs: Mapping[str, Path | None]) -> None:
    taken = {_identity(path): "an input" for path in files_in(filter(None, inputs))}
    for option, path in outputs.items():
        if path is None or path == "-" or (os.path.exists(path) and not os.path.isfile(path)):
            continue
        if (identity := _identity(path)) in taken:
            raise UsageError(
                f"--{option} would overwrite {os.fspath(path)}, which is {taken[identity]}"
            )
        if not os.path.isdir(os.path.dirname(path) or "."):
            raise UsageError(f"--{option}: there is no folder {os.path.dirname(path)}")
        taken[identity] = f"--{option} too"


def _identity(path: Path) -> object:
    try:
        status = os.stat(0 if path == "-" else path)
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino


@contextmanager
def writing(path: Path) -> Iterator[IO[bytes]]:
    """Stdout for "-", and gzip for a name that ends in .gz."""
    if path == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif os.fspath(path).endswith(".gz"):
        with replacing(path) as file, gzip.GzipFile("", "wb", 3, file, mtime=0) as zipped:
            yield zipped  # type: ignore[misc]
    else:
        with replacing(path) as file:
            yield file
