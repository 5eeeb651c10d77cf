"""Turns models into the bytes of a model file, and back."""

import dataclasses
import inspect
import os
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from streamnb import model_file
from streamnb.batches.layout import frozen
from streamnb.batches.packing import PACKING_ERRORS
from streamnb.counts.rebasing import rebase
from streamnb.errors import ModelFileError, quote
from streamnb.limits import Limits
from streamnb.models.adaptive.model import AdaptiveNB
from streamnb.models.base import Model
from streamnb.models.bernoulli import BernoulliNB
from streamnb.models.categorical import CategoricalNB
from streamnb.models.complement import ComplementNB
from streamnb.models.gaussian import GaussianNB
from streamnb.models.multinomial import MultinomialNB
from streamnb.models.naive import NaiveBayes
from streamnb.models.normal import NormalBayes
from streamnb.models.self_training import SelfTraining

MODELS: dict[str, type[Model]] = {
    "naive": NaiveBayes,
    "adaptive": AdaptiveNB,
    "normal": NormalBayes,
    "categorical": CategoricalNB,
    "gaussian": GaussianNB,
    "multinomial": MultinomialNB,
    "bernoulli": BernoulliNB,
    "complement": ComplementNB,
}
"""Every model, by its name in model files and on the command line."""


def load(path: str | os.PathLike[str]) -> Model:
    """Read a file written by `save`. The model goes on exactly as the saved one would have."""
    try:
        return loads(Path(path).read_bytes())
    except ModelFileError as error:
        raise ModelFileError(f"{os.fspath(path)}: {error}") from None


def dumps(model: Model) -> bytes:
    with model.engine.lock:
        learnt = model.engine.store.export()
    for label in learnt["classes"]:
        if not _survives(label):
            raise ModelFileError(
                f"can't save the label {quote(label)}: a model file holds labels that are strings, "
                "bytes, 64-bit numbers, booleans or tuples of these"
            )
    return model_file.seal({"recipe": recipe(model), "learnt": learnt})


def loads(data: bytes) -> Model:
    content = model_file.unseal(data)
    try:
        model, learnt = build(content["recipe"]), content["learnt"]
        learnt["classes"], learnt["names"] = frozen(learnt["classes"]), frozen(learnt["names"])
        model.engine.restore(learnt)
    except (KeyError, TypeError, ValueError) as error:
        raise ModelFileError(f"the file is corrupt, or from a newer streamnb: {error!r}") from None
    return model


def recipe(model: Model) -> dict[str, Any]:
    """A model's name and parameters as plain data, from which `build` makes a new one."""
    if isinstance(model, SelfTraining):
        return recipe(model.model) | {"self_train": model.confidence}
    name = next(name for name, kind in MODELS.items() if isinstance(model, kind))
    plain: dict[str, Any] = {"model": name}
    for parameter in inspect.signature(MODELS[name]).parameters:
        value = getattr(model, parameter)
        if parameter == "limits":
            value = dataclasses.asdict(value or Limits())
        elif parameter == "features":
            value = list(map(list, (value or {}).items()))
        plain[parameter] = value.item() if isinstance(value, np.generic) else value
    return plain


def build(plain: dict[str, Any]) -> Model:
    parameters = dict(plain)
    kind = MODELS[parameters.pop("model")]
    if (threshold := parameters.pop("self_train", None)) is not None:
        return SelfTraining(build(plain | {"self_train": None}), threshold)
    limits = Limits(**parameters["limits"])
    parameters["limits"] = None if limits == Limits() else limits
    if "features" in parameters:
        parameters["features"] = {frozen(name): to for name, to in parameters["features"]} or None
    return kind(**parameters)


def carried_over(
    old: Model, new: Model, keeps: Callable[[Hashable], bool] = lambda _name: True
) -> Model:
    """A model with the parameters of `new`, and what `old` has learnt.

    A feature that `new` declares as another kind, or that `keeps` rejects, starts afresh.
    """
    if recipe(old)["model"] != recipe(new)["model"]:
        raise ValueError(
            f"the counts of {recipe(old)['model']} mean nothing to {recipe(new)['model']}"
        )
    heir, source = new.clone(), old.clone(include_attributes=True).engine.store
    rebase(source, heir.engine.schema, keeps)
    if len(source.class_index) > heir.engine.schema.limits.classes:
        raise ValueError(
            f"the model has {len(source.class_index)} classes, more than the new limit"
        )
    heir.engine.restore(source.export())
    heir.engine.maths.recount(heir.engine.store)
    return heir


def _survives(label: Hashable) -> bool:
    try:
        restored = frozen(msgspec.msgpack.decode(msgspec.msgpack.encode(label)))
    except PACKING_ERRORS:
        return False
    return type(restored) is type(label) and restored == label
