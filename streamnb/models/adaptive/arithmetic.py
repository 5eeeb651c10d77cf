"""The few formulas that every part of AdaptiveNB uses."""

import math

import numpy as np

from streamnb.inputs.batch import Array
from streamnb.inputs.hashing import U
from streamnb.jit.compiling import inlined
from streamnb.models.adaptive import tuning
from streamnb.models.adaptive.layout import FAST, LINE, MIX, SLOW, WHOLE

ABOVE_SUBNORMAL = 1e-30
"""Added to whatever fades, because subnormal numbers are slow."""

_HALF_LIVES = [tuning.SLOW_HALF_LIFE, tuning.FAST_HALF_LIFE, tuning.LAST_HALF_LIFE]
LEFT = 0.5 ** (np.arange(1024)[:, np.newaxis] / _HALF_LIVES)
"""[age, half-life]: what is left of a count."""
_SLOW_FADE = math.log(2) / tuning.SLOW_HALF_LIFE
# A float's top 52 bits, put under the exponent of 2**52, read as 2**52 plus those bits. Unlike
# converting an integer, this takes only instructions that work on several classes at once.
_SHIFT, _EXPONENT = U(12), U(0x433 << 52)
_READING_OF_ONE, _LOG_PER_STEP = 2.0**52 + (0x3FF << 40), math.log(2) / 2**40


@inlined
def rough_log(number: float) -> float:
    """A piecewise-linear logarithm, read from a float's bits: 0 at 1, and at most 0.06 low."""
    reading = U(np.float64(number).view(np.uint64) >> _SHIFT | _EXPONENT).view(np.float64)
    return float(reading - _READING_OF_ONE) * _LOG_PER_STEP


@inlined
def clipped(number: float, most: float) -> float:
    return (number if number > -most else -most) if number < most else most


@inlined
def left_after(age: int) -> tuple[float, float]:
    """What is left of a slow count and of a fast one."""
    if U(age) < U(len(LEFT)):
        return LEFT[U(age), 0], LEFT[U(age), 1]
    return math.exp(-_SLOW_FADE * age), 0.0


@inlined
def stepped(
    learnt: float, squares: float, gradient: float, rate: float, floor: float
) -> tuple[float, float]:
    """One step of AdaGrad, with a sum of squares that fades."""
    squares = squares * tuning.KEEP + (gradient * gradient + ABOVE_SUBNORMAL)
    return learnt + rate * gradient / math.sqrt(squares + floor), squares


@inlined
def step_classes(
    planes: Array, plane: int, misses: Array, n_classes: int, times: float, rate: float
) -> None:
    """Step each class's number in `plane`, whose gradient is `times` that class's miss."""
    learnt, squares = planes[plane], planes[plane + 1]
    for label in range(n_classes):
        learnt[label], squares[label] = stepped(
            learnt[label], squares[label], times * misses[label], rate, tuning.FLOOR
        )


@inlined
def mix_of(own: Array, part: int) -> float:
    return tuning.MIX_STARTS[part - LINE] + own[WHOLE, MIX + 2 * (part - LINE)]  # type: ignore[no-any-return]


@inlined
def totals(planes: Array, n_classes: int) -> tuple[float, float]:
    """The slow and fast counts of all classes, as stored."""
    slow = fast = 0.0
    for label in range(n_classes):
        slow += planes[SLOW, label]
        fast += planes[FAST, label]
    return slow, fast


@inlined
def smoothing(total: float, left: float) -> tuple[float, float]:
    """The factor and the addend with which `evidence` fades and smooths a value's counts."""
    share = 1 / (total * left + tuning.PSEUDO_COUNTS)
    return left * share, tuning.PSEUDO_COUNTS * share


@inlined
def evidence(count: float, rarity: float, smooth: tuple[float, float]) -> float:
    """log P(class | value) / P(class), where `rarity` is 1 / P(class)."""
    return rough_log(count * rarity * smooth[0] + smooth[1])
