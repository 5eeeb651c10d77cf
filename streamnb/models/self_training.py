"""Learning from the model's own confident predictions."""

from collections.abc import Iterator
from typing import Any

from streamnb.models.base import Event, Label, Model, check_range
from streamnb.models.naive import NaiveBayes


class SelfTraining(Model):
    """Wraps `model`, so that an event learnt with the label None teaches its own prediction.

    It does so only if that prediction is at least `threshold` likely, and two classes are known.

    >>> model = SelfTraining(NaiveBayes(), threshold=0.6)
    >>> model.learn_one({"sky": "clear"}, "out")
    >>> model.learn_one({"sky": "rain"}, "in")
    >>> model.learn_one({"sky": "rain", "wind": "strong"})
    >>> model.predict_one({"wind": "strong"}), model.n_learnt
    ('in', 3)
    """

    def __init__(self, model: Model, threshold: float = 0.99) -> None:
        if not isinstance(model, Model) or isinstance(model, SelfTraining):
            raise TypeError(f"model must be one of streamnb's own, got {type(model).__name__}")
        self.model, self.threshold = model, threshold
        self.confidence = check_range("threshold", threshold, highest=1)
        self.engine = model.engine

    def learn_one(self, x: Event, y: Label = None, w: float = 1.0) -> None:
        super().learn_one(x, y, w)

    def learn_many(self, X: Any, y: Any = None, w: Any = 1.0) -> None:
        size = X.shape[0] if hasattr(X, "shape") else len(X)
        super().learn_many(X, [None] * size if y is None else y, w)

    def recipe(self) -> dict[str, Any]:
        return self.model.recipe() | {"self_train": self.confidence}

    def __getstate__(self) -> Any:
        return self.model, self.threshold

    def __setstate__(self, state: Any) -> None:
        self.__init__(*state)  # type: ignore[misc]

    def _more_tags(self) -> set[str]:
        return self.model._tags

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"model": NaiveBayes()}
