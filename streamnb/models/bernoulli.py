"""River's BernoulliNB, in time that follows the text and not the vocabulary.

Every absent token counts, so a class needs the sum of log(1 - n/M) over the whole vocabulary,
where n is a token's count and M the class's count plus alpha. M moves with each event, and with it
every term. For rare tokens the sum is a short series, -sum(P[k] / k) with P[k] = sum((n/M)^k), and
a new M only rescales each P[k]. The few common tokens are kept in a list and summed exactly.
"""

import math
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from streamnb.counts.counting import count_arrival, count_value
from streamnb.counts.layout import POOL, Counts, decay
from streamnb.counts.store import Layout, Store
from streamnb.counts.terms import Scratch
from streamnb.engine.spec import ModelSpec
from streamnb.inputs.batch import Array, Struct
from streamnb.jit.compiling import Kernel, inlined
from streamnb.likelihoods.prior import smoothed_prior
from streamnb.likelihoods.scores import add_log, end_prior, end_term, multiply
from streamnb.limits import LARGEST_MAGNITUDE, Limits
from streamnb.models.base import Label, check_range
from streamnb.models.token_counts import TokenCountModel

# A token is common above this n/M. Below it, the series is exact to rounding after _ORDERS terms.
_COMMON, _ORDERS = 0.25, 26


class _Workspace(NamedTuple):
    true_threshold: float
    # Views of the model's planes.
    absent: Array
    """[class]: the sum of log(1 - n/M) over the vocabulary."""
    scale: Array
    """[class]: the M of `series`."""
    series: Array
    """[k - 1, class]: P[k]."""
    is_common: Array
    """[token, class]: 0 for a token that is in `series`."""
    # Working arrays.
    common: Array
    """[class, place]: the rows of the class's common tokens, in rising order."""
    n_common: Array
    totals: Array
    """[token]: its count in the event in hand. All are 0 between events."""


def _workspace(store: Store) -> _Workspace:
    by_class, is_common = store.counts.by_class, store.counts.by_value[:, 1]
    common = np.zeros(is_common.T.shape, np.int32)
    for label, flags in enumerate(is_common[: store.state["n_values"]].T):
        rows = np.flatnonzero(flags)
        common[label, : len(rows)] = rows
    n_common = np.count_nonzero(is_common[: store.state["n_values"]], axis=0)
    # Plane 2 is unused, and stays for the sake of model files.
    planes = by_class[1], by_class[3], by_class[4:], is_common
    threshold, totals = store.settings["true_threshold"], np.zeros(len(is_common))
    return _Workspace(threshold, *planes, common, n_common, totals)


@inlined
def _score(counts: Counts, terms: Array, scratch: Scratch) -> None:
    """Start as if every token were absent, and then correct for each that is present."""
    state, work = counts.state[0], scratch.work
    smoothed_prior(counts, scratch)
    for label in range(state.n_classes):
        unused = np.log1p(-state.alpha / (counts.by_class[0, label] + 2 * state.alpha))
        add_log(scratch, label, state.n_values * unused + work.absent[label])
    end_prior(counts, scratch)
    _add_up(terms, work.totals)
    for index in range(len(terms)):
        term = terms[index]
        if _is_first_presence(term, work):
            left = decay(state, counts.values[term.value].stamp)
            for label in range(state.n_classes):
                count = counts.by_value[term.value, 0, label] * left
                multiply(scratch, label, (count + state.alpha) / _without(counts, label, count))
            end_term(scratch, term)
    _clear(terms, work.totals)


@inlined
def _without(counts: Counts, label: int, count: float) -> float:
    """M - n, which rounding must not take below alpha."""
    return max(counts.by_class[0, label] - count, 0.0) + counts.state[0].alpha  # type: ignore[no-any-return]


@inlined
def _add_up(terms: Array, totals: Array) -> None:
    """Total each token's amounts, since a text repeats words."""
    for index in range(len(terms)):
        if terms[index].value >= 0:
            totals[terms[index].value] += terms[index].amount


@inlined
def _clear(terms: Array, totals: Array) -> None:
    for index in range(len(terms)):
        if terms[index].value >= 0:
            totals[terms[index].value] = 0.0


