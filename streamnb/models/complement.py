"""River's ComplementNB."""

from collections.abc import Hashable, Mapping

from streamnb.counts.layout import POOL, WEIGHT, Counts, fade
from streamnb.counts.terms import Scratch
from streamnb.engine.engine import Maths
from streamnb.engine.loop import loop_with
from streamnb.engine.tally import credit, multiply_repeatedly
from streamnb.inputs.batch import Array
from streamnb.jit.compiling import inlined
from streamnb.models.token_counts import TokenCountModel


@inlined
def _no_prior(counts: Counts, scratch: Scratch) -> None:
    pass


@inlined
def _rarity_elsewhere(counts: Counts, terms: Array, scratch: Scratch) -> None:
    state, pool, totals = counts.state[0], counts.features[POOL], counts.by_feature[POOL, WEIGHT]
    totals_left, all_totals = fade(state, pool.stamp), 0.0
    for label in range(state.n_classes):
        all_totals += totals[label]
    for index in range(len(terms) if pool.distinct else 0):
        term = terms[index]
        row, all_counts = max(term.value, 0), 0.0
        left = fade(state, counts.values[row].stamp) if term.value >= 0 else 0.0
        for label in range(state.n_classes):
            all_counts += counts.by_value[row, 0, label]
        for label in range(state.n_classes):
            count = (all_counts - counts.by_value[row, 0, label]) * left + state.alpha
            room = (all_totals - totals[label]) * totals_left + state.alpha * pool.distinct
            multiply_repeatedly(scratch.tally, label, room / count, term.amount)
        credit(scratch, term)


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
    _maths = Maths(
        loop_with("complement", prior=_no_prior, evidence=_rarity_elsewhere), is_additive=True
    )

    @property
    def feature_totals(self) -> Mapping[Hashable, float]:
        return {token: sum(counts.values()) for token, counts in self.feature_counts.items()}
