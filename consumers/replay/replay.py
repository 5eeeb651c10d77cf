"""Test-then-train over logs, in constant memory."""

import dataclasses
import os
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

from tqdm import tqdm

from streamnb import Model
from streamnb.records import as_text

from ..errors import StreamError
from ..evaluation import caveats
from ..evaluation.diagnostics import Diagnostics
from ..evaluation.leaks import LeakFinder
from ..evaluation.scores import Scores
from ..evaluation.unknown_fields import UnknownFields
from ..files import Path, check_distinct, files_in
from ..formats.log_format import LogFormat
from ..formats.ordering import by_time
from ..formats.reading import read_logs
from ..formats.settings import Reading, reading_for
from ..formats.source import name_of
from ..formats.state_file import StateFile
from ..model_choice import default_model
from ..options import Options
from ..processing.entry_store import EntryStore, over_budget
from ..processing.joining import step_for
from ..processing.labels import class_named
from ..processing.outcome import Outcome
from ..processing.step import Step
from ..records import Peek, Records, log_rejects
from .outputs import Observer, open_outputs

Summary = dict[str, Any]


def replay(
    logs: Path | Sequence[Path],
    model: Model | None = None,
    options: Options = Options(),
    *,
    form: LogFormat = LogFormat(),
    labels: Path | Sequence[Path] = (),
    delay: int = 0,
    out: Path | None = None,
    rejects: Path | None = None,
) -> Summary:
    """Predict, then learn, each event of `logs`, and return what `replay --json` prints.

    `model` learns in place, and is a new `AdaptiveNB` by default. `labels` are logs of late labels,
    and `delay` holds inline labels back by that many events. `out` and `rejects` name files.
    """
    check_distinct([*paths_of(logs), *paths_of(labels)], {"out": out, "rejects": rejects})
    with ExitStack() as stack:
        observers = open_outputs(stack, out, rejects, options)
        source = Source(paths_of(logs), form, paths_of(labels), delay)
        return run(source, {"": model or default_model()}, options, {"": observers})[""]


@dataclasses.dataclass(frozen=True)
class Source:
    logs: Sequence[Path]
    form: LogFormat
    labels: Sequence[Path] = ()
    delay: int = 0
    progress: bool = False


def run(
    source: Source,
    models: Mapping[str, Model],
    options: Options,
    observers: Mapping[str, Sequence[Observer]],
) -> dict[str, Summary]:
    """One pass over the logs for any number of models."""
    options = _completed(options, source)
    runs = {
        name: _ModelRun(step_for(model, options, source.delay)) for name, model in models.items()
    }
    first, diagnostics, started = next(iter(runs.values())), Diagnostics(), time.perf_counter()
    reading = reading_for(list(models.values()), options, source.form)
    peek = first.step.reader.peek
    unknown_fields = UnknownFields(options, first.model, peek)
    leak_finder, n_records = LeakFinder(), 0
    files = files_in((*source.logs, *source.labels))
    sizes = [0 if path == "-" else os.path.getsize(path) for path in files]
    hidden = None if source.progress else True  # None hides it where stderr is no terminal
    bar = tqdm(total=sum(sizes) or None, unit="B", unit_scale=True, leave=False, disable=hidden)
    with bar, ExitStack() as state_files:
        for buffer in (buffer for one in runs.values() for buffer in one.step.buffers.values()):
            buffer.store = EntryStore(state_files.enter_context(closing(StateFile())))
        read = partial(_read, reading=reading, advance=bar.update, runs=runs.values())
        for records in _with_end(_records(source, options, read, peek), runs.values()):
            n_records += 0 if records is None else records.size
            for name, one in runs.items():
                outcome = one.step.finish() if records is None else one.step.process(records)
                if one is first:
                    unknown_fields.see(records)
                    leak_finder.see(outcome.lesson())
                    log_rejects(outcome.rejects, one.counters["rejected"])
                for observe in (one.see, *observers.get(name, ())):
                    observe(outcome)
            diagnostics.watch(first.model, last=records is None)
    if not any(one.counters["predicted"] for one in runs.values()):
        names = ", ".join(map(name_of, source.logs))
        raise StreamError(f"{names}: no usable event ({first.counters['rejected']} rejected)")
    unknown_fields.conclude(
        first.model, any_label=any(one.scores.confusion for one in runs.values())
    )
    positive = class_named(options.positive, list(map(as_text, first.model.classes_)))
    leaks, seconds = leak_finder.leaks(positive), time.perf_counter() - started
    return {name: one.summary(n_records, leaks, seconds) for name, one in runs.items()}


