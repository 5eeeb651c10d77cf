"""Which model a replay or a worker runs, when its caller leaves that open."""

from collections.abc import Callable

from streamnb import Model
from streamnb.records import MODELS

DEFAULT_MODEL = "adaptive"

ModelFactory = Callable[[str | None], Model]
"""Makes an empty model, given the name of the one that a group has already, or None."""


def default_model(existing: str | None = None) -> Model:
    return MODELS[existing or DEFAULT_MODEL]()


def chosen(model: Model | ModelFactory | None, existing: Model | None) -> Model:
    """A group keeps its own kind of model, unless the caller gave a model."""
    if isinstance(model, Model):
        return model
    return (model or default_model)(None if existing is None else existing.recipe()["model"])
