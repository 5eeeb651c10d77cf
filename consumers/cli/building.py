"""Flags become models and connections."""

import dataclasses
import inspect
import re
from typing import Any

from streamnb import Limits, Model, load
from streamnb.records import KINDS, MODELS, build, carried_over

from ..errors import UsageError, nearest
from ..kafka.connection import Connection
from ..kafka.properties import read_properties
from .flags import Flags, Parameters

_PARAMETERS = [field.name for field in dataclasses.fields(Parameters)]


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
            key.replace("-", "_"): value
            for key, value in (_pair("--model", pair) for pair in settings.split(",") if pair)
        }
        accepted = _parameters_of(name)
        for key in own.keys() - accepted:
            raise UsageError(f"--model {name} has no parameter {key!r}{nearest(key, accepted)}")
        unused -= accepted.keys()
        parameters = {key: value for key, value in shared.items() if key in accepted}
        parameters |= {key: _like(accepted[key], value) for key, value in own.items()}
        built[text] = _new_model(name, parameters, flags)
    for key in unused:
        raise UsageError(f"--{key.replace('_', '-')} is no parameter of --model {', '.join(built)}")
    return built


def _parameters_of(name: str) -> dict[str, Any]:
    """The parameters that `--model NAME:...` may set, with their defaults."""
    if name not in MODELS:
        raise UsageError(f"--model: {name!r} is not one of {', '.join(MODELS)}")
    parameters = inspect.signature(MODELS[name]).parameters.values()
    plain = {one.name: one.default for one in parameters if one.name not in ("features", "limits")}
    return plain | {"self_train": None}


def _like(default: object, text: str) -> object:
    """A parameter's value, of its default's type if it can be. The model checks the rest."""
    if isinstance(default, bool):
        return {"true": True, "false": False}.get(text.lower(), text)
    value = _number_or_word(text)
    is_count = isinstance(default, int) and isinstance(value, float) and value.is_integer()
    return int(value) if is_count else value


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
            hint = nearest(name, names) or f"; there are {', '.join(names).replace('_', '-')}"
            raise UsageError(f"--limit: there is no limit {key!r}{hint}")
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
