"""A Gaussian with a full covariance matrix for each class.

Each pair of features keeps its own moments over the rows that had both, so missing values need no
guess and models merge exactly. A feature that an event lacks is marginalised out.
"""

import dataclasses
import math
from typing import Any, Literal, NamedTuple

import numpy as np

from streamnb.counts.counting import count_arrival, count_number
from streamnb.counts.layout import MEAN, MOMENTS, VARIANCE, WEIGHT, Counts, decay
from streamnb.counts.store import Layout, Store
from streamnb.counts.terms import Scratch
from streamnb.engine.corrections import ROUNDING
from streamnb.engine.spec import ModelSpec
from streamnb.inputs.batch import Array
from streamnb.inputs.hashing import signed
from streamnb.jit.compiling import inlined
from streamnb.jit.records import record
from streamnb.likelihoods.gaussian import TINY
from streamnb.likelihoods.prior import smoothed_prior, uniform_prior
from streamnb.likelihoods.scores import add_log, end_prior, end_term, multiply
from streamnb.limits import Limits
from streamnb.models.base import Model, check_choice
from streamnb.models.naive import VAR_FLOOR

# After a feature's own three planes come three for each other feature: their shared weight, its
# mean over those rows, and their covariance.
_PLANES = len(MOMENTS)
_COVARIANCE = VARIANCE
_MOST_FEATURES = 300
# A class with no more rows than features can't have a covariance of full rank. It borrows this
# much of each feature's overall variance, divided by its rows.
_BORROWED = 0.25
_FACTORED = record(n_learnt="i8", fields="i8")


class _Workspace(NamedTuple):
    is_uniform: bool
    factors: Array
    """[class, cell]: a square Cholesky factor, row by row, and then the event's residuals."""
    factored: Array
    """One record of the model and the hash of the fields that `factors` hold good for."""


def _workspace(store: Store) -> _Workspace:
    size, n_classes = len(store.counts.features), store.counts.by_class.shape[1]
    factors = np.zeros((n_classes, (size + 1) * size))
    return _Workspace(store.settings["is_uniform"], factors, np.zeros(1, _FACTORED))


@inlined
def _one_term_each(counts: Counts, scratch: Scratch, first: int) -> bool:
    """Sort the terms by key, so that field order changes nothing. A bag counts as its mean."""
    terms, cursor = scratch.terms, scratch.cursor[0]
    stop = first
    for index in range(first, cursor.term):
        feature, amount, cell = terms[index].feature, terms[index].amount, terms[index].cell
        at, key = stop, counts.features[feature].key
        while at > first and terms[at - 1].key > key:
            at -= 1
        if at > first and terms[at - 1].key == key:
            twin = terms[at - 1]
            twin.size += 1
            twin.amount += amount / twin.size - twin.amount / twin.size
            continue
        for later in range(stop, at, -1):
            terms[later] = terms[later - 1]
        term, stop = terms[at], stop + 1
        term.feature, term.amount, term.cell, term.key, term.size = feature, amount, cell, key, 1
    cursor.term = stop
    return True


@inlined
def _score(counts: Counts, terms: Array, scratch: Scratch) -> None:
    """By the chain rule: each feature's density given those before it, from a Cholesky factor."""
    state, size, factored = counts.state[0], len(terms), scratch.work.factored[0]
    if scratch.work.is_uniform:
        uniform_prior(counts, scratch)
    else:
        smoothed_prior(counts, scratch)
    end_prior(counts, scratch)
    fields = varied = 0
    for index in range(size):
        fields = (fields * 1_000_003 + signed(terms[index].feature) + 1) % 8_796_093_022_151
        varied += counts.features[terms[index].feature].variance >= TINY
    is_kept = factored.n_learnt == state.n_learnt and factored.fields == fields
    factored.n_learnt, factored.fields = state.n_learnt, fields
    for index in range(size):
        term, feature = terms[index], counts.features[terms[index].feature]
        for label in range(state.n_classes):
            factor = scratch.work.factors[label]
            row, residuals = factor[index * size :], factor[size * size :]
            if not is_kept:
                _factor_row(counts, terms, index, label, varied, factor)
            residuals[index] = 0.0
            if row[index] > 0:
                has_values = counts.by_feature[term.feature, WEIGHT, label] > 0
                gap = term.amount - (
                    counts.by_feature[term.feature, MEAN, label] if has_values else feature.mean
                )
                for earlier in range(index):
                    gap -= row[earlier] * residuals[earlier]
                residuals[index] = min(max(gap * row[index], -1e145), 1e145)
                add_log(scratch, label, -0.5 * residuals[index] ** 2)
                multiply(scratch, label, row[index] / math.sqrt(2 * math.pi))
        end_term(scratch, term)


