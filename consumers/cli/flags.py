"""Makes flags of declared options, and holds the other flags that several commands share."""

import dataclasses
import types
from collections.abc import Callable, Collection, Sequence
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

import click
from click import option

from ..declarations import Declaration, declared
from ..declarations import option as declare
from ..errors import UsageError

Flags = dict[str, Any]
T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

LOG = click.Path(exists=True, allow_dash=True)
EXISTING = click.Path(exists=True, dir_okay=False)
OUTPUT = click.Path(dir_okay=False, allow_dash=True)
ABOVE_ZERO = click.FloatRange(min=0, min_open=True)


def together(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def flags_of(kind: type, only: Collection[str] = (), but: Collection[str] = ()) -> Callable[[F], F]:
    """A flag for each option that the dataclass `kind` declares."""
    return together(
        *(
            _flag(field, declaration)
            for field, declaration in declared(kind)
            if field.name not in but and (field.name in only or not only)
        )
    )


def from_flags(kind: type[T], flags: Flags) -> T:
    """The dataclass that the flags describe. An option that wasn't given keeps its default."""
    values = {}
    for field, declaration in declared(kind):
        if (given := flags.get(_flag_name(field).replace("-", "_"))) is None:
            continue
        try:
            value = declaration.parse(given) if declaration.parse else given
        except ValueError as error:
            raise UsageError(f"--{_flag_name(field)}: {error}") from None
        values[field.name] = not value if field.default is True else value
    return kind(**values)


def _flag_name(field: dataclasses.Field[Any]) -> str:
    """A switch that is on by default gets a flag that turns it off."""
    return "no-" * (field.default is True) + field.name.replace("_", "-")


def _flag(field: dataclasses.Field[Any], declaration: Declaration) -> Callable[[F], F]:
    default, help = declaration.default, declaration.help
    is_required = default is dataclasses.MISSING
    if default and not is_required and default is not True:
        help += f"  [default: {default}]"
    return option(
        f"--{_flag_name(field)}",
        metavar=declaration.metavar,
        help=help,
        required=is_required,
        **({} if declaration.parse else _typed(field.type, declaration.metavar)),
    )


def _typed(annotation: Any, metavar: str | None) -> dict[str, Any]:
    """What click needs to know to read a value of this type."""
    if get_origin(annotation) in (Union, types.UnionType):
        annotation = get_args(annotation)[0]
    if annotation is bool:
        return {"is_flag": True}
    if get_origin(annotation) is Literal:
        return {"type": click.Choice(get_args(annotation))}
    if get_origin(annotation) is Sequence:
        return {"multiple": True}
    return {"type": click.Path(file_okay=False) if metavar == "DIR" else annotation}


@dataclasses.dataclass(frozen=True)
class Parameters:
    """Shorthands for the usual parameters. `--model NAME:PARAMETER=VALUE` sets any at all."""

    alpha: float | None = declare(
        None, None, "Laplace smoothing of categories and tokens.  [default: 1]"
    )
    prior_alpha: float | None = declare(None, None, "Laplace smoothing of the prior.  [default: 1]")
    smoothing: Literal["laplace", "balanced"] | None = declare(
        None, None, "balanced: rare values favour no class."
    )
    var_floor: float | None = declare(None, None, "A class's least share of a number's variance.")
    half_life: float | None = declare(None, "EVENTS", "Let old counts decay.")
    prior: Literal["learned", "uniform"] | None = declare(
        None, None, "The prior of --model normal."
    )
    true_threshold: float | None = declare(
        None, None, "Counts above it are present, for --model bernoulli."
    )
    self_train: float | None = declare(
        None, "P", "Learn unlabelled events predicted at least this surely."
    )


def _fields(flag: str, description: str) -> Callable[[F], F]:
    return option(flag, metavar="F", multiple=True, help=f"{description} A name or glob; repeats.")


def model_flags(repeats: bool) -> Callable[[F], F]:
    # The models and limits aren't listed here, since finding them would import NumPy.
    return together(
        option(
            "--model",
            metavar="NAME[:PARAMETER=VALUE,...]",
            multiple=True,
            help="adaptive (the default), naive or another; an unknown name lists them all."
            + " Repeat it to compare." * repeats,
        ),
        option("--load", type=EXISTING, help="Start from this model file."),
        flags_of(Parameters),
        option(
            "--limit",
            metavar="NAME=N",
            multiple=True,
            help="Change a limit, as in classes=5000; an unknown name lists them all.",
        ),
        _fields("--categorical", "Take a field as a category."),
        _fields("--numeric", "Take a field as a quantity."),
        _fields("--text", "Take a field as prose."),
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
