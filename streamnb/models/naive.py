"""Naive Bayes over categories, numbers and text in one event."""

from collections.abc import Mapping
from typing import Any, Literal

from streamnb.counts.layout import Counts
from streamnb.counts.terms import NUMBER, Scratch
from streamnb.engine.spec import ModelSpec
from streamnb.inputs.batch import Struct
from streamnb.jit.compiling import inlined
from streamnb.likelihoods.gaussian import GAUSSIAN_MATRIX, gaussian_likelihood
from streamnb.likelihoods.laplace import categorical_likelihood
from streamnb.likelihoods.prior import smoothed_prior
from streamnb.likelihoods.scores import naive_score
from streamnb.limits import Limits
from streamnb.models.base import Model, check_choice, check_range


@inlined
def _likelihood(counts: Counts, term: Struct, scratch: Scratch) -> None:
    if term.value == NUMBER:
        gaussian_likelihood(counts, term, scratch)
    else:
        categorical_likelihood(counts, term, scratch)


TEXTBOOK = ModelSpec(score=naive_score(smoothed_prior, _likelihood), matrix=GAUSSIAN_MATRIX)
VAR_FLOOR = 1e-9


class NaiveBayes(Model):
    """Incremental naive Bayes over categories, numbers and text.

    Parameters
    ----------
    alpha
        Laplace smoothing of categories and tokens: a count added to every value of every class.
    prior_alpha
        A count added to every class.
    features
        Kinds by name or glob: "categorical", "numeric" or "text". Otherwise each value is
        read for what it is: a number, a category, prose or a time.
    smoothing
        "balanced" shares `alpha` out by class size, so that rare values favour no class.
    var_floor
        A class's least variance, as a fraction of the feature's variance over all classes.
    half_life
        The number of labelled events after which a count weighs half. None never forgets.
    limits
        What the model refuses, and how many categories and tokens it keeps.

    Examples
    --------
    >>> model = NaiveBayes()
    >>> model.learn_one({"amount": 3.5, "country": "DE"}, "ok")
    >>> model.learn_one({"amount": 4.5, "country": "FR"}, "ok")
    >>> model.learn_one({"amount": 900, "country": "DE"}, "fraud")
    >>> model.predict_one({"amount": 4, "country": "PT"})
    'ok'
    """

    short_name = "naive"
    spec = TEXTBOOK

    def __init__(
        self,
        alpha: float = 1.0,
        prior_alpha: float = 1.0,
        features: Mapping[Any, str] | None = None,
        *,
        smoothing: Literal["laplace", "balanced"] = "laplace",
        var_floor: float = VAR_FLOOR,
        half_life: float | None = None,
        limits: Limits | None = None,
    ) -> None:
        check_choice("smoothing", smoothing, ("laplace", "balanced"))
        self.alpha, self.prior_alpha = alpha, prior_alpha
        self.smoothing, self.var_floor = smoothing, var_floor
        self._start(
            features,
            half_life,
            limits,
            alpha=check_range("alpha", alpha),
            prior_alpha=check_range("prior_alpha", prior_alpha),
            var_floor=check_range("var_floor", var_floor, lowest=1e-30),
            balanced=smoothing == "balanced",
            mute_identifiers=True,
        )