@inlined
def _factor_row(
    counts: Counts, terms: Array, index: int, label: int, varied: int, factor: Array
) -> None:
    """One row of the factor. Its diagonal is stored inverted, as 0 for a constant feature."""
    state, size, at = counts.state[0], len(terms), terms[index].feature
    feature, row = counts.features[at], factor[index * size :]
    rows = counts.by_feature[at, WEIGHT, label] * decay(state, feature.stamp)
    variance = feature.variance
    if counts.by_feature[at, WEIGHT, label] > 0:
        variance = counts.by_feature[at, VARIANCE, label] * _unbiasing(counts, at, label)
        variance += _BORROWED * feature.variance / max(rows, 1.0) if rows <= varied else 0.0
    for earlier in range(index):
        other = factor[earlier * size :]
        covariance = _covariance(counts, at, terms[earlier].feature, label)
        for step in range(earlier):
            covariance -= row[step] * other[step]
        row[earlier] = covariance * other[earlier]
        variance -= row[earlier] ** 2
    floor = max(state.var_floor * feature.variance, TINY)
    row[index] = 1 / math.sqrt(max(variance, floor)) if feature.variance >= TINY else 0.0


@inlined
def _unbiasing(counts: Counts, at: int, label: int) -> float:
    """n / (n - 1), but at most 2, since weights and decay make n any number."""
    rows = counts.by_feature[at, WEIGHT, label] * decay(counts.state[0], counts.features[at].stamp)
    return rows / (rows - 1) if rows > 2 else 2.0


@inlined
def _covariance(counts: Counts, first: int, second: int, label: int) -> float:
    """As if each missing value were its feature's mean, which keeps the matrix positive."""
    table, forth, back = counts.by_feature, _PLANES * (second + 1), _PLANES * (first + 1)
    if not (table[first, forth + WEIGHT, label] > 0 and table[second, back + WEIGHT, label] > 0):
        return 0.0
    first_gap = table[first, forth + MEAN, label] - table[first, MEAN, label]
    second_gap = table[second, back + MEAN, label] - table[second, MEAN, label]
    overlap = table[first, forth + WEIGHT, label] / table[first, WEIGHT, label]
    overlap *= table[second, back + WEIGHT, label] / table[second, WEIGHT, label]
    scale = math.sqrt(
        overlap * _unbiasing(counts, first, label) * _unbiasing(counts, second, label)
    )
    return (table[first, forth + _COVARIANCE, label] + first_gap * second_gap) * scale  # type: ignore[no-any-return]


@inlined
def _combine_pairs(
    ours: tuple[Any, Any, Any, Any], theirs: tuple[Any, Any, Any, Any]
) -> tuple[Any, Any, Any, Any]:
    """The weight, two means and covariance of two samples taken together."""
    total = ours[0] + theirs[0]
    kept, added = ours[0] / total, theirs[0] / total
    first_gap, second_gap = theirs[1] - ours[1], theirs[2] - ours[2]
    covariance = kept * (ours[3] + added * first_gap * second_gap) + added * theirs[3]
    return total, ours[1] + added * first_gap, ours[2] + added * second_gap, covariance


