"""The commands and their flags."""

import gc
import signal
import sys
import threading
from types import ModuleType
from typing import Any

import click
from click import argument, option

from ..errors import StreamError, UsageError
from ..formats.log_format import LogFormat
from ..options import Options
from ..worker.deployment import Deployment
from . import flags, log_lines
from .flags import ABOVE_ZERO, EXISTING, LOG, OUTPUT, flags_of
from .settings import Command


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="streamnb", prog_name="streamnb")
def cli() -> None:
    """Incremental naive Bayes for event streams.

    \b
    Examples:
      streamnb replay events.jsonl --save model.snb
      streamnb produce events.jsonl -b localhost:9092 --topic events
      streamnb worker -b localhost:9092 --topic events --group scoring
    """


@cli.command(cls=Command)
@argument("logs", nargs=-1, required=True, type=LOG)
@option("--out", type=OUTPUT, help="Write the predictions as JSON Lines; - is stdout.")
@option(
    "--rejects", type=OUTPUT, help="Write every rejected record, with its line, code and reason."
)
@option("--save", type=click.Path(dir_okay=False), help="Save the model.")
@option("--expect", type=EXISTING, help="Exit 1 unless the predictions are those in this file.")
@option("--report", type=click.Path(dir_okay=False), help="Write a page of charts, as HTML.")
@option("--json", is_flag=True, help="Print the summary as one JSON object.")
@option(
    "--delay",
    type=click.IntRange(0),
    default=0,
    metavar="N",
    help="Hold each label back by N events.",
)
@option("--labels", type=LOG, multiple=True, help="A log of late labels to join by id.")
@flags.model_flags(repeats=True)
@flags_of(Options)
@flags_of(LogFormat)
def replay(**given: Any) -> None:
    """Predict, then learn, each event of some logs, and score the predictions.

    A log is JSON Lines, a JSON array, CSV, TSV, Parquet or a recording.
    It may be gzipped, or - for stdin.

    \b
    Examples:
      streamnb replay events.jsonl --out predictions.jsonl --save model.snb
      streamnb replay payments.csv --categorical zip --positive fraud --threshold 0.2
    """
    _commands().replay(given)


@cli.command(cls=Command)
@flags.broker_flags
@flags_of(Deployment)
@option(
    "--metrics-port",
    type=click.IntRange(1, 65535),
    metavar="N",
    help="Serve /metrics, /livez and /readyz.",
)
@option("--metrics-host", default="127.0.0.1", metavar="ADDRESS", help="[default: 127.0.0.1]")
@flags.model_flags(repeats=False)
@flags_of(Options)
def worker(**given: Any) -> None:
    """Consume, predict, learn and emit, exactly once. SIGTERM commits and exits.

    \b
    Examples:
      streamnb worker -b localhost:9092 --topic events --group scoring
      streamnb worker -b localhost:9092 --topic payments --labels-topic chargebacks --group fraud \\
          --default-label ok --label-window 7d
    """
    stop = threading.Event()
    earlier = {
        number: signal.signal(number, lambda *_: stop.set())
        for number in (signal.SIGTERM, signal.SIGINT)
    }
    try:
        _commands().worker(given, stop)
    finally:
        if not stop.is_set():
            for number, handler in earlier.items():
                signal.signal(number, handler)


@cli.command(cls=Command)
@argument("logs", nargs=-1, required=True, type=LOG)
@flags.broker_flags
@option("--topic", required=True, help="The topic to send to. It is created if missing.")
@option("--partitions", type=click.IntRange(1), metavar="N", help="For a new topic.  [default: 1]")
@flags_of(Options, only=["id", "label", "event"])
@option(
    "--categorical",
    metavar="F",
    multiple=True,
    help="Send a table's column as text, even if it holds numbers.",
)
@option("--rate", type=ABOVE_ZERO, metavar="N", help="Send N records a second.")
@option("--keep-pace", is_flag=True, help="Send a recording as fast as it was recorded.")
@flags_of(LogFormat, but=["time"])
def produce(**given: Any) -> None:
    """Send logs to a topic, each record keyed by its --id.

    \b
    Example:
      streamnb produce events.csv -b localhost:9092 --topic events --partitions 6
    """
    _commands().produce(given)


@cli.command(cls=Command)
@flags.broker_flags
@option("--topic", required=True, multiple=True, help="A topic to save; repeats.")
@argument("more_topics", nargs=-1, metavar="[TOPIC]...")
@option(
    "-o",
    "--output",
    type=OUTPUT,
    required=True,
    help="The log to write; - is stdout, and .gz is zipped.",
)
@option(
    "--from-offset",
    type=click.IntRange(0),
    metavar="N",
    help="The first offset, in every partition.",
)
@option("--to-offset", type=click.IntRange(0), metavar="N", help="The offset to stop before.")
@option("--since", metavar="TIME", help="The earliest timestamp, as ISO 8601 or Unix time.")
@option("--until", metavar="TIME", help="The timestamp to stop before.")
def record(**given: Any) -> None:
    """Save topics' committed records to a log, losslessly, without joining a group.

    \b
    Example:
      streamnb record -b localhost:9092 --topic events --since 2026-05-01T09:00 -o monday.jsonl.gz
    """
    _commands().record(given)


@cli.command(cls=Command)
@flags.broker_flags
@option("--group", required=True, help="The group whose model to save.")
@option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False),
    required=True,
    help="The model file to write.",
)
def export(**given: Any) -> None:
    """Save a group's current model to a file.

    \b
    Example:
      streamnb export -b localhost:9092 --group scoring -o model.snb
    """
    _commands().export(given)


@cli.command(cls=Command)
@argument("file", type=EXISTING)
@option("--json", is_flag=True, help="Print one JSON object.")
def inspect(**given: Any) -> None:
    """Show a model's classes, features, kinds and size.

    \b
    Example:
      streamnb inspect model.snb
    """
    _commands().inspect(given)


def _commands() -> ModuleType:
    from . import commands

    return commands


def run(arguments: list[str] | None = None) -> int:
    """Run a command, and return its exit code: 0 done, 1 failed, 2 wrong call."""
    log = log_lines.start()
    try:
        cli.main(arguments, prog_name="streamnb")
    except SystemExit as end:
        return int(end.code or 0)
    except OSError as error:
        log.error("%s", f"{error.filename}: {error.strerror}" if error.filename else error)
    except (StreamError, ValueError) as error:
        if not type(error).__module__.startswith("streamnb"):
            raise
        log.error("%s", error)
        return 2 if isinstance(error, UsageError) else 1
    return 1


def main() -> None:
    gc.set_threshold(200_000)  # events make many short-lived objects, and no cycles
    code = run()
    gc.freeze()  # and at exit nothing needs collecting
    sys.exit(code)