class _ModelRun:
    def __init__(self, step: Step) -> None:
        self.step, self.model = step, step.learner.model
        self.scores = Scores(step.options.positive, self.model.schema.limits.classes)
        self.counters: Counter[str] = Counter()
        self._earlier_evictions = self.model.evictions

    def see(self, outcome: Outcome) -> None:
        self.scores.add(outcome.scored)
        self.counters += outcome.counters
        for store in over_budget([buffer.store for buffer in self.step.buffers.values()]):
            store.spill()

    def summary(self, n_records: int, leaks: dict[str, float], seconds: float) -> Summary:
        counters, joined = self.counters, {}
        if self.step.options.has_late_labels:
            joined = {"waiting": sum(one.state.waiting for one in self.step.buffers.values())}
            joined |= {name: counters[name] for name in _JOIN_COUNTS}
        kinds = {
            str(name): feature.kind for name, feature in self.model.describe_features().items()
        }
        scores, rejected = self.scores.summary(), counters["rejected"]
        # Late labels are records but not events, and an envelope is one record of many events.
        judged = max(n_records - counters["tombstones"], counters["predicted"] + rejected)
        warnings = [
            *caveats.mostly_rejected(rejected, judged),
            *caveats.one_class(self.model, counters["predicted"] - scores["labelled"]),
            *caveats.clashing_labels(self.model),
            *caveats.likely_leaks(leaks),
            *caveats.unlearnt(counters["conflicts"], self.model),
        ]
        return {
            "events": counters["predicted"],
            "rejected": counters["rejected"],
            "tombstones": counters["tombstones"],
            "no_prediction": counters["no_prediction"],
            **scores,
            **({"late_labels": joined} if joined else {}),
            "features": kinds,
            "evictions": {
                what: count - self._earlier_evictions[what]
                for what, count in self.model.evictions.items()
            },
            "warnings": warnings,
            "seconds": seconds,
        }


_JOIN_COUNTS = (
    "expired",
    "evicted",
    "unmatched_labels",
    "repeated_labels",
    "corrected_labels",
    "without_id",
    "conflicts",
)


def _completed(options: Options, source: Source) -> Options:
    if source.labels:
        options = dataclasses.replace(options, labels_topic=options.labels_topic or "labels")
    return dataclasses.replace(options, ignore=(*options.ignore, *source.form.time))


def _read(
    logs: Sequence[Path], reading: Reading, advance: Any, runs: Iterable[_ModelRun]
) -> Iterator[Records]:
    """The logs' records. Each model is told of the columns that have a categorical type."""
    for records in read_logs(logs, reading, advance):
        for one in runs:
            one.step.learner.categorical |= reading.categorical
        yield records


def _records(
    source: Source,
    options: Options,
    read: Callable[[Sequence[Path]], Iterator[Records]],
    peek: Peek,
) -> Iterator[Records]:
    topic, events = options.labels_topic, read(source.logs)
    if topic is None:
        return events

    def both() -> Iterator[Records]:
        yield from events
        for labels in read(source.labels):
            yield labels._replace(topics=[topic] * labels.size)

    return by_time(both(), options, source.form.time, peek)


def _with_end(blocks: Iterable[Records], runs: Collection[_ModelRun]) -> Iterator[Records | None]:
    for records in blocks:
        yield records
        while any(one.step.is_overdue() for one in runs):
            yield Records.of([])
    yield None


def paths_of(logs: Path | Sequence[Path]) -> list[Path]:
    return [logs] if isinstance(logs, str | os.PathLike) else list(logs)
