"""Makes a model: from a recipe, from a file, or from another model's counts."""

import os
import pkgutil
from collections.abc import Callable, Hashable
from importlib import import_module
from pathlib import Path
from typing import Any

from streamnb import models
from streamnb.errors import ModelFileError
from streamnb.inputs.batch import frozen
from streamnb.limits import Limits
from streamnb.models.base import MODELS, Model
from streamnb.models.self_training import SelfTraining
from streamnb.persistence import model_file
from streamnb.persistence.migration import from_version_1

__all__ = ["MODELS", "build", "carried_over", "load", "loads"]

for module in pkgutil.walk_packages(models.__path__, f"{models.__name__}."):
    import_module(module.name)  # a model enters itself in MODELS


def load(path: str | os.PathLike[str]) -> Model:
    """Read a file written by `save`. The model goes on exactly as the saved one would have."""
    try:
        return loads(Path(path).read_bytes())
    except ModelFileError as error:
        raise ModelFileError(f"{os.fspath(path)}: {error}") from None


def loads(data: bytes) -> Model:
    version, content = model_file.unseal(data)
    try:
        model, learnt = build(content["recipe"]), content["learnt"]
        if version == 1:
            learnt = from_version_1(learnt, content["recipe"], model.engine.store.layout)
        learnt["classes"], learnt["names"] = frozen(learnt["classes"]), frozen(learnt["names"])
        model._restore(learnt)
    except (LookupError, TypeError, ValueError, OverflowError, RecursionError) as error:
        raise ModelFileError(f"the file is corrupt, or from a newer streamnb: {error!r}") from None
    return model


def build(plain: dict[str, Any]) -> Model:
    parameters = dict(plain)
    kind = MODELS[parameters.pop("model")]
    if (threshold := parameters.pop("self_train", None)) is not None:
        return SelfTraining(build(plain | {"self_train": None}), threshold)
    limits = Limits(**parameters["limits"])
    parameters["limits"] = None if limits == kind().schema.limits else limits
    if "features" in parameters:
        parameters["features"] = {frozen(name): to for name, to in parameters["features"]} or None
    return kind(**parameters)


def carried_over(
    old: Model, new: Model, keeps: Callable[[Hashable], bool] = lambda _name: True
) -> Model:
    """A model with the parameters of `new`, and what `old` has learnt.

    A feature that `new` declares as another kind, or that `keeps` rejects, starts afresh.
    """
    heir = new.clone()
    heir._inherit(old, keeps)
    return heir
