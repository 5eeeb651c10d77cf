"""Makes a model: from a recipe, from a file, or from another model's counts."""

import os
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any

from streamnb.counts.rebasing import rebase
from streamnb.errors import ModelFileError
from streamnb.inputs.batch import frozen
from streamnb.limits import Limits, over_limit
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
from streamnb.persistence import model_file

_KINDS: list[type[Model]] = [NaiveBayes, AdaptiveNB, NormalBayes, CategoricalNB, GaussianNB]
_KINDS += [MultinomialNB, BernoulliNB, ComplementNB]
MODELS = {kind.short_name: kind for kind in _KINDS}


def load(path: str | os.PathLike[str]) -> Model:
    """Read a file written by `save`. The model goes on exactly as the saved one would have."""
    try:
        return loads(Path(path).read_bytes())
    except ModelFileError as error:
        raise ModelFileError(f"{os.fspath(path)}: {error}") from None


def loads(data: bytes) -> Model:
    content = model_file.unseal(data)
    try:
        model, learnt = build(content["recipe"]), content["learnt"]
        learnt["classes"], learnt["names"] = frozen(learnt["classes"]), frozen(learnt["names"])
        model.engine.restore(learnt)
    except (KeyError, TypeError, ValueError) as error:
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
    if (was := old.recipe()["model"]) != (now := new.recipe()["model"]):
        raise ValueError(f"the counts of {was} mean nothing to {now}")
    heir, source = new.clone(), old.clone(include_attributes=True).engine.store
    rebase(source, heir.schema, keeps)
    for name, size in (("classes", len(source.class_index)), ("features", len(source.names))):
        if size > getattr(heir.schema.limits, name):
            raise ValueError(over_limit(heir.schema.limits, name, f"the model has {size} {name}"))
    heir.engine.restore(source.export())
    heir.engine.maths.recount(heir.engine.store)
    return heir
