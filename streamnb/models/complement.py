"""River's ComplementNB."""

from collections.abc import Hashable, Mapping

from streamnb.counts.layout import POOL, WEIGHT, Counts, decay
from streamnb.counts.terms import Scratch
from streamnb.engine.spec import ModelSpec
from streamnb.inputs.batch import Struct
from streamnb.jit.compiling import inlined
from streamnb.likelihoods.laplace import COUNT_MATRIX, laplace_rule
from streamnb.likelihoods.prior import no_prior
from streamnb.likelihoods.scores import multiply_repeatedly, naive_score
from streamnb.models.token_counts import TokenCountModel


@inlined
def _rarity_elsewhere(counts: Counts, term: Struct, scratch: Scratch) -> None:
    """The inverse of the token's likelihood in all the other classes together."""
    state, pool, totals = counts.state[0], counts.features[POOL], counts.by_feature[POOL, WEIGHT]
    if pool.distinct == 0:
        return
    row, all_counts, all_totals = max(term.value, 0), 0.0, 0.0
    counts_left = decay(state, counts.values[row].stamp) if term.value >= 0 else 0.0
    totals_left = decay(state, pool.stamp)
    for label in range(state.n_classes):
        all_counts += counts.by_value[row, 0, label]
        all_totals += totals[label]
    for label in range(state.n_classes):
        count = (all_counts - counts.by_value[row, 0, label]) * counts_left
        total = (all_totals - totals[label]) * totals_left
        rarity = 1 / laplace_rule(count, total, pool.distinct, state.alpha)
        multiply_repeatedly(scratch, label, rarity, term.amount)


class ComplementNB(TokenCountModel):
    """Scores a class by how rare the tokens are in all the others, which suits unequal classes.

    It has no prior. Its parameters are those of `MultinomialNB`.

    >>> model = ComplementNB()
    >>> model.learn_one({"free": 2, "prize": 1}, "spam")
    >>> model.learn_one({"lunch": 1, "today": 1}, "ham")
    >>> model.predict_one({"lunch": 1})
    'ham'
    """

    short_name = "complement"
    spec = ModelSpec(score=naive_score(no_prior, _rarity_elsewhere), matrix=COUNT_MATRIX)

    @property
    def feature_totals(self) -> Mapping[Hashable, float]:
        return {token: sum(counts.values()) for token, counts in self.feature_counts.items()}
