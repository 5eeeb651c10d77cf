"""The arrays that hold a model, as kernels see them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streamnb.inputs.batch import Array, Struct
from streamnb.jit.compiling import inlined

KINDS = ("categorical", "numeric", "text")
CATEGORICAL, NUMERIC, PROSE = range(3)
POOL = 0
"""In models of counts, the one feature that holds every token."""
DERIVED = -4
"""The `tag` of a value that a model made up, such as a bin. It has no spelling, and is hidden."""

# Planes of `by_feature`. Every model keeps WEIGHT; other planes are the model's own.
WEIGHT, MEAN, VARIANCE = range(3)
MOMENTS = ("weight", "mean", "variance")

SIZES = ("n_classes", "n_features", "n_values", "n_spelled", "n_learnt")
STATE = np.dtype(
    [(size, "i8") for size in (*SIZES, "max_values", "extra_planes")]
    + [(name, "f8") for name in ("alpha", "prior_alpha", "var_floor", "threshold", "fade_rate")]
    + [("lowest_count", "f8"), ("magnitude", "f8")]
    + [(flag, "?") for flag in ("balanced", "mute_identifiers", "pooled", "uniform_prior")],
    align=True,
)
FEATURE = np.dtype(
    [("key", "<u8")]
    + [(count, "<i8") for count in ("stamp", "arrivals", "distinct", "evicted")]
    + [(moment, "<f8") for moment in MOMENTS]
    + [("kind", "<i4"), ("declared", "<i4")]
)
VALUE = np.dtype(
    [
        *[("key", "<u8"), ("stamp", "<i8"), ("feature", "<i4"), ("start", "<u4"), ("size", "<u4")],
        *[("tag", "<i2"), ("as_text", "<i2")],
    ]
)


class Counts(NamedTuple):
    state: Array
    """One record of sizes and settings."""
    by_class: Array
    """[plane, class]"""
    features: Array
    feature_index: Array
    by_feature: Array
    """[feature, plane, class]"""
    values: Array
    """Every category and token, in order of arrival."""
    value_index: Array
    by_value: Array
    """[value, plane, class]"""
    spellings: Array
    own: Array
    """[row, column], for the model's own use: some rows for the whole, then one a feature."""


@inlined
def fade(state: Struct, stamp: int) -> float:
    """What is left of a count last touched at `stamp`. Fading on access costs nothing to store."""
    return math.exp(state.fade_rate * (stamp - state.n_learnt)) if state.fade_rate else 1.0


@inlined
def is_identifier(feature: Struct) -> Any:
    """Whether nearly every value of a categorical feature was new on arrival."""
    mostly_new = 10 * (feature["distinct"] + feature["evicted"]) > 9 * feature["arrivals"]
    return (feature["kind"] == CATEGORICAL) & (feature["arrivals"] >= 1000) & mostly_new


@inlined
def blend(first: Sequence[Any], second: Sequence[Any]) -> tuple[Any, Any, Any]:
    """The weight, mean and population variance of two samples taken together."""
    total = first[0] + second[0]
    kept, added, gap = first[0] / total, second[0] / total, second[1] - first[1]
    return total, first[1] + added * gap, kept * (first[2] + added * gap * gap) + added * second[2]
