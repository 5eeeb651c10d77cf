"""River's BernoulliNB, in time that follows the text and not the vocabulary.

Every absent token counts, so a class needs the sum of log(1 - n/M) over the whole vocabulary,
where n is a token's count and M the class's count plus alpha. M moves with each event, and with it
every term. For rare tokens the sum is a short series, -sum(P[k] / k) with P[k] = sum((n/M)^k), and
a new M only rescales each P[k]. The few common tokens are kept in a list and summed exactly.
"""

import math
from collections.abc import Hashable, Mapping
from typing import Any

from streamnb.counts.layout import POOL, Counts, fade
from streamnb.counts.store import Planes, Store
from streamnb.counts.terms import Scratch
from streamnb.engine.engine import Maths
from streamnb.engine.likelihoods import add_value, smoothed_prior, touch_feature
from streamnb.engine.loop import loop_with
from streamnb.engine.tally import LOGS, credit, multiply
from streamnb.inputs.batch import Array, Struct
from streamnb.jit.compiling import Kernel, inlined
from streamnb.limits import LARGEST_MAGNITUDE, Limits
from streamnb.models.base import Label, check_range
from streamnb.models.token_counts import TokenCountModel

# A token is common above this n/M. Below it, the series is exact to rounding after _TERMS terms.
_COMMON, _TERMS = 0.25, 26
# Planes of a class: its weight, the sum, its first common token, the M of its series, the series.
_WEIGHT, _ABSENT, _FIRST, _SCALE, _SERIES = range(5)
# Planes of a token. A link is 0 for a rare token, 1 at the list's end, or else the next row + 2.
_COUNT, _LINK = range(2)


@inlined
def _all_absent(counts: Counts, scratch: Scratch) -> None:
    state = counts.state[0]
    smoothed_prior(counts, scratch)
    for label in range(state.n_classes):
        unused = math.log1p(-state.alpha / (counts.by_class[_WEIGHT, label] + 2 * state.alpha))
        scratch.tally[LOGS, label] += state.n_values * unused + counts.by_class[_ABSENT, label]


@inlined
def _presences(counts: Counts, terms: Array, scratch: Scratch) -> None:
    state = counts.state[0]
    _add_up(terms, scratch.work, True)
    for index in range(len(terms)):
        term = terms[index]
        if _is_first_presence(state, term, scratch.work):
            left = fade(state, counts.values[term.value].stamp)
            for label in range(state.n_classes):
                count = counts.by_value[term.value, _COUNT, label] * left
                multiply(
                    scratch.tally, label, (count + state.alpha) / _without(counts, label, count)
                )
            credit(scratch, term)
    _add_up(terms, scratch.work, False)


@inlined
def _without(counts: Counts, label: int, count: float) -> float:
    """M - n, which rounding must not take below alpha."""
    return max(counts.by_class[_WEIGHT, label] - count, 0.0) + counts.state[0].alpha  # type: ignore[no-any-return]


@inlined
def _add_up(terms: Array, totals: Array, adding: bool) -> None:
    """Total each token's amounts, since a text repeats words; or clear the totals again."""
    for index in range(len(terms)):
        term = terms[index]
        if term.value >= 0:
            totals[term.value] = totals[term.value] + term.amount if adding else 0.0


@inlined
def _is_first_presence(state: Struct, term: Struct, totals: Array) -> bool:
    if term.value < 0:
        return False
    total, totals[term.value] = totals[term.value], math.nan
    return bool(total > state.threshold)


@inlined
def _learn(counts: Counts, terms: Array, scratch: Scratch, label: int, weight: float) -> None:
    state = counts.state[0]
    first, stop = (0, state.n_classes) if state.fade_rate else (label, label + 1)
    for changed in range(first, stop):
        _rescale(counts, changed, fade(state, state.n_learnt - 1))
    _add_up(terms, scratch.work, True)
    for index in range(len(terms)):
        term = terms[index]
        touch_feature(counts, POOL)
        if _is_first_presence(state, term, scratch.work):
            is_rare = counts.by_value[term.value, _LINK, label] == 0
            if is_rare:
                _add_to_series(counts, label, _share(counts, term.value, label), -1.0)
            add_value(counts, term, label, weight)
            if is_rare:
                _file(counts, term.value, label)
    _add_up(terms, scratch.work, False)
    for changed in range(first, stop):
        _sum_absent(counts, changed)


