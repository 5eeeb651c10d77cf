"""Writes a replay's predictions and rejects."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import IO

import msgspec

from ..files import Path, writing
from ..logs import recordings
from ..options import Options
from ..step.outcome import Outcome

Observer = Callable[[Outcome], object]
_encode_lines = msgspec.json.Encoder().encode_lines


def open_outputs(
    stack: ExitStack, out: Path | None, rejects: Path | None, options: Options
) -> list[Observer]:
    observers: list[Observer] = []
    if out is not None:
        observers.append(partial(_write_predictions, stack.enter_context(writing(out)), options))
    if rejects is not None:
        observers.append(partial(_write_rejects, stack.enter_context(writing(rejects))))
    return observers


def _write_predictions(file: IO[bytes], options: Options, outcome: Outcome) -> None:
    verdicts = outcome.verdicts
    if not options.explain:  # --expect has its own use for them
        verdicts = verdicts._replace(explanations=[None] * len(outcome.ids))
    file.write(_encode_lines(verdicts.predictions(outcome.ids, outcome.records)))


def _write_rejects(file: IO[bytes], outcome: Outcome) -> None:
    for record, reason, _ in outcome.rejects:
        file.write(recordings.to_line(record, file=record.file, line=record.line, reason=reason))
