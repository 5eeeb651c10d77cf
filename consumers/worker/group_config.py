"""The settings that a group's first checkpoint fixes, and how a worker's differ from them."""

import dataclasses
from typing import Any

from streamnb import Model, NaiveBayes

from ..errors import StreamError
from ..options import Options
from .replica import Replica
from .topics import GroupTopics

_READING = ("label", "id", "weight", "only", "ignore")


def options_following(followed: Replica, options: Options, group: str) -> Options:
    """A follower must read events as its group does. It takes on the options it wasn't given."""
    followed.refuse_unless_learning()
    ours, theirs = options.affecting_the_model(), followed.config.options
    defaults = Options().affecting_the_model()
    adopted = {name: theirs[name] for name in _READING if ours[name] == defaults[name]}
    wanted = {name: adopted.get(name, ours[name]) for name in (*_READING, "decoder")}
    _refuse_differences(wanted, {name: theirs[name] for name in wanted}, group)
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


def settings_of(group: GroupTopics) -> dict[str, Any]:
    own = {"topic": group.deployment.topic, "learn": group.deployment.learn}
    return own | group.options.affecting_the_model()


def check_matches_group(
    group: GroupTopics, replica: Replica, model: Model | None, origin: str | None
) -> None:
    config, name = replica.config, group.deployment.group
    ours, theirs = settings_of(group), dict(config.options)
    if model is not None or config.origin is None:
        ours |= flat_recipe(model or NaiveBayes())
        theirs |= flat_recipe(replica.model)
    if origin is not None:
        ours["initial model"], theirs["initial model"] = origin, config.origin
    advice = f"; to change it, start a new group with --from-group {name}"
    _refuse_differences(ours, theirs, name, advice)
    group.check_ids(config.topic_ids)
