"""How much a model keeps. At the default limits, all its arrays together stay under 1 GiB."""

from bisect import bisect_right
from typing import Any

from streamnb.inputs.batch import Struct
from streamnb.jit.compiling import inlined

_MOST_VALUES = 1_200_000
# How many numbers all the values may take, and all the features.
_FOR_VALUES, _FOR_FEATURES = 31_200_000, 36_000_000
_MOST_BYTES = 128_000_000
_PER_FEATURE = 24
"""The size, in numbers, of a feature's record, its place in the index and its working space."""


@inlined
def value_cap(state: Struct, n_classes: int) -> int:
    by_classes = min(_MOST_VALUES, _FOR_VALUES // (max(n_classes, 1) * state["value_planes"]))
    return state["max_values"] or by_classes


@inlined
def byte_cap(state: Struct) -> int:
    """For the text of all categories and tokens."""
    return min(max(_MOST_BYTES, 64 * state["max_values"]), 2**31)


def feature_cap(state: Struct, layout: Any, n_classes: int) -> int:
    def numbers(n_features: int) -> int:
        each = layout.by_feature(n_features) * max(n_classes, 2) + layout.own_columns + _PER_FEATURE
        return int(n_features * each)

    affordable = bisect_right(range(1, state["max_features"] + 1), _FOR_FEATURES, key=numbers)
    return max(affordable, int(state["min_features"]))


@inlined
def is_crowded(size: int, more: int, cap: int) -> bool:
    """Whether `more` would pass the cap, and evicting down to `kept(cap)` would free any room."""
    return size + more > cap and size > kept(cap)


@inlined
def kept(cap: int) -> int:
    return cap * 3 // 4


@inlined
def must_evict_values(state: Struct, n_classes: int, new_values: int) -> bool:
    crowded = is_crowded(state["n_values"], new_values, value_cap(state, n_classes))
    return bool(crowded or state["n_bytes"] > byte_cap(state))
