"""The cap on categories and tokens. It depends only on what was learnt, never on batch size."""

import numpy as np

from streamnb.counts.layout import DERIVED, WEIGHT
from streamnb.counts.store import Store
from streamnb.inputs.batch import Array, Struct
from streamnb.jit.compiling import inlined

_MOST_VALUES = 1_200_000
_MOST_COUNTS = 31_200_000
_MOST_BYTES = 128_000_000


@inlined
def _cap(state: Struct) -> int:
    per_value = max(state["n_classes"], 1) * state["value_planes"]
    by_classes = min(_MOST_VALUES, _MOST_COUNTS // per_value)
    return state["max_values"] or by_classes


@inlined
def _most_bytes(state: Struct) -> int:
    return min(max(_MOST_BYTES, 64 * state["max_values"]), 2**31)


@inlined
def must_evict(state: Struct, new_values: int) -> bool:
    """Whether `new_values` more would pass the cap, and evicting would free any room."""
    cap = _cap(state)
    crowded = state["n_values"] + new_values > cap and state["n_values"] > cap * 3 // 4
    return bool(crowded or state["n_bytes"] > _most_bytes(state))


def evicted(store: Store) -> Store:
    """A store without the rarest values, down to three quarters of the cap."""
    return with_values(store, _most_frequent(store))


def with_values(store: Store, kept: Array) -> Store:
    """A store without the values that `kept` doesn't mark, as if they had been missing."""
    rebuilt = ("values", "by_value", "value_bytes")
    old, draft = store.used(), store.draft(shared=(*rebuilt, "value_index"))
    values, features = old["values"], draft.used()["features"]
    owners = values["feature"][~kept]
    lost = np.bincount(owners[values["tag"][~kept] != DERIVED], minlength=len(features))
    features["distinct"] -= lost
    features["evicted"] += lost

    # A feature's totals are stored as of its own stamp.
    age = values["stamp"][~kept] - features["stamp"][owners]
    left = np.exp(store.state["decay_rate"] * age)
    for column, totals in enumerate(draft.used()["by_feature"][:, WEIGHT].T):
        totals -= np.bincount(owners, old["by_value"][:, 0, column][~kept] * left, len(features))
        np.maximum(totals, 0, out=totals)

    masks = kept, kept, np.repeat(kept, values["size"])
    arrays = {n: _packed(getattr(store.counts, n), m) for n, m in zip(rebuilt, masks, strict=True)}
    draft.counts = draft.counts._replace(**arrays)
    draft.state["n_values"], draft.state["n_bytes"] = kept.sum(), masks[2].sum()
    draft.index_values()
    return draft


def _packed(array: Array, kept: Array) -> Array:
    """An array of the same size, with the kept rows first. Filled in parts, to save memory."""
    packed, size, step = np.zeros(array.shape, array.dtype), 0, 1 << 16
    for start in range(0, len(kept), step):
        marks = kept[start : start + step]
        rows = array[start : start + len(marks)][marks]
        packed[size : size + len(rows)] = rows
        size += len(rows)
    return packed


def _most_frequent(store: Store) -> Array:
    used = store.used()
    values = used["values"]
    weights = used["by_value"][:, 0].sum(axis=1) * store.decay(values)
    if store.layout.recent_counts:
        weights = store.layout.recent_counts(store)
    # Among equals, the feature whose values repeat least loses its oldest first: a stray
    # identifier then pushes out only its own.
    features = used["features"]
    repeats = features["arrivals"] / np.maximum(features["distinct"] + features["evicted"], 1)
    order = np.lexsort((repeats.astype(np.float32)[values["feature"]], weights))
    order = order[::-1][: _cap(store.state) * 3 // 4]
    fits = np.cumsum(values["size"][order]) <= _most_bytes(store.state) * 3 // 4
    kept = np.zeros(len(values), np.bool_)
    kept[order[fits]] = True
    return kept
