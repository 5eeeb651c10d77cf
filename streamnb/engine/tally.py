"""Where a model adds up each class's log-likelihood."""

import math

from streamnb.counts.terms import Scratch
from streamnb.inputs.batch import Array, Struct
from streamnb.jit.compiling import inlined

LOGS, PRODUCT, PRIOR = range(3)
TALLY_ROWS = 3


@inlined
def multiply(tally: Array, label: int, likelihood: float) -> None:
    """Add a likelihood's logarithm. Multiplying until the product nears its limits is cheaper."""
    product = tally[PRODUCT, label] * likelihood
    if not 1e-100 < product < 1e100:
        tally[LOGS, label] += math.log(tally[PRODUCT, label]) + math.log(likelihood)
        product = 1.0
    tally[PRODUCT, label] = product


@inlined
def multiply_repeatedly(tally: Array, label: int, likelihood: float, times: float) -> None:
    if times == 1:
        multiply(tally, label, likelihood)
    elif times != 0:
        tally[LOGS, label] += times * math.log(likelihood)


@inlined
def credit(scratch: Scratch, term: Struct) -> None:
    """When explaining, give `term` the log-odds added since the last call."""
    cursor, tally = scratch.cursor[0], scratch.tally
    if cursor.rival >= 0:
        odds = math.log(tally[PRODUCT, cursor.winner]) - math.log(tally[PRODUCT, cursor.rival])
        term.share += tally[LOGS, cursor.winner] - tally[LOGS, cursor.rival] + odds
        tally[LOGS, cursor.winner] = tally[LOGS, cursor.rival] = 0.0
        tally[PRODUCT, cursor.winner] = tally[PRODUCT, cursor.rival] = 1.0


@inlined
def softmax(logs: Array, n_classes: int, probabilities: Array) -> None:
    lower_to_zero(logs, n_classes, probabilities)
    for label in range(n_classes):
        probabilities[label] = math.exp(probabilities[label]) if probabilities[label] else 1.0
    normalise(probabilities, n_classes)


@inlined
def lower_to_zero(logs: Array, n_classes: int, lowered: Array) -> None:
    highest = -math.inf
    for label in range(n_classes):
        highest = max(highest, logs[label])
    for label in range(n_classes):
        lowered[label] = logs[label] - highest if logs[label] < highest else 0.0


@inlined
def normalise(odds: Array, n_classes: int) -> None:
    total = 0.0
    for label in range(n_classes):
        total += odds[label]
    for label in range(n_classes):
        odds[label] /= total