@inlined
def _share(counts: Counts, row: int, label: int) -> float:
    left = fade(counts.state[0], counts.values[row].stamp)
    return counts.by_value[row, _COUNT, label] * left / counts.by_class[_SCALE, label]  # type: ignore[no-any-return]


@inlined
def _rescale(counts: Counts, label: int, left: float) -> None:
    scale = counts.by_class[_WEIGHT, label] + counts.state[0].alpha
    ratio, power = left * counts.by_class[_SCALE, label] / scale, 1.0
    counts.by_class[_SCALE, label] = scale
    for order in range(_TERMS):
        power *= ratio
        counts.by_class[_SERIES + order, label] *= power


@inlined
def _add_to_series(counts: Counts, label: int, share: float, sign: float) -> None:
    power = share
    for order in range(_TERMS):
        if power < 1e-22:
            break
        counts.by_class[_SERIES + order, label] += sign * power
        power *= share


@inlined
def _file(counts: Counts, row: int, label: int) -> bool:
    """Put a token in the list if it is common, and otherwise in the series."""
    share = _share(counts, row, label)
    if share > _COMMON:
        counts.by_value[row, _LINK, label] = max(counts.by_class[_FIRST, label], 1)
        counts.by_class[_FIRST, label] = row + 2
    else:
        counts.by_value[row, _LINK, label] = 0
        _add_to_series(counts, label, share, 1.0)
    return share > _COMMON


@inlined
def _sum_absent(counts: Counts, label: int) -> None:
    """File the common tokens anew, as some have become rare, and total the class."""
    state, scale, total = counts.state[0], counts.by_class[_SCALE, label], 0.0
    link, counts.by_class[_FIRST, label] = counts.by_class[_FIRST, label], 0
    for _ in range(state.n_values):
        if not 2 <= link < state.n_values + 2:
            break
        row = int(link) - 2
        link = counts.by_value[row, _LINK, label]
        if _file(counts, row, label):
            count = counts.by_value[row, _COUNT, label] * fade(state, counts.values[row].stamp)
            total += math.log(_without(counts, label, count) / scale)
    for order in range(_TERMS):
        total -= counts.by_class[_SERIES + order, label] / (order + 1)
    counts.by_class[_ABSENT, label] = total


@Kernel
def _file_all(counts: Counts) -> None:
    for label in range(counts.state[0].n_classes):
        counts.by_class[_FIRST, label] = 0
        _rescale(counts, label, 0.0)
        for row in range(counts.state[0].n_values):
            _file(counts, row, label)
        _sum_absent(counts, label)


def _recount(store: Store) -> None:
    _file_all.call(store.counts)


class BernoulliNB(TokenCountModel):
    """Naive Bayes over which tokens are present, and which are not.

    A token is present if its count is above `true_threshold`. The other parameters are those of
    `MultinomialNB`.

    >>> model = BernoulliNB()
    >>> model.learn_one({"free": 2, "prize": 1}, "spam")
    >>> model.learn_one({"lunch": 1, "today": 1}, "ham")
    >>> model.predict_one({"prize": 1})
    'spam'
    """

    short_name = "bernoulli"
    _maths = Maths(
        loop_with("bernoulli", prior=_all_absent, evidence=_presences, learn=_learn),
        Planes(by_class=_SERIES + _TERMS, by_value=2),
        work_size=lambda store: len(store.counts.values),
        recount=_recount,
    )

    def __init__(
        self,
        alpha: float = 1.0,
        true_threshold: float = 0.0,
        *,
        features: Mapping[Any, str] | None = None,
        half_life: float | None = None,
        limits: Limits | None = None,
    ) -> None:
        self.true_threshold = true_threshold
        super().__init__(alpha, features=features, half_life=half_life, limits=limits)

    def _more_settings(self) -> dict[str, float]:
        threshold = check_range("true_threshold", self.true_threshold, -LARGEST_MAGNITUDE)
        return {"threshold": threshold, "lowest_count": -math.inf if threshold < 0 else 0.0}

    def p_feature_given_class(self, f: Hashable, c: Label) -> float:
        count = self.feature_counts[f][c] if f in self.feature_counts else 0
        return float((count + self.alpha) / (self.class_counts[c] + 2 * self.alpha))
