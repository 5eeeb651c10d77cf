"""The arrays that hold a model, as kernels see them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from streamnb.inputs.batch import Array, Struct
from streamnb.inputs.readings import CATEGORICAL
from streamnb.jit.compiling import inlined
from streamnb.jit.records import record

UNDECLARED, DECLARED, PINNED = range(3)
"""A feature's `declared`. A value of another kind is refused if DECLARED, and missing if PINNED.

A categorical column pins its field, and version 1 pinned every field to its first value's kind.
"""
POOL = 0
"""In models of token counts, the one feature that holds every token."""
DERIVED = -4
"""The `tag` of a value that a model made up, such as a bin. It has no bytes, and is hidden."""

# The planes of `by_feature` that every model keeps. Any others are the model's own.
WEIGHT, MEAN, VARIANCE = range(3)
MOMENTS = ("weight", "mean", "variance")

STATE = record(
    # How much of each array is in use.
    n_classes="i8",
    n_features="i8",
    n_values="i8",
    n_bytes="i8",
    n_learnt="i8",
    # What has been evicted, in all.
    evicted_classes="i8",
    evicted_features="i8",
    evicted_values="i8",
    # Whether any feature is declared or pinned, and whether any is text.
    has_declared="?",
    has_text="?",
    # Settings.
    fixed_kind="i8",  # or -1
    min_features="i8",  # with `max_features`: the range of `feature_cap`
    max_features="i8",
    max_values="i8",
    value_planes="i8",
    alpha="f8",
    prior_alpha="f8",
    var_floor="f8",
    decay_rate="f8",
    lowest_count="f8",
    magnitude="f8",
    balanced="?",
    mute_identifiers="?",
    tries_every_reading="?",
    pooled="?",
)
CLASS = record(seen="<i8", since="<i8")  # its labelled events, and `n_learnt` before the first
FEATURE = record(
    key="<u8",
    stamp="<i8",  # `n_learnt` when its totals were last decayed
    arrivals="<i8",  # values learnt, whatever their weights
    distinct="<i8",  # its rows in `values`
    evicted="<i8",
    weight="<f8",  # with `mean` and `variance`: a number's moments over all classes
    mean="<f8",
    variance="<f8",
    kind="<i4",
    declared="<i4",
    reading="<i4",
    position="<i4",  # its place in an array, counted from 1; or 0
)
VALUE = record(
    key="<u8",
    stamp="<i8",  # `n_learnt` when its counts were last decayed
    feature="<i4",
    start="<u4",  # with `size`: its place in `value_bytes`
    size="<u4",
    tag="<i2",
    as_text="<i2",
)


class Counts(NamedTuple):
    """A plane is one number for each class. Plane 0 holds plain counts in every model."""

    state: Array
    """One STATE record."""
    classes: Array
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
    value_bytes: Array
    own: Array
    """[row, column], for the model's own use: a fixed number of rows, then one a feature."""
    own_bytes: Array
    """For the model's own records, of a fixed size. Only the model knows what is valid there."""


@inlined
def decay(state: Struct, stamp: int) -> float:
    """What is left of a count last touched at `stamp`. Counts decay when read, not at each step."""
    return math.exp(state.decay_rate * (stamp - state.n_learnt)) if state.decay_rate else 1.0


@inlined
def is_mostly_new(feature: Struct) -> Any:
    """Whether nearly every value of a categorical feature was new on arrival."""
    mostly_new = 10 * (feature["distinct"] + feature["evicted"]) > 9 * feature["arrivals"]
    return (feature["kind"] == CATEGORICAL) & mostly_new


@inlined
def is_identifier(feature: Struct) -> Any:
    return is_mostly_new(feature) & (feature["arrivals"] >= 1000)


@inlined
def combine_moments(first: Sequence[Any], second: Sequence[Any]) -> tuple[Any, Any, Any]:
    """The weight, mean and population variance of two samples taken together."""
    total = first[0] + second[0]
    kept, added, gap = first[0] / total, second[0] / total, second[1] - first[1]
    return total, first[1] + added * gap, kept * (first[2] + added * gap * gap) + added * second[2]
