"""The model that needs no tuning."""

from collections.abc import Mapping
from typing import Any

from streamnb.counts.counting import count_terms
from streamnb.engine.spec import ModelSpec
from streamnb.limits import Limits
from streamnb.models.adaptive import records
from streamnb.models.adaptive.deriving import derive
from streamnb.models.adaptive.explaining import explain
from streamnb.models.adaptive.learning import learn
from streamnb.models.adaptive.scoring import score
from streamnb.models.base import Model


class AdaptiveNB(Model):
    """Naive Bayes that learns how far to believe each feature, and follows drift.

    It bins numbers, counts at a slow and a fast half-life, finds features that interact, grows
    a few trees for sharp rules, and weighs all this evidence online. What it learns depends on
    order, so it can't be merged. It holds the values of a sample of recent events.
    `class_counts`, `feature_counts` and `feature_moments` are lifetime totals, as in `NaiveBayes`.

    Parameters
    ----------
    features
        Kinds by name or glob: "categorical", "numeric" or "text". Otherwise each value is
        read for what it is: a number, a category, prose or a time.
    limits
        What the model refuses, and how many categories, tokens, bins and cells of crosses it keeps.

    Examples
    --------
    Neither switch says anything alone:

    >>> model = AdaptiveNB()
    >>> for step in range(1000):
    ...     upstairs, downstairs = step % 3 == 0, step % 7 < 3
    ...     model.learn_one({"up": upstairs, "down": downstairs}, upstairs != downstairs)
    >>> [model.predict_one({"up": True, "down": down}) for down in (False, True)]
    [True, False]
    """

    short_name = "adaptive"
    spec = ModelSpec(
        derive=derive,
        score=score,
        explain=explain,
        learn=learn,
        unlearn=count_terms,
        learns_from_score=True,
        layout=records.LAYOUT,
        workspace=records.workspace,
        check=records.check,
        merge=None,
    )

    def __init__(
        self, features: Mapping[Any, str] | None = None, *, limits: Limits | None = None
    ) -> None:
        self._start(features, None, limits, mute_identifiers=True, tries_every_reading=True)
