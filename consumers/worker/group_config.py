"""The settings that a group's first checkpoint fixes, and how a worker's differ from them."""

import dataclasses
import hashlib
import logging
from typing import Any

import msgspec

from streamnb import Model

from ..declarations import declared
from ..errors import StreamError
from ..model_choice import ModelFactory, chosen
from ..options import Options
from .chunks import VERSION
from .deployment import Deployment
from .model_log import GroupConfig
from .replica import Replica
from .topics import GroupTopics

log = logging.getLogger("streamnb")
_A_FILE = "a file with SHA-256 "
_VERSION_1_MAX_WAITING = 1_000_000


def settings_of(*holders: Deployment | Options) -> dict[str, Any]:
    """The options that every worker in a group must share, as the group stores them."""
    return {
        field.name: _plain(getattr(holder, field.name))
        for holder in holders
        for field, declaration in declared(holder)
        if declaration.shared
    }


def stored_settings(config: GroupConfig) -> dict[str, Any]:
    """An option that is newer than the group has its default there."""
    defaults = {
        field.name: _plain(field.default)
        for kind in (Deployment, Options)
        for field, declaration in declared(kind)
        if declaration.shared
    }
    return defaults | config.options


def _plain(value: Any) -> Any:
    if callable(value):
        return f"{value.__module__}:{getattr(value, '__qualname__', type(value).__qualname__)}"
    return sorted(value) if isinstance(value, tuple) else value


def options_following(followed: Replica, options: Options, group: str) -> Options:
    """A follower must read events as its group does. It takes on the options it wasn't given."""
    followed.refuse_unless_learning()
    ours, theirs = settings_of(options), stored_settings(followed.config)
    reading = [
        field for field, declaration in declared(Options) if declaration.shared == "followers"
    ]
    adopted = {
        field.name: theirs[field.name]
        for field in reading
        # A name in the model log is never imported as code, so a decoder must be given.
        if getattr(options, field.name) == field.default and field.name != "decoder"
    }
    given = [field.name for field in reading if field.name not in adopted]
    _refuse_differences({n: ours[n] for n in given}, {n: theirs[n] for n in given}, group)
    return dataclasses.replace(options, **adopted)


def flat_recipe(model: Model) -> dict[str, Any]:
    recipe = model.recipe()
    limits = {f"limit {name}": limit for name, limit in recipe.pop("limits").items()}
    return recipe | limits | {"features": dict(model.schema.declared)}


def _refuse_differences(
    ours: dict[str, Any], theirs: dict[str, Any], group: str, advice: str = ""
) -> None:
    if found := "; ".join(differences(ours, theirs)):
        raise StreamError(f"this worker differs from group {group!r}: {found}{advice}")


def differences(ours: dict[str, Any], theirs: dict[str, Any]) -> list[str]:
    names = [name for name in ours | theirs if ours.get(name) != theirs.get(name)]
    return [
        f"{name.replace('_', '-')} is {ours.get(name)!r} here and {theirs.get(name)!r} there"
        for name in (["model"] if "model" in names else names)
    ]


def origin_of(deployment: Deployment, model: Model | ModelFactory | None) -> str | None:
    """What a group's model begins as, unless it begins empty."""
    if deployment.from_group is not None:
        return f"group {deployment.from_group}"
    return f"{_A_FILE}{_checksum(model)}" if isinstance(model, Model) and model.n_learnt else None


def new_config(group: GroupTopics, model: Model, origin: str | None) -> GroupConfig:
    settings = settings_of(group.deployment, group.options)
    return GroupConfig(settings, _topic_ids(group), origin, _checksum(model.clone()), VERSION)


def upgraded(config: GroupConfig, group: GroupTopics) -> GroupConfig:
    """Version 1 stored its default --max-waiting as if it had been given, and had fewer topics."""
    if config.version == VERSION:
        return config
    options = dict(config.options)
    if options.get("max_waiting") == _VERSION_1_MAX_WAITING != group.options.max_waiting:
        del options["max_waiting"]
    ids = _topic_ids(group) | config.topic_ids
    return msgspec.structs.replace(config, options=options, topic_ids=ids, version=VERSION)


def _topic_ids(group: GroupTopics) -> dict[str, str]:
    watched = [*group.subscribed, *[group.changelog] * group.options.has_late_labels]
    return {name: group.topics[name].id for name in watched}


def _checksum(model: Model) -> str:
    return hashlib.sha256(model.to_bytes()).hexdigest()[:16]


def _is_comparable(origin: str, config: GroupConfig, model: Model) -> bool:
    """A file's checksum is of the model as this release saves it, which another's may not match."""
    are_files = all(str(one).startswith(_A_FILE) for one in (origin, config.origin))
    return not are_files or config.file_format == _checksum(model.clone())


def check_matches_group(
    group: GroupTopics, replica: Replica, model: Model | ModelFactory | None, origin: str | None
) -> None:
    config, name = upgraded(replica.config, group), group.deployment.group
    ours, theirs = settings_of(group.deployment, group.options), stored_settings(config)
    # A group that began from a file or another group needn't repeat that model's parameters.
    if group.deployment.learn and (model is not None or config.origin is None):
        ours |= flat_recipe(chosen(model, replica.model))
        theirs |= flat_recipe(replica.model)
    if origin is not None and origin != config.origin:
        if _is_comparable(origin, config, replica.model):
            ours["initial model"], theirs["initial model"] = origin, config.origin
        else:
            log.info("group %r goes on with its own model: --load is only for a new group", name)
    advice = f"; to change it, start a new group with --from-group {name}"
    _refuse_differences(ours, theirs, name, advice)
    group.check_ids(config.topic_ids)
