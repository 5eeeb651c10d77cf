"""The few formulas that every part of AdaptiveNB uses."""

import math

import numpy as np

from streamnb.inputs import hashing
from streamnb.inputs.batch import Array, Struct
from streamnb.inputs.hashing import U
from streamnb.jit.compiling import inlined
from streamnb.models.adaptive import tuning
from streamnb.models.adaptive.records import Mix, ValuePlanes

ABOVE_SUBNORMAL = 1e-30
"""Added to whatever decays, because subnormal numbers are slow."""

_HALF_LIVES = [tuning.SLOW_HALF_LIFE, tuning.FAST_HALF_LIFE, tuning.LAST_HALF_LIFE]
DECAY = 0.5 ** (np.arange(1024)[:, np.newaxis] / _HALF_LIVES)
"""[age, half-life]: what is left of a slow, a fast and a last count."""
_SLOW_RATE = math.log(2) / tuning.SLOW_HALF_LIFE
# A float's top 52 bits, put under the exponent of 2**52, read as 2**52 plus those bits. Unlike
# converting an integer, this takes only instructions that work on several classes at once.
_SHIFT, _EXPONENT = U(12), U(0x433 << 52)
_READING_OF_ONE, _LOG_PER_STEP = 2.0**52 + (0x3FF << 40), math.log(2) / 2**40

FOR_TRIALS, FOR_GRADIENTS, FOR_WINDOW, FOR_WEAK_CODES, FOR_ROOM, FOR_PLACE, FOR_RESERVOIR = range(7)
"""Each `purpose` of `uniform`, so that draws with the same seed are independent."""

Smoothing = tuple[float, float]


@inlined
def rough_log(number: float) -> float:
    """A piecewise-linear logarithm, read from a float's bits: 0 at 1, and at most 0.06 low."""
    reading = U(np.float64(number).view(np.uint64) >> _SHIFT | _EXPONENT).view(np.float64)
    return float(reading - _READING_OF_ONE) * _LOG_PER_STEP


@inlined
def clipped(number: float, most: float) -> float:
    return (number if number > -most else -most) if number < most else most


@inlined
def uniform(seed: int | U, purpose: int) -> float:
    """A random number from 0 up to 1. It is a hash, so that every copy of a model draws alike."""
    return float(hashing.mix(U(seed) ^ U(purpose << 56)) >> U(11)) / 2.0**53


@inlined
def total(counts: Array, n_classes: int) -> float:
    """Never 0, so it can be divided by."""
    added = ABOVE_SUBNORMAL
    for label in range(n_classes):
        added += counts[label]
    return added


@inlined
def left_after(age: int) -> tuple[float, float]:
    """What is left of a slow count and of a fast one."""
    if U(age) < U(len(DECAY)):
        return DECAY[U(age), 0], DECAY[U(age), 1]
    return math.exp(-_SLOW_RATE * age), 0.0


@inlined
def adagrad(
    learnt: float, squares: float, gradient: float, rate: float, floor: float
) -> tuple[float, float]:
    """One step, with a sum of squares that decays."""
    squares = squares * tuning.KEEP + (gradient * gradient + ABOVE_SUBNORMAL)
    return learnt + rate * gradient / np.sqrt(squares + floor), squares


@inlined
def adagrad_by_class(
    learnt: Array, squares: Array, residuals: Array, n_classes: int, times: float, rate: float
) -> None:
    """Step each class's number, whose gradient is `times` that class's residual."""
    for label in range(n_classes):
        learnt[label], squares[label] = adagrad(
            learnt[label], squares[label], times * residuals[label], rate, tuning.FLOOR
        )


@inlined
def mix_of(whole: Struct) -> Mix:
    start, mix = tuning.STARTING_MIX, whole.mix
    return Mix(
        start[0] + mix[0, 0],
        start[1] + mix[1, 0],
        start[2] + mix[2, 0],
        start[3] + mix[3, 0],
        start[4] + mix[4, 0],
        start[5] + mix[5, 0],
        start[6] + mix[6, 0],
        start[7] + mix[7, 0],
    )


@inlined
def smoothings(planes: ValuePlanes, age: int, n_classes: int) -> tuple[Smoothing, Smoothing]:
    """How `evidence` decays and smooths a value's slow and fast counts."""
    slow = fast = 0.0
    for label in range(n_classes):
        slow += planes.slow[label]
        fast += planes.fast[label]
    slow_left, fast_left = left_after(age)
    return _smoothing(slow, slow_left), _smoothing(fast, fast_left)


@inlined
def _smoothing(count: float, left: float) -> Smoothing:
    share = 1 / (count * left + tuning.PSEUDO_COUNTS)
    return left * share, tuning.PSEUDO_COUNTS * share


@inlined
def evidence(count: float, rarity: float, smoothing: Smoothing) -> float:
    """log P(class | value) / P(class), where `rarity` is 1 / P(class)."""
    return rough_log(count * rarity * smoothing[0] + smoothing[1])
