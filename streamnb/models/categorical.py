"""River's CategoricalNB."""

import math
from collections.abc import Hashable

from streamnb.engine.spec import ModelSpec
from streamnb.limits import Limits
from streamnb.models.base import Label, Model, check_range
from streamnb.models.naive import TEXTBOOK


class CategoricalNB(Model):
    """Naive Bayes in which every value is a category, numbers and tuples too.

    `alpha` is the Laplace smoothing. `half_life` and `limits` are as in `NaiveBayes`.

    >>> model = CategoricalNB()
    >>> model.learn_one({"sky": "clear", "floor": 3}, "out")
    >>> model.learn_one({"sky": "rain", "floor": 3}, "in")
    >>> round(model.predict_proba_one({"sky": "rain"})["in"], 3)
    0.667
    """

    short_name = "categorical"
    kinds = ("categorical",)
    spec = ModelSpec(score=TEXTBOOK.score)
    flattens = False

    def __init__(
        self, alpha: float = 1.0, *, half_life: float | None = None, limits: Limits | None = None
    ) -> None:
        self.alpha = alpha
        self._start(None, half_life, limits, alpha=check_range("alpha", alpha))

    def p_feature_given_class(self, f: Hashable, v: Hashable, c: Label) -> float:
        return math.exp(self.joint_log_likelihood({f: v})[c] - self.joint_log_likelihood({})[c])
