"""The flags that several commands share."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

import click
from click import option

F = TypeVar("F", bound=Callable[..., Any])

LOG = click.Path(exists=True, dir_okay=False, allow_dash=True)
EXISTING = click.Path(exists=True, dir_okay=False)
OUTPUT = click.Path(dir_okay=False, allow_dash=True)
ABOVE_ZERO = click.FloatRange(min=0, min_open=True)
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400, "": 1}


def duration(text: str | float) -> float:
    match = re.fullmatch(r"(\d+\.?\d*)\s*(ms|s|m|h|d|)", str(text))
    if match is None:
        raise ValueError(f"{text!r} is not a duration such as 90s, 15m, 12h or 7d")
    return float(match[1]) * _SECONDS[match[2]]


def together(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _fields(flag: str, description: str) -> Callable[[F], F]:
    return option(flag, metavar="F", multiple=True, help=f"{description} A name or glob; repeats.")


def model_flags(repeats: bool) -> Callable[[F], F]:
    more = " Repeat it to compare, with NAME:PARAMETER=VALUE,... for settings." * repeats
    return together(
        option(
            "--model",
            metavar="NAME",
            multiple=True,
            help="naive (the default), adaptive, normal, categorical, gaussian, "
            f"multinomial, bernoulli or complement.{more}",
        ),
        option("--load", type=EXISTING, help="Start from this model file."),
        option(
            "--alpha", type=float, help="Laplace smoothing of categories and tokens.  [default: 1]"
        ),
        option("--prior-alpha", type=float, help="Laplace smoothing of the prior.  [default: 1]"),
        option(
            "--smoothing",
            type=click.Choice(["laplace", "balanced"]),
            help="balanced: rare values favour no class.",
        ),
        option("--var-floor", type=float, help="A class's least share of a number's variance."),
        option("--half-life", type=float, metavar="EVENTS", help="Let old counts fade."),
        option(
            "--prior",
            type=click.Choice(["learned", "uniform"]),
            help="The prior of --model normal.",
        ),
        option(
            "--true-threshold",
            type=float,
            help="Counts above it are present, for --model bernoulli.",
        ),
        option(
            "--self-train",
            type=float,
            metavar="P",
            help="Learn unlabelled events predicted at least this surely.",
        ),
        option(
            "--limit",
            metavar="NAME=N",
            multiple=True,
            help="Change a limit: event-bytes, depth, fields, features, "
            "classes, values or magnitude.",
        ),
        _fields("--categorical", "Take a field as a category."),
        _fields("--numeric", "Take a field as a quantity."),
        _fields("--text", "Take a field as prose."),
    )


event_flags = together(
    option("--label", metavar="FIELD", help="The field of classes.  [default: label]"),
    option("--id", metavar="FIELD", help="The field that names an event.  [default: id]"),
    option("--weight", metavar="FIELD", help="The field of sample weights."),
    _fields("--only", "Use only this field."),
    _fields("--ignore", "Leave a field out."),
    option("--decoder", metavar="MODULE:FUNCTION", help="Turns a record's bytes into an event."),
    option(
        "--labels-topic", metavar="TOPIC", help='Join late {"id", "label"} records from this topic.'
    ),
    option(
        "--label-window",
        type=duration,
        metavar="TIME",
        help="How long an event waits for its label.  [default: 1d]",
    ),
    option(
        "--max-waiting",
        type=int,
        metavar="N",
        help="How many may wait in a partition.  [default: 1000000]",
    ),
    option(
        "--learn-at",
        type=click.Choice(["label", "window-end"]),
        help="Learn from an event's first label, or its last.",
    ),
    option(
        "--default-label",
        metavar="CLASS",
        help="The label of events that get none in their window.",
    ),
    option("--positive", metavar="CLASS", help="The rare class of interest."),
    option(
        "--threshold", type=float, metavar="P", help="Predict --positive from this probability up."
    ),
    option(
        "--explain",
        type=int,
        metavar="N",
        help="Add each prediction's N largest shares of the log-odds.",
    ),
)

format_flags = together(
    option("--encoding", metavar="NAME", help="The logs' encoding.  [default: utf-8]"),
    option("--columns", metavar="A,B,...", help="Name the columns of a table that has no header."),
    option("--separator", metavar="CHARACTER", help="A table's separator, if in doubt."),
    option("--decimal", type=click.Choice([".", ","]), help="A table's decimal mark, if in doubt."),
)

broker_flags = together(
    option(
        "-b",
        "--bootstrap-server",
        "--bootstrap-servers",
        "bootstrap_servers",
        metavar="HOST:PORT,...",
        envvar="STREAMNB_BOOTSTRAP_SERVER",
        help="The brokers.",
    ),
    option("-F", "--properties-file", type=EXISTING, help="A file of Kafka client settings."),
    option(
        "-X",
        "--property",
        metavar="KEY=VALUE",
        multiple=True,
        help="A Kafka client setting, in librdkafka's names.",
    ),
    option(
        "--client",
        type=click.Choice(["kafka-python", "librdkafka"]),
        default="kafka-python",
        help="[default: kafka-python]",
    ),
)
