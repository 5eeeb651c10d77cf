"""Compares a replay's predictions with earlier ones."""

import dataclasses
import os
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from streamnb import Limits, Model
from streamnb.records import quote

from ..errors import StreamError
from ..files import Path
from ..formats.log_format import LogFormat
from ..formats.reading import read_logs
from ..formats.recordings import payload_of
from ..formats.settings import Reading
from ..model_choice import default_model
from ..options import Options
from ..processing.outcome import Outcome
from ..processing.predictions import Prediction
from ..processing.roles import join_key
from ..records import Record
from .replay import Source, Summary, paths_of, replay, run

TOLERANCE = 1e-9
_SHOWN, _SHARES = 5, 3
# How far out of step the two sides may get, and still be matched up.
_WINDOW = 50_000


class _Expected(msgspec.Struct, gc=False):
    prediction: str | None
    proba: dict[str, float]
    id: Any = None
    partition: int | None = None
    offset: int | None = None


class GoldenComparison:
    """Matches predictions by id, or else by their event's place."""

    def __init__(self, path: Path, options: Options) -> None:
        self.options = dataclasses.replace(options, explain=options.explain or _SHARES)
        """What to replay with: a difference is shown with the features behind it."""
        self._path = os.fspath(path)
        self._unread = _read(path)
        self._ahead: OrderedDict[object, list[_Expected]] = OrderedDict()
        self._compared = self._different = 0
        self._shown: list[str] = []

    def see(self, outcome: Outcome) -> None:
        for row, prediction in enumerate(outcome.predictions()):
            self._compared += 1
            if not _agree(expected := self._take(_key(prediction)), prediction):
                self._note(expected, prediction, outcome.records.at(row))

    def differences(self) -> str | None:
        """Call it once, at the end."""
        for left in (*self._ahead.values(), self._unread):
            for expected in left:
                self._note(expected, None, None)
        if not self._different:
            return None
        head = f"{self._different:,} of {self._compared:,} predictions differ from {self._path}"
        return "\n".join([head, *self._shown])

    def _take(self, key: object) -> _Expected | None:
        while key not in self._ahead and (expected := next(self._unread, None)) is not None:
            self._ahead.setdefault(_key(expected), []).append(expected)
            if len(self._ahead) >= _WINDOW:
                break
        if key not in self._ahead:
            while len(self._ahead) > 2 * _WINDOW:
                for stale in self._ahead.popitem(last=False)[1]:
                    self._note(stale, None, None)
            return None
        found = self._ahead[key].pop(0)
        if not self._ahead[key]:
            del self._ahead[key]
        return found

    def _note(
        self, expected: _Expected | None, found: Prediction | None, record: Record | None
    ) -> None:
        self._different += 1
        self._compared += found is None
        if self._different > _SHOWN:
            return
        if found is not None and record is not None:
            event = (payload_of(record) or b"")[:300].decode(errors="replace")
            self._shown.append(f"\n{record.place()}: {repr(event)[1:-1]}")
        elif expected is not None:
            self._shown.append(f"\nid {quote(expected.id)}, offset {expected.offset}")
        self._shown += [f"  expected  {_answer(expected)}", f"  found     {_answer(found)}"]
        if found is not None and found.explanation:
            shares = ", ".join(
                f"{quote(name)} {share:+.3f}" for name, share in found.explanation.items()
            )
            self._shown.append(f"  because   {shares}")


def naive_hint(argument: str) -> str:
    """For a comparison that failed with the default model, since 0.1.0 had another default."""
    return f"The default model is adaptive: if naive wrote the expected file, pass {argument}."


def verify(
    logs: Path | Sequence[Path],
    expected: Path,
    model: Model | None = None,
    options: Options = Options(),
    *,
    form: LogFormat = LogFormat(),
    labels: Path | Sequence[Path] = (),
    delay: int = 0,
    update: bool = False,
) -> Summary:
    """Replay `logs`, and raise AssertionError unless the predictions are those in `expected`.

    With `update`, or STREAMNB_UPDATE=1 in the environment, it writes `expected` instead.
    """
    __tracebackhide__ = True
    if update or os.environ.get("STREAMNB_UPDATE") == "1":
        return replay(logs, model, options, form=form, labels=labels, delay=delay, out=expected)
    if not os.path.exists(expected):
        raise AssertionError(f"{expected} does not exist: run with STREAMNB_UPDATE=1 to write it")
    source, comparison = (
        Source(paths_of(logs), form, paths_of(labels), delay),
        GoldenComparison(expected, options),
    )
    summary = run(
        source, {"": model or default_model()}, comparison.options, {"": [comparison.see]}
    )[""]
    if differences := comparison.differences():
        hint = "" if model else f" {naive_hint('NaiveBayes()')}"
        advice = f"If that is intended, run with STREAMNB_UPDATE=1.{hint}"
        raise AssertionError(f"{differences}\n\n{advice}")
    return summary


def _read(path: Path) -> Iterator[_Expected]:
    decode = msgspec.json.Decoder(_Expected).decode
    for records in read_logs([path], Reading(LogFormat(), Options(), Limits())):
        for at, value in enumerate(records.values):
            try:
                yield decode(value)
            except (TypeError, ValueError) as error:
                raise StreamError(f"{records.at(at).place()}: not a prediction: {error}") from None


def _key(prediction: _Expected | Prediction) -> object:
    return (
        (prediction.partition or 0, prediction.offset)
        if prediction.id is None
        else join_key(prediction.id)
    )


def _agree(expected: _Expected | None, found: Prediction) -> bool:
    if expected is None or expected.prediction != found.prediction:
        return False
    return expected.proba == found.proba or (
        expected.proba.keys() == found.proba.keys()
        and all(abs(p - found.proba[name]) <= TOLERANCE for name, p in expected.proba.items())
    )


def _answer(prediction: _Expected | Prediction | None) -> str:
    if prediction is None:
        return "no prediction"
    likeliest = sorted(prediction.proba.items(), key=lambda item: -item[1])[:_SHARES]
    proba = ", ".join(f"{quote(name)} {p:.10g}" for name, p in likeliest)
    return f"{quote(prediction.prediction)} ({proba})"
