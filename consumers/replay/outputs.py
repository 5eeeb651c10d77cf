"""Writes a replay's predictions and rejects."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import IO

import msgspec

from ..files import Path, writing
from ..formats import recordings
from ..options import Options
from ..processing.outcome import Outcome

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
    if not options.explain:  # --expect turns explanations on, but they are written only if asked
        batch = outcome.batch._replace(explanations=[None] * len(outcome.ids))
        outcome = replace(outcome, batch=batch)
    file.write(_encode_lines(outcome.predictions()))


def _write_rejects(file: IO[bytes], outcome: Outcome) -> None:
    for record, fault, _ in outcome.rejects:
        place = {"file": record.file, "line": record.line}
        field = None if fault.field is None else str(fault.field)
        why = {"code": fault.code, "field": field, "reason": str(fault)}
        file.write(recordings.to_line(record, **place, **why))
