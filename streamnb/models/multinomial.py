"""River's MultinomialNB."""

import math
from collections.abc import Hashable

from streamnb.engine.spec import ModelSpec
from streamnb.likelihoods.laplace import COUNT_MATRIX
from streamnb.models.base import Label
from streamnb.models.naive import TEXTBOOK
from streamnb.models.token_counts import TokenCountModel


class MultinomialNB(TokenCountModel):
    """Naive Bayes over token counts, or over the fields that `features` declares as text.

    `alpha` is the Laplace smoothing. `half_life` and `limits` are as in `NaiveBayes`.

    >>> model = MultinomialNB(features={"body": "text"})
    >>> model.learn_one({"body": "Free prize! Free!"}, "spam")
    >>> model.learn_one({"lunch": 1, "today": 1}, "ham")
    >>> model.predict_one({"free": 1})
    'spam'
    """

    short_name = "multinomial"
    spec = ModelSpec(score=TEXTBOOK.score, matrix=COUNT_MATRIX)
    _least_alpha = 0.0

    def p_feature_given_class(self, f: Hashable, c: Label) -> float:
        return math.exp(self.joint_log_likelihood({f: 1})[c] - self.joint_log_likelihood({})[c])
