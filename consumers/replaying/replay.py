"""Test-then-train over logs, in constant memory."""

import dataclasses
import logging
import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from tqdm import tqdm

from streamnb import Model, NaiveBayes
from streamnb.counts.layout import KINDS

from ..errors import StreamError, UsageError
from ..logs.merging import by_time
from ..logs.reading import read_logs
from ..logs.source import LogFormat, Path, Reading, name_of
from ..options import Options
from ..records import Records, Reject
from ..scoring.advice import Advisor
from ..scoring.scores import Scores
from ..step.step import Outcome, Step
from .outputs import Observer, check_distinct, open_outputs
from .spelling import SpellingCheck

log = logging.getLogger("streamnb")
Summary = dict[str, Any]
_REJECTS_SHOWN = 5


def replay(
    logs: Path | Sequence[Path],
    model: Model | None = None,
    options: Options = Options(),
    *,
    form: LogFormat = LogFormat(),
    labels: Sequence[Path] = (),
    delay: int = 0,
    out: Path | None = None,
    rejects: Path | None = None,
) -> Summary:
    """Predict, then learn, each event of `logs`, and return what `replay --json` prints.

    `model` learns in place. `labels` are logs of late labels, and `delay` holds inline labels back
    by that many events. `out` and `rejects` are files to write.
    """
    check_distinct([*paths_of(logs), *labels], {"out": out, "rejects": rejects})
    with ExitStack() as stack:
        observers = open_outputs(stack, out, rejects)
        source = Source(paths_of(logs), form, labels, delay)
        return run(source, {"": model or NaiveBayes()}, options, {"": observers})[""]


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
    late = options.labels_topic is not None
    trials = {
        name: _Trial(Step(model, options, late, source.delay)) for name, model in models.items()
    }
    first, advisor, started = next(iter(trials.values())), Advisor(), time.perf_counter()
    reading = reading_for(list(models.values()), options, source.form)
    spelling = SpellingCheck(options, first.model)
    sizes = [0 if path == "-" else os.path.getsize(path) for path in (*source.logs, *source.labels)]
    hidden = None if source.progress else True  # None hides it where stderr is no terminal
    with tqdm(
        total=sum(sizes) or None, unit="B", unit_scale=True, leave=False, disable=hidden
    ) as bar:
        for records in _with_end(_records(source, reading, bar.update)):
            for name, trial in trials.items():
                outcome = trial.step.finish() if records is None else trial.step.process(records)
                if trial is first:
                    spelling.see(records)
                    _show(outcome.rejects, trial.tally["rejected"])
                for observe in (trial.see, *observers.get(name, ())):
                    observe(outcome)
            advisor.watch(first.model, last=records is None)
    if not any(trial.tally["predicted"] for trial in trials.values()):
        names = ", ".join(map(name_of, source.logs))
        raise StreamError(f"{names}: no usable event ({first.tally['rejected']} rejected)")
    spelling.conclude(any_label=any(trial.scores.confusion for trial in trials.values()))
    return {name: trial.summary(time.perf_counter() - started) for name, trial in trials.items()}


class _Trial:
    def __init__(self, step: Step) -> None:
        self.step, self.model = step, step.runner.model
        self.scores = Scores(step.options.positive)
        self.tally: Counter[str] = Counter()

    def see(self, outcome: Outcome) -> None:
        self.scores.add(outcome.scored)
        self.tally += outcome.tally

    def summary(self, seconds: float) -> Summary:
        tally, joined = self.tally, {}
        if self.step.options.labels_topic is not None:
            joined = {"waiting": sum(waiting.size for waiting in self.step.waiting.values())}
            joined |= {name: tally[name] for name in _JOIN_COUNTS}
        kinds = {
            str(name): feature.kind for name, feature in self.model.describe_features().items()
        }
        return {
            "events": tally["predicted"],
            "rejected": tally["rejected"],
            "tombstones": tally["tombstones"],
            **self.scores.summary(),
            **({"late_labels": joined} if joined else {}),
            "features": kinds,
            "seconds": seconds,
        }


_JOIN_COUNTS = ("expired", "evicted", "unmatched_labels", "repeated_labels", "without_id")


def _completed(options: Options, source: Source) -> Options:
    if source.labels:
        options = dataclasses.replace(options, labels_topic=options.labels_topic or "labels")
    if options.labels_topic is not None and source.delay:
        raise UsageError("--delay holds back inline labels, so it can't go with late ones")
    if options.labels_topic is None and options.learn_at == "window-end":
        raise UsageError(
            "--learn-at and --default-label need late labels: --labels or --labels-topic"
        )
    if source.form.time is not None:
        options = dataclasses.replace(options, ignore=(*options.ignore, source.form.time))
    return options


def reading_for(models: list[Model], options: Options, form: LogFormat) -> Reading:
    schema, features = models[0].engine.schema, models[0].describe_features()
    # Cells are typed once for all the models.
    fixed = {None if m.engine.store.state["pooled"] else m.engine.schema.fixed_kind for m in models}

    def declared_kind(name: str) -> str | None:
        kind = schema.declared_kind(name)
        kind = next(iter(fixed)) if kind is None and len(fixed) == 1 else kind
        return features[name].kind if name in features else None if kind is None else KINDS[kind]

    named = [options.label, options.id, options.weight, form.time, *options.only, *options.ignore]
    known = [name for name in (*features, *schema.declared, *named) if isinstance(name, str)]
    return Reading(form, options, schema.limits, declared_kind, known)


def _records(source: Source, reading: Reading, advance: Any) -> Iterator[Records]:
    topic, events = reading.options.labels_topic, read_logs(source.logs, reading, advance)
    if topic is None:
        return events

    def both() -> Iterator[Records]:
        yield from events
        for labels in read_logs(source.labels, reading, advance):
            yield labels._replace(topics=[topic] * labels.size)

    return by_time(both(), topic, source.form.time)


def _with_end(blocks: Iterable[Records]) -> Iterator[Records | None]:
    yield from blocks
    yield None


def _show(rejects: list[Reject], so_far: int) -> None:
    for reject in rejects[: max(_REJECTS_SHOWN - so_far, 0)]:
        log.warning("rejected %s: %s", reject.record.place(), reject.reason)


def paths_of(logs: Path | Sequence[Path]) -> list[Path]:
    return [logs] if isinstance(logs, str | os.PathLike) else list(logs)
