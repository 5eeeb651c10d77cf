"""Flags become models and connections."""

import dataclasses
import inspect
import logging
import re
from collections.abc import Iterable
from typing import Any

from streamnb import Limits, Model, load
from streamnb.records import KINDS, MODELS, build, carried_over

from ..errors import UsageError, nearest
from ..kafka.connection import Connection
from ..kafka.properties import read_properties
from ..model_choice import DEFAULT_MODEL, ModelFactory
from ..options import Options
from ..processing.joining import check_joining
from ..selection import Selection, field_of
from .flags import Flags, Parameters

log = logging.getLogger("streamnb")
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


def worker_model(flags: Flags, options: Options) -> Model | ModelFactory | None:
    """Without --model or --load, the kind is left open until the worker has found its group."""
    if len(flags["model"]) > 1:
        raise UsageError("a worker runs one --model")
    if flags["model"] or flags["load"]:
        return next(iter(models(flags, options, is_kept=not flags["no_learn"]).values()))
    if all(flags[name] in (None, ()) for name in ("limit", *_PARAMETERS, *KINDS)):
        return None
    if (
        name := _first_to_take(flags, (DEFAULT_MODEL, "naive"))
    ) is not None:  # a wrong call needs no broker
        check_joining(_built(flags, [name])[name], options)
    return lambda existing: next(iter(_built(flags, [_implied(flags, existing)]).values()))


def models(flags: Flags, options: Options, is_kept: bool = False) -> dict[str, Model]:
    """Each --model by the text that named it. A model `is_kept` if it will be stored."""
    if flags.get("load"):
        return {flags["load"]: _without_ignored(_loaded(flags), options, is_kept)}
    return _built(flags, flags.get("model") or [_implied(flags, None)])


def _given(flags: Flags) -> dict[str, Any]:
    return {name: flags[name] for name in _PARAMETERS if flags.get(name) is not None}


def _first_to_take(flags: Flags, names: Iterable[str]) -> str | None:
    return next((n for n in names if _given(flags).keys() <= _parameters_of(n).keys()), None)


def _implied(flags: Flags, existing: str | None) -> str:
    """The model to run without --model: the group's own, the default, or else naive."""
    usual = existing or DEFAULT_MODEL
    name = _first_to_take(flags, (usual, "naive")) or usual
    if name != usual:
        parameter = min(_given(flags).keys() - _parameters_of(usual).keys()).replace("_", "-")
        log.info("--%s selects --model naive, since %s has no such parameter", parameter, usual)
    return name


def _built(flags: Flags, texts: Iterable[str]) -> dict[str, Model]:
    shared = _given(flags)
    built, unused = {}, set(shared)
    for text in texts:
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


def _loaded(flags: Flags) -> Model:
    """The file's model. Flags may repeat its settings and change its self-training, and no more."""
    model, parameters = load(flags["load"]), _given(flags)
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


def _without_ignored(model: Model, options: Options, is_kept: bool) -> Model:
    """A field is often left out for privacy, so its values must leave a loaded model too."""
    keeps = Selection(options, model.schema.limits.depth).keeps
    fields = map(field_of, model.describe_features())
    if not (options.only or options.ignore) or all(map(keeps, fields)):
        return model
    try:
        return carried_over(model, model, keeps)
    except ValueError as error:
        if is_kept:
            raise UsageError(f"--load: {error}") from None
        return model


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