@inlined
def _learn(counts: Counts, terms: Array, scratch: Scratch, label: int, weight: float) -> None:
    state, table = counts.state[0], counts.by_feature
    for index in range(len(terms)):
        term = terms[index]
        at, left = term.feature, decay(state, counts.features[term.feature].stamp)
        for other in range(state.n_features if state.decay_rate else 0):
            for column in range(state.n_classes):
                table[at, _PLANES * (other + 1) + WEIGHT, column] *= left
        count_arrival(counts, at)
        count_number(counts, term, label, weight)
        for earlier in range(index):
            other = terms[earlier].feature
            forth, back = _PLANES * (other + 1), _PLANES * (at + 1)
            means = table[at, forth + MEAN, label], table[other, back + MEAN, label]
            total, first, second, covariance = _combine_pairs(
                (
                    table[at, forth + WEIGHT, label],
                    means[0],
                    means[1],
                    table[at, forth + _COVARIANCE, label],
                ),
                (weight, term.amount, terms[earlier].amount, 0.0),
            )
            if not total > -ROUNDING * weight:  # a correction took back the pair's only row
                total = first = second = covariance = 0.0
            table[at, forth + WEIGHT, label] = table[other, back + WEIGHT, label] = total
            table[at, forth + MEAN, label], table[other, back + MEAN, label] = first, second
            table[at, forth + _COVARIANCE, label] = table[other, back + _COVARIANCE, label] = (
                covariance
            )


def _renumber(store: Store, kept: Array) -> None:
    table, planes = store.counts.by_feature, np.flatnonzero(np.repeat([True, *kept], _PLANES))
    table[:, : len(planes)] = table[:, planes]
    table[:, len(planes) :] = 0


def _merge_pairs(store: Store, other: Store, features: Array, classes: Array) -> None:
    def moments(table: Array, rows: Array, columns: Array) -> tuple[Any, Any, Any, Any]:
        weight, mean, covariance = (
            table[np.ix_(rows, _PLANES * (rows + 1) + plane, columns)] for plane in range(_PLANES)
        )
        return weight, mean, mean.transpose(1, 0, 2), covariance

    table = store.counts.by_feature
    theirs = moments(other.counts.by_feature, np.arange(len(features)), np.arange(len(classes)))
    with np.errstate(invalid="ignore"):  # pairs that neither has
        weight, mean, _, covariance = _combine_pairs(moments(table, features, classes), theirs)
    for plane, merged in enumerate((weight, mean, covariance)):
        table[np.ix_(features, _PLANES * (features + 1) + plane, classes)] = np.nan_to_num(merged)


class NormalBayes(Model):
    """A Bayes classifier for numbers that vary together: a full Gaussian for each class.

    `prior` is "learned", or "uniform" as in OpenCV's NormalBayesClassifier. `half_life` and
    `limits` are as in `NaiveBayes`, except that it takes 300 features unless `limits` sets another
    number: its memory grows with their square.

    >>> model = NormalBayes()
    >>> for a in (-2, -1, 1, 2):
    ...     model.learn_one({"a": a, "b": a}, "same")
    ...     model.learn_one({"a": a, "b": -a}, "opposite")
    >>> model.predict_one({"a": 3, "b": -3})
    'opposite'
    """

    short_name = "normal"
    kinds = ("numeric",)
    spec = ModelSpec(
        score=_score,
        learn=_learn,
        derive=_one_term_each,
        layout=Layout(by_feature=lambda n_features: _PLANES * (n_features + 1), renumber=_renumber),
        workspace=_workspace,
        merge=_merge_pairs,
    )

    def __init__(
        self,
        prior: Literal["learned", "uniform"] = "learned",
        *,
        half_life: float | None = None,
        limits: Limits | None = None,
    ) -> None:
        check_choice("prior", prior, ("learned", "uniform"))
        self.prior = prior
        self._start(None, half_life, limits, var_floor=VAR_FLOOR, is_uniform=prior == "uniform")

    def _adjusted_limits(self, limits: Limits) -> Limits:
        is_default = limits.features == Limits.features
        return dataclasses.replace(limits, features=_MOST_FEATURES) if is_default else limits
