"""Puts a number on its feature's own scale, which follows the stream and shrugs off outliers."""

import math

import numpy as np

from streamnb.inputs.batch import Array
from streamnb.inputs.hashing import U
from streamnb.jit.compiling import inlined
from streamnb.models.adaptive import tuning
from streamnb.models.adaptive.arithmetic import ABOVE_SUBNORMAL, clipped, rough_log
from streamnb.models.adaptive.layout import (
    AGE,
    ARRIVALS,
    CENTRE,
    EPOCH,
    MEAN,
    SAMPLE,
    SAMPLE_SIZE,
    SCALE,
    VARIANCE,
)

_FARTHEST = 1e9
"""Scales from the centre, beyond which all numbers share a bin."""
_EXACT = 2.0**53


@inlined
def in_scales(own: Array, number: float) -> float:
    """The distance from the centre. `own` is the feature's row, here and below."""
    gap = number - own[CENTRE]
    return clipped(gap / own[SCALE] if own[SCALE] > 0 else np.sign(gap), _FARTHEST)


@inlined
def squeezed(scales: float) -> float:
    """Like arcsinh: even bins of this are narrow near the centre, and wide in the tails."""
    return math.copysign(2 * rough_log(1 + tuning.SQUEEZE * abs(scales)), scales)


@inlined
def standardised(own: Array, scales: float) -> float:
    """What the line multiplies by its slope."""
    gap = clipped(scales, tuning.MOST_SCALES) - own[MEAN]
    return clipped(gap / math.sqrt(own[VARIANCE] + tuning.LEAST_VARIANCE), tuning.MOST_DEVIATIONS)


@inlined
def follow(own: Array, number: float) -> None:
    """Learn a number. The first few set the scale; after them, only a large change moves it."""
    own[AGE] = min(own[AGE] + 1, tuning.MOMENT_MEMORY)
    gap, share = clipped(in_scales(own, number), tuning.MOST_SCALES) - own[MEAN], 1 / own[AGE]
    own[MEAN] += gap * share
    own[VARIANCE] += (gap * gap - own[VARIANCE]) * share + ABOVE_SUBNORMAL
    count = int(abs(clipped(own[ARRIVALS], _EXACT)))
    own[ARRIVALS] += 1
    early = count < SAMPLE_SIZE
    if early or count % tuning.SAMPLE_EVERY == 0:
        own[U(SAMPLE + (count if early else count // tuning.SAMPLE_EVERY % SAMPLE_SIZE))] = number
        if early or count % tuning.REVIEW_EVERY == 0:
            _review(own, min(count + 1, SAMPLE_SIZE), early)


@inlined
def _review(own: Array, size: int, early: bool) -> None:
    sample = own[SAMPLE : SAMPLE + size]
    centre = _median(sample)
    scale, before = _median_deviation(sample, centre), own[SCALE]
    changed = scale > 0 and (
        scale > tuning.WIDENED * before
        or scale < before / tuning.NARROWED
        or abs(centre - own[CENTRE]) > tuning.MOVED * max(scale, before)
    )
    if early or changed:
        own[CENTRE], own[SCALE], own[AGE] = centre, scale, min(own[AGE], SAMPLE_SIZE / 2)
        own[EPOCH] += not early  # new bins get new keys


@inlined
def _median(sample: Array) -> float:
    """The upper median, found by counting since a kernel has no room to sort in."""
    median = -math.inf
    for candidate in range(len(sample)):
        below = 0
        for other in range(len(sample)):
            below += sample[other] < sample[candidate]
        if below <= len(sample) // 2:
            median = max(median, sample[candidate])
    return median


@inlined
def _median_deviation(sample: Array, centre: float) -> float:
    """The lower median of the distances that aren't zero, or 0 if all are."""
    median = 0.0
    for candidate in range(len(sample)):
        distance, nearer, apart = abs(sample[candidate] - centre), 0, 0
        for other in range(len(sample)):
            nearer += 0 < abs(sample[other] - centre) < distance
            apart += sample[other] != centre
        if 2 * nearer < apart:
            median = max(median, distance)
    return median
