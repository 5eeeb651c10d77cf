"""River's GaussianNB."""

from streamnb.limits import Limits
from streamnb.models.base import Model
from streamnb.models.naive import TEXTBOOK, VAR_FLOOR


class GaussianNB(Model):
    """Naive Bayes in which every value is a number, with a Gaussian for each feature and class.

    `half_life` and `limits` are as in `NaiveBayes`.

    >>> model = GaussianNB()
    >>> for height, label in [(150, "child"), (140, "child"), (175, "adult"), (185, "adult")]:
    ...     model.learn_one({"height": height}, label)
    >>> model.predict_one({"height": 170})
    'adult'
    """

    short_name = "gaussian"
    kinds = ("numeric",)
    spec = TEXTBOOK

    def __init__(self, *, half_life: float | None = None, limits: Limits | None = None) -> None:
        self._start(None, half_life, limits, var_floor=VAR_FLOOR)
