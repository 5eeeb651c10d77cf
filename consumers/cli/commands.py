"""What each command does with its flags."""

import json
import logging
import os
import threading
from contextlib import ExitStack, closing
from typing import Any

import click

from streamnb import load, storage
from streamnb.batches.layout import as_text
from streamnb.counts.telling import telling_values

from ..copying import producing, recording
from ..errors import UsageError
from ..logs.merging import milliseconds
from ..logs.source import name_of
from ..replaying import replay as replaying
from ..replaying.expecting import Expectation
from ..replaying.outputs import Observer, check_distinct, open_outputs, writing
from ..reporting import display
from ..reporting.history import History
from ..working.deployment import Deployment
from ..working.replica import current_model
from ..working.worker import Worker
from . import building
from .building import Flags

log = logging.getLogger("streamnb")


def replay(flags: Flags) -> None:
    options, models = building.options(flags), building.models(flags)
    source = replaying.Source(
        flags["logs"], building.log_format(flags), flags["labels"], flags["delay"], progress=True
    )
    outputs = {name: flags[name] for name in ("out", "rejects", "save", "report")}
    check_distinct(
        [*source.logs, *source.labels, flags["load"], flags["expect"], flags["config"]], outputs
    )
    if flags["save"] == "-":
        raise UsageError("--save takes a file")
    if len(models) > 1 and any(flags[name] for name in ("out", "save", "expect")):
        raise UsageError("--out, --save and --expect take one model")
    first = next(iter(models))
    expectation = Expectation(flags["expect"], options) if flags["expect"] else None
    histories = {name: History() for name in models if flags["report"]}
    observers: dict[str, list[Observer]] = {
        name: [history.see] for name, history in histories.items()
    }
    with ExitStack() as stack:
        files = open_outputs(stack, flags["out"], flags["rejects"])
        observers[first] = [
            *([expectation.see] if expectation else []),
            *observers.get(first, []),
            *files,
        ]
        summaries = replaying.run(
            source, models, expectation.options if expectation else options, observers
        )
        if flags["save"]:
            models[first].save(flags["save"])
    if flags["report"]:
        from ..reporting.page import page

        with writing(flags["report"]) as file:
            title = (
                f"Replay of {', '.join(os.path.basename(name_of(path)) for path in source.logs)}"
            )
            file.write(page(title, models, summaries, histories).encode())
    as_json = json.dumps(summaries[first] | ({"models": summaries} if len(models) > 1 else {}))
    click.echo(
        as_json if flags["json"] else display.summaries(summaries), err="-" in outputs.values()
    )
    if expectation and (differences := expectation.differences()):
        click.echo(f"\n{differences}", err=True)
        raise SystemExit(1)
    if expectation:
        log.info("every prediction is as in %s", flags["expect"])


def worker(flags: Flags, stop: threading.Event) -> None:
    if len(flags["model"]) > 1:
        raise UsageError("a worker runs one --model")
    model = (
        next(iter(building.models(flags).values())) if building.asks_for_a_model(flags) else None
    )
    deployment = building.from_flags(Deployment, flags, learn=not flags["no_learn"])
    running = Worker(building.connection(flags), deployment, model, building.options(flags))
    with ExitStack() as stack:
        if flags["metrics_port"]:
            from ..working.metrics import serving

            stack.enter_context(
                serving(running.monitor, flags["metrics_host"], flags["metrics_port"])
            )
        running.run(stop)


def produce(flags: Flags) -> None:
    models = list(building.models(flags).values())
    reading = replaying.reading_for(models, building.options(flags), building.log_format(flags))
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
    recipe = storage.recipe(model)
    described: dict[str, Any] = {
        "model": recipe.pop("model"),
        "limits": recipe.pop("limits"),
        "parameters": recipe
        | {"features": {str(name): kind for name, kind in recipe.get("features", ())}},
        "n_learnt": model.n_learnt,
        "values": int(model.engine.store.state["n_values"]),
        "file_bytes": os.path.getsize(flags["file"]),
        "classes": {as_text(label): model.class_counts[label] for label in model.classes_},
        "features": {
            str(name): {
                key: getattr(feature, key) for key in ("kind", "seen", "distinct", "is_identifier")
            }
            for name, feature in model.describe_features().items()
        },
        "telling": {
            as_text(label): values for label, values in telling_values(model.engine.store).items()
        },
    }
    click.echo(json.dumps(described) if flags["json"] else display.description(described))
