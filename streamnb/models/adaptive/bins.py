"""Puts a number on its feature's own scale, which follows the stream and shrugs off outliers.

Each `feature` here is a SCALE record.
"""

import math

import numpy as np

from streamnb.inputs.batch import Array, Struct
from streamnb.inputs.hashing import U
from streamnb.jit.compiling import inlined
from streamnb.models.adaptive import tuning
from streamnb.models.adaptive.arithmetic import ABOVE_SUBNORMAL, clipped, rough_log
from streamnb.models.adaptive.records import SAMPLE_SIZE

_FARTHEST = 1e9
"""Scales from the centre, beyond which all numbers share a bin."""


@inlined
def position(feature: Struct, number: float) -> float:
    """Like arcsinh: even bins of this are narrow near the centre, and wide in the tails."""
    scales = _in_scales(feature, number)
    return math.copysign(2 * rough_log(1 + tuning.SQUEEZE * abs(scales)), scales)


@inlined
def standardised(feature: Struct, number: float) -> float:
    """What the linear term multiplies by its slope."""
    gap = clipped(_in_scales(feature, number), tuning.MOST_SCALES) - feature.mean
    return clipped(gap / np.sqrt(feature.variance + tuning.LEAST_VARIANCE), tuning.MOST_DEVIATIONS)


@inlined
def _in_scales(feature: Struct, number: float) -> float:
    gap = number - feature.centre
    return clipped(gap / feature.scale if feature.scale > 0 else np.sign(gap), _FARTHEST)


@inlined
def follow(feature: Struct, number: float) -> None:
    """Learn a number. The first few set the scale; after them, only a large change moves it."""
    feature.age = min(feature.age + 1, tuning.MOMENT_MEMORY)
    gap = clipped(_in_scales(feature, number), tuning.MOST_SCALES) - feature.mean
    share = 1 / feature.age
    feature.mean += gap * share
    feature.variance += (gap * gap - feature.variance) * share + ABOVE_SUBNORMAL
    count = int(feature.arrivals)
    feature.arrivals += 1
    early = count < SAMPLE_SIZE
    if early or count % tuning.SAMPLE_EVERY == 0:
        feature.sample[U(count if early else count // tuning.SAMPLE_EVERY % SAMPLE_SIZE)] = number
        if early or count % tuning.REVIEW_EVERY == 0:
            _review(feature, min(count + 1, SAMPLE_SIZE), early)


@inlined
def _review(feature: Struct, size: int, early: bool) -> None:
    centre = _median(feature.sample, size)
    scale, before = _median_deviation(feature.sample, size, centre), feature.scale
    changed = scale > 0 and (
        scale > tuning.WIDENED * before
        or scale < before / tuning.NARROWED
        or abs(centre - feature.centre) > tuning.MOVED * max(scale, before)
    )
    if early or changed:
        feature.centre, feature.scale = centre, scale
        feature.age = min(feature.age, SAMPLE_SIZE / 2)
        feature.epoch += not early  # new bins get new keys


@inlined
def _median(sample: Array, size: int) -> float:
    """The upper median, found by counting since a kernel has no room to sort in."""
    median = -math.inf
    for candidate in range(size):
        below = 0
        for other in range(size):
            below += sample[other] < sample[candidate]
        if below <= size // 2:
            median = max(median, sample[candidate])
    return median


@inlined
def _median_deviation(sample: Array, size: int, centre: float) -> float:
    """The lower median of the distances that aren't zero, or 0 if all are."""
    median = 0.0
    for candidate in range(size):
        distance, nearer, apart = abs(sample[candidate] - centre), 0, 0
        for other in range(size):
            nearer += 0 < abs(sample[other] - centre) < distance
            apart += sample[other] != centre
        if 2 * nearer < apart:
            median = max(median, distance)
    return median
