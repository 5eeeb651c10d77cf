"""Flags become models, options and connections."""

import dataclasses
import inspect
import os
import re
import sys
from importlib import import_module
from typing import Any, TypeVar

from streamnb import Limits, Model, load
from streamnb.records import KINDS, MODELS, build, carried_over

from ..errors import UsageError, nearest
from ..formats.settings import LogFormat
from ..kafka.connection import Connection
from ..kafka.properties import read_properties
from ..options import Decoder, Options

Flags = dict[str, Any]
T = TypeVar("T")
_PARAMETERS = (
    "alpha",
    "prior_alpha",
    "smoothing",
    "var_floor",
    "half_life",
    "prior",
    "true_threshold",
    "self_train",
)


def from_flags(kind: type[T], flags: Flags, **more: Any) -> T:
    """A dataclass whose fields are named as flags. A flag that wasn't given keeps its default."""
    names = [field.name for field in dataclasses.fields(kind)]  # type: ignore[arg-type]
    given = {name: (flags | more).get(name) for name in names}
    return kind(**{name: value for name, value in given.items() if value is not None})


def options(flags: Flags) -> Options:
    return from_flags(Options, flags, decoder=flags.get("decoder") and _decoder(flags["decoder"]))


def log_format(flags: Flags) -> LogFormat:
    columns = flags["columns"] and [name.strip() for name in flags["columns"].split(",")]
    return from_flags(LogFormat, flags, columns=columns)


def connection(flags: Flags) -> Connection:
    properties = read_properties(flags["properties_file"]) if flags["properties_file"] else {}
    properties |= dict(_pair("-X", pair) for pair in flags["property"])
    from_properties = properties.pop("bootstrap.servers", None)
    if not (brokers := flags["bootstrap_servers"] or from_properties):
        raise UsageError("name the brokers with -b HOST:PORT")
    if not re.fullmatch(r"(\s*([\w.-]+|\[[\w:.]+\])(:\d{1,5})?\s*(,|$))+", brokers):
        raise UsageError("-b takes HOST:PORT, separated by commas")
    return Connection(brokers.replace(" ", ""), properties, flags["client"])


def asks_for_a_model(flags: Flags) -> bool:
    return any(
        flags[name] not in (None, ()) for name in ("model", "load", "limit", *_PARAMETERS, *KINDS)
    )


def models(flags: Flags) -> dict[str, Model]:
    """Each --model by the text that named it."""
    shared = {name: flags[name] for name in _PARAMETERS if flags.get(name) is not None}
    if flags.get("load"):
        return {flags["load"]: _loaded(flags, shared)}
    built, unused = {}, set(shared)
    for text in flags.get("model") or ["naive"]:
        name, _, settings = text.partition(":")
        own = {
            key.replace("-", "_"): _number_or_word(value)
            for key, value in (_pair("--model", pair) for pair in settings.split(",") if pair)
        }
        accepted = _parameters_of(name)
        for key in own.keys() - accepted:
            raise UsageError(f"--model {name} has no parameter {key!r}{nearest(key, accepted)}")
        unused -= accepted
        built[text] = _new_model(
            name, {key: shared[key] for key in shared.keys() & accepted} | own, flags
        )
    for key in unused:
        raise UsageError(f"--{key.replace('_', '-')} is no parameter of --model {', '.join(built)}")
    return built


def _parameters_of(name: str) -> set[str]:
    if name not in MODELS:
        raise UsageError(f"--model: {name!r} is not one of {', '.join(MODELS)}")
    return {*inspect.signature(MODELS[name]).parameters, "self_train"} & set(_PARAMETERS)


def _new_model(name: str, parameters: dict[str, Any], flags: Flags) -> Model:
    kind, declared = MODELS[name], _declared(flags)
    for field, declared_kind in declared.items():
        if declared_kind not in kind.kinds:
            raise UsageError(
                f"--{declared_kind} {field}: --model {name} "
                f"takes only {' and '.join(kind.kinds)} fields"
            )
    if "features" in inspect.signature(kind).parameters:
        parameters = parameters | {"features": list(declared.items())}
    try:
        return build({"model": name, "limits": _limits(flags), **parameters})
    except ValueError as error:
        raise UsageError(str(error)) from None


def _loaded(flags: Flags, parameters: dict[str, Any]) -> Model:
    """The file's model. Flags may repeat its settings and change its self-training, and no more."""
    model = load(flags["load"])
    recipe = model.recipe()
    self_train = parameters.pop("self_train", None)
    saved = recipe | recipe["limits"]
    asked = [
        *parameters.items(),
        *_limits(flags).items(),
        *(("model", name) for name in flags["model"]),
    ]
    for name, value in asked:
        if saved.get(name) != value:
            raise UsageError(
                f"{flags['load']} has {name.replace('_', '-')} {saved.get(name)}, not {value}"
            )
    schema, features = model.schema, model.describe_features()
    for field, kind in _declared(flags).items():
        if kind != (features[field].kind if field in features else schema.declared.get(field)):
            raise UsageError(f"--{kind} {field}: {flags['load']} was not trained that way")
    try:
        return (
            model
            if self_train is None
            else carried_over(model, build(recipe | {"self_train": self_train}))
        )
    except ValueError as error:
        raise UsageError(str(error)) from None


def _declared(flags: Flags) -> dict[str, str]:
    declared: dict[str, str] = {}
    for kind in KINDS:
        for field in flags.get(kind, ()):
            if declared.setdefault(field, kind) != kind:
                raise UsageError(f"the field {field!r} is both --{declared[field]} and --{kind}")
    return declared


def _limits(flags: Flags) -> dict[str, Any]:
    names, limits = [field.name for field in dataclasses.fields(Limits)], {}
    for key, value in (_pair("--limit", pair) for pair in flags.get("limit", ())):
        name, number = key.replace("-", "_"), _number_or_word(value)
        if name not in names:
            raise UsageError(f"--limit: there is no limit {key!r}{nearest(name, names)}")
        is_count = name != "magnitude" and isinstance(number, float) and number.is_integer()
        limits[name] = int(number) if is_count else number
    return limits


def _pair(flag: str, text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise UsageError(f"{flag} takes NAME=VALUE")  # the text may be a secret
    return key.strip(), value.strip()


def _number_or_word(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _decoder(name: str) -> Decoder:
    module, _, function = name.partition(":")
    sys.path.insert(0, os.getcwd())  # as `python -m` has it
    try:
        decoder: Decoder = getattr(import_module(module), function)
    except Exception as error:  # noqa: BLE001 (a user's module may raise anything)
        raise UsageError(f"--decoder {name}: expected MODULE:FUNCTION, but {error}") from None
    if not callable(decoder):
        raise UsageError(f"--decoder {name} is not a function")
    return decoder
