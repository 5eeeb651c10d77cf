"""Where a model adds up each class's log-likelihood: `Scratch.scores`, a record for each class."""

import math
from collections.abc import Callable

import numpy as np

from streamnb.counts.layout import Counts
from streamnb.counts.terms import Scratch
from streamnb.inputs.batch import Array, Struct
from streamnb.jit.compiling import Kernel, inlined
from streamnb.jit.records import record

SCORE = record(log="f8", product="f8", prior="f8")
"""A score is `log` + log(`product`), since multiplying is cheaper than taking logarithms."""


def naive_score(
    prior: Callable[[Counts, Scratch], None], likelihood: Callable[[Counts, Struct, Scratch], None]
) -> Callable[[Counts, Array, Scratch], None]:
    """The `score` hook of a model whose terms are independent, given the class."""

    @inlined
    def score(counts: Counts, terms: Array, scratch: Scratch) -> None:
        prior(counts, scratch)
        end_prior(counts, scratch)
        for index in range(len(terms)):
            likelihood(counts, terms[index], scratch)
            end_term(scratch, terms[index])

    return score


@inlined
def add_log(scratch: Scratch, label: int, log_likelihood: float) -> None:
    scratch.scores[label].log += log_likelihood


@inlined
def multiply(scratch: Scratch, label: int, likelihood: float) -> None:
    score = scratch.scores[label]
    product = score.product * likelihood
    if not 1e-100 < product < 1e100:
        score.log += np.log(score.product) + np.log(likelihood)
        product = 1.0
    score.product = product


@inlined
def multiply_repeatedly(scratch: Scratch, label: int, likelihood: float, times: float) -> None:
    if times == 1:
        multiply(scratch, label, likelihood)
    elif times != 0:
        add_log(scratch, label, times * np.log(likelihood))


@inlined
def end_prior(counts: Counts, scratch: Scratch) -> None:
    """Call when the scores hold the prior. It is the answer if every class proves impossible."""
    for label in range(counts.state[0].n_classes):
        score = scratch.scores[label]
        score.prior = score.log + np.log(score.product)
    end_term(scratch, scratch.terms[scratch.cursor[0].prior_term])


@inlined
def end_term(scratch: Scratch, term: Struct) -> None:
    """Call after each term. When explaining, it gives `term` the log-odds added since the last."""
    cursor = scratch.cursor[0]
    if cursor.rival >= 0:
        winner, rival = scratch.scores[cursor.winner], scratch.scores[cursor.rival]
        term.share += winner.log - rival.log + (np.log(winner.product) - np.log(rival.product))
        winner.log = rival.log = 0.0
        winner.product = rival.product = 1.0


@inlined
def softmax(logs: Array, n_classes: int, probabilities: Array) -> None:
    _subtract_highest(logs, n_classes, probabilities)
    for label in range(n_classes):
        probabilities[label] = math.exp(probabilities[label]) if probabilities[label] else 1.0
    _normalise(probabilities, n_classes)


def softmax_rows(joint: Array) -> None:
    """`softmax` of each row in place, by way of NumPy's vectorised exponential."""
    _subtract_highest_rows.call(joint)
    with np.errstate(under="ignore"):
        _normalise_rows.call(np.exp(joint, out=joint))


@inlined
def _subtract_highest(logs: Array, n_classes: int, lowered: Array) -> None:
    highest = -math.inf
    for label in range(n_classes):
        highest = max(highest, logs[label])
    for label in range(n_classes):
        lowered[label] = logs[label] - highest if logs[label] < highest else 0.0


@inlined
def _normalise(odds: Array, n_classes: int) -> None:
    total = 0.0
    for label in range(n_classes):
        total += odds[label]
    for label in range(n_classes):
        odds[label] /= total


@Kernel
def _subtract_highest_rows(joint: Array) -> None:
    for row in range(len(joint)):
        _subtract_highest(joint[row], joint.shape[1], joint[row])


@Kernel
def _normalise_rows(odds: Array) -> None:
    for row in range(len(odds)):
        _normalise(odds[row], odds.shape[1])
