"""What each command does with its flags."""

import json
import logging
import os
import threading
from contextlib import ExitStack, closing
from typing import Any

import click

from streamnb import load
from streamnb.records import as_text

from ..errors import StreamError, UsageError
from ..evaluation import display
from ..files import check_distinct, writing
from ..formats.log_format import LogFormat
from ..formats.ordering import milliseconds
from ..formats.settings import reading_for
from ..formats.source import name_of
from ..model_choice import DEFAULT_MODEL
from ..options import Options
from ..replay import replay as replaying
from ..replay.golden import GoldenComparison, naive_hint
from ..replay.outputs import Observer, open_outputs
from ..replay.report.history import History
from ..tools import producing, recording
from ..worker.deployment import Deployment
from ..worker.replica import current_model
from ..worker.worker import Worker
from . import building
from .flags import Flags, from_flags

log = logging.getLogger("streamnb")
_OUTPUTS = ("out", "rejects", "save", "report")


def replay(flags: Flags) -> None:
    options, form = from_flags(Options, flags), from_flags(LogFormat, flags)
    models = building.models(flags, options, is_kept=bool(flags["save"]))
    source = replaying.Source(flags["logs"], form, flags["labels"], flags["delay"], progress=True)
    _check_outputs(flags, len(models))
    first = next(iter(models))
    comparison = GoldenComparison(flags["expect"], options) if flags["expect"] else None
    histories = {name: History() for name in models if flags["report"]}
    observers: dict[str, list[Observer]] = {name: [] for name in models}
    for name, history in histories.items():
        observers[name].append(history.see)
    with ExitStack() as stack:
        observers[first] += open_outputs(stack, flags["out"], flags["rejects"], options)
        if comparison:
            options = comparison.options
            observers[first].append(comparison.see)
        summaries = replaying.run(source, models, options, observers)
        if flags["save"]:
            models[first].save(flags["save"])
    if flags["report"]:
        from ..replay.report.page import page

        names = ", ".join(os.path.basename(name_of(path)) for path in source.logs)
        with writing(flags["report"]) as file:
            file.write(page(f"Replay of {names}", models, summaries, histories).encode())
    _print_summaries(flags, summaries)
    if comparison and (differences := comparison.differences()):
        click.echo(f"\n{differences}", err=True)
        if not flags["model"] and first == DEFAULT_MODEL:
            click.echo(f"\n{naive_hint('--model naive')}", err=True)
        raise SystemExit(1)
    if comparison:
        log.info("every prediction is as in %s", flags["expect"])
    if all(map(_is_mostly_rejected, summaries.values())):
        raise StreamError("most records were rejected; --rejects FILE lists each with its reason")


def _is_mostly_rejected(summary: replaying.Summary) -> bool:
    return any(warning["code"] == "mostly_rejected" for warning in summary["warnings"])


def _check_outputs(flags: Flags, n_models: int) -> None:
    inputs = [*flags["logs"], *flags["labels"], flags["load"], flags["expect"], flags["config"]]
    check_distinct(inputs, {name: flags[name] for name in _OUTPUTS})
    if flags["save"] == "-":
        raise UsageError("--save takes a file")
    if n_models > 1 and any(flags[name] for name in ("out", "save", "expect")):
        raise UsageError("--out, --save and --expect take one model")


def _print_summaries(flags: Flags, summaries: dict[str, replaying.Summary]) -> None:
    first, several = next(iter(summaries.values())), {"models": summaries}
    as_json = json.dumps(first | several if len(summaries) > 1 else first)
    for message in display.warnings(summaries) if flags["json"] else ():
        log.warning("%s", message)  # people seldom read the JSON
    is_stdout_taken = any(flags[name] == "-" for name in _OUTPUTS)
    click.echo(as_json if flags["json"] else display.summaries(summaries), err=is_stdout_taken)


def worker(flags: Flags, stop: threading.Event) -> None:
    options, deployment = from_flags(Options, flags), from_flags(Deployment, flags)
    model = building.worker_model(flags, options)
    running = Worker(building.connection(flags), deployment, model, options)
    with ExitStack() as stack:
        if flags["metrics_port"]:
            from ..worker.metrics import serving

            stack.enter_context(
                serving(running.monitor, flags["metrics_host"], flags["metrics_port"])
            )
        running.run(stop)


def produce(flags: Flags) -> None:
    options = from_flags(Options, flags)
    models = list(building.models(flags, options).values())
    reading = reading_for(models, options, from_flags(LogFormat, flags))
    with closing(building.connection(flags).open()) as cluster:
        pace = {"rate": flags["rate"], "keep_pace": flags["keep_pace"]}
        sent = producing.produce(
            cluster, flags["logs"], flags["topic"], reading, flags["partitions"], **pace
        )
    log.info("sent %s records to %s", f"{sent:,}", flags["topic"])


def record(flags: Flags) -> None:
    check_distinct([flags["config"], flags["properties_file"]], {"output": flags["output"]})
    try:
        times = [
            None if flags[name] is None else milliseconds(flags[name])
            for name in ("since", "until")
        ]
    except ValueError:
        raise UsageError(
            "--since and --until take a time such as 2026-05-01T09:00Z, or a Unix time"
        ) from None
    bounds = recording.Bounds(flags["from_offset"], flags["to_offset"], *times)
    with closing(building.connection(flags).open()) as cluster, writing(flags["output"]) as file:
        written = recording.record(cluster, [*flags["topic"], *flags["more_topics"]], bounds, file)
    log.info("recorded %s records", f"{written:,}")


def export(flags: Flags) -> None:
    check_distinct([flags["config"], flags["properties_file"]], {"output": flags["output"]})
    with closing(building.connection(flags).open()) as cluster:
        model = current_model(cluster, flags["group"])
    model.save(flags["output"])
    log.info("saved a model of %s events to %s", f"{model.n_learnt:,}", flags["output"])


def inspect(flags: Flags) -> None:
    model = load(flags["file"])
    recipe = model.recipe()
    described: dict[str, Any] = {
        "model": recipe.pop("model"),
        "limits": recipe.pop("limits"),
        "parameters": recipe
        | {"features": {str(name): kind for name, kind in recipe.get("features", ())}},
        "n_learnt": model.n_learnt,
        "values": model.size.values,
        "file_bytes": os.path.getsize(flags["file"]),
        "classes": {as_text(label): model.class_counts[label] for label in model.classes_},
        "features": {
            str(name): {
                key: getattr(feature, key) for key in ("kind", "seen", "distinct", "is_identifier")
            }
            for name, feature in model.describe_features().items()
        },
        "telling": model.telling_values(),
    }
    click.echo(json.dumps(described) if flags["json"] else display.description(described))