@inlined
def _is_first_presence(term: Struct, work: _Workspace) -> bool:
    if term.value < 0:
        return False
    total, work.totals[term.value] = work.totals[term.value], math.nan
    return bool(total > work.true_threshold)


@inlined
def _learn(counts: Counts, terms: Array, scratch: Scratch, label: int, weight: float) -> None:
    state, work = counts.state[0], scratch.work
    first, stop = (0, state.n_classes) if state.decay_rate else (label, label + 1)
    for changed in range(first, stop):
        _rescale(counts, work, changed, decay(state, state.n_learnt - 1))
    _add_up(terms, work.totals)
    for index in range(len(terms)):
        term = terms[index]
        count_arrival(counts, POOL)
        if _is_first_presence(term, work):
            was_rare = not work.is_common[term.value, label]
            if was_rare:
                _add_to_series(work, label, _share(counts, work, term.value, label), -1.0)
            count_value(counts, term, label, weight)
            if was_rare and _classify(counts, work, term.value, label):
                _add_to_common(work, term.value, label)
    _clear(terms, work.totals)
    for changed in range(first, stop):
        _sum_absent(counts, work, changed)


@inlined
def _share(counts: Counts, work: _Workspace, row: int, label: int) -> float:
    """n/M."""
    left = decay(counts.state[0], counts.values[row].stamp)
    return counts.by_value[row, 0, label] * left / work.scale[label]  # type: ignore[no-any-return]


@inlined
def _rescale(counts: Counts, work: _Workspace, label: int, left: float) -> None:
    scale = counts.by_class[0, label] + counts.state[0].alpha
    ratio, power = left * work.scale[label] / scale, 1.0
    work.scale[label] = scale
    for order in range(_ORDERS):
        power *= ratio
        work.series[order, label] *= power


@inlined
def _add_to_series(work: _Workspace, label: int, share: float, sign: float) -> None:
    power = share
    for order in range(_ORDERS):
        if power < 1e-22:
            break
        work.series[order, label] += sign * power
        power *= share


@inlined
def _classify(counts: Counts, work: _Workspace, row: int, label: int) -> bool:
    """Whether a token that isn't in the series is common. If not, it joins the series."""
    share = _share(counts, work, row, label)
    work.is_common[row, label] = share > _COMMON
    if not share > _COMMON:
        _add_to_series(work, label, share, 1.0)
    return share > _COMMON


@inlined
def _add_to_common(work: _Workspace, row: int, label: int) -> None:
    """The list stays sorted, so that a restored model sums it in the same order."""
    common, place = work.common[label], work.n_common[label]
    while place > 0 and common[place - 1] > row:
        common[place] = common[place - 1]
        place -= 1
    common[place] = row
    work.n_common[label] += 1


@inlined
def _sum_absent(counts: Counts, work: _Workspace, label: int) -> None:
    """Move the common tokens that have become rare to the series, and total the class."""
    state, common, kept, total = counts.state[0], work.common[label], 0, 0.0
    for place in range(work.n_common[label]):
        row = common[place]
        if _classify(counts, work, row, label):
            common[kept], kept = row, kept + 1
            count = counts.by_value[row, 0, label] * decay(state, counts.values[row].stamp)
            total += np.log(_without(counts, label, count) / work.scale[label])
    for order in range(_ORDERS):
        total -= work.series[order, label] / (order + 1)
    work.n_common[label], work.absent[label] = kept, total


@Kernel
def _classify_all(counts: Counts, work: _Workspace) -> None:
    for label in range(counts.state[0].n_classes):
        work.n_common[label] = 0
        _rescale(counts, work, label, 0.0)
        for row in range(counts.state[0].n_values):
            if _classify(counts, work, row, label):
                _add_to_common(work, row, label)
        _sum_absent(counts, work, label)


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
    spec = ModelSpec(
        score=_score,
        learn=_learn,
        layout=Layout(by_class=4 + _ORDERS, by_value=2),
        workspace=_workspace,
        recount=lambda store: _classify_all.call(store.counts, _workspace(store)),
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
        return {"true_threshold": threshold, "lowest_count": -math.inf if threshold < 0 else 0.0}

    def p_feature_given_class(self, f: Hashable, c: Label) -> float:
        count = self.feature_counts[f][c] if f in self.feature_counts else 0
        return float((count + self.alpha) / (self.class_counts[c] + 2 * self.alpha))
