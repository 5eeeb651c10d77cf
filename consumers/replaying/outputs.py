"""The files that a run writes. Each appears whole or not at all, and never replaces an input."""

import gzip
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import IO

import msgspec

from streamnb.model_file import replacing

from ..errors import UsageError
from ..logs import recordings
from ..logs.source import Path
from ..step.step import Outcome

Observer = Callable[[Outcome], object]
encode_lines = msgspec.json.Encoder().encode_lines


def check_distinct(inputs: Iterable[Path | None], outputs: Mapping[str, Path | None]) -> None:
    taken = {_identity(path): "an input" for path in inputs if path is not None}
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


def open_outputs(stack: ExitStack, out: Path | None, rejects: Path | None) -> list[Observer]:
    observers: list[Observer] = []
    if out is not None:
        predictions = stack.enter_context(writing(out))
        observers.append(lambda outcome: predictions.write(encode_lines(outcome.predictions())))
    if rejects is not None:
        rejected = stack.enter_context(writing(rejects))
        observers.append(
            lambda outcome: rejected.writelines(
                recordings.to_line(record, file=record.file, line=record.line, reason=reason)
                for record, _, reason in outcome.rejects
            )
        )
    return observers
