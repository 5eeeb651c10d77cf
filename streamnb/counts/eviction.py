"""The cap on categories and tokens. It depends only on what was learnt, never on batch size."""

import numpy as np

from streamnb.counts.layout import DERIVED, WEIGHT
from streamnb.counts.store import Store, lay_end_to_end
from streamnb.inputs.batch import Array, Struct
from streamnb.jit.compiling import inlined

_MOST_VALUES = 1_200_000
_MOST_COUNTS = 31_200_000
_MOST_SPELLED = 128_000_000


@inlined
def _cap(state: Struct) -> int:
    per_value = max(state["n_classes"], 1) * (1 + state["extra_planes"])
    by_classes = min(_MOST_VALUES, _MOST_COUNTS // per_value)
    return state["max_values"] or by_classes


@inlined
def _most_spelled(state: Struct) -> int:
    return min(max(_MOST_SPELLED, 64 * state["max_values"]), 2**31)


@inlined
def must_evict(state: Struct, new_values: int) -> bool:
    """Whether `new_values` more would pass the cap, and evicting would free any room."""
    cap = _cap(state)
    crowded = state["n_values"] + new_values > cap and state["n_values"] > cap * 3 // 4
    return bool(crowded or state["n_spelled"] > _most_spelled(state))


def evict(store: Store) -> None:
    """Forget the rarest values, down to three quarters of the cap."""
    keep_values(store, _most_frequent(store))


def keep_values(store: Store, kept: Array) -> None:
    """Forget the values that `kept` doesn't mark, as if they had been missing."""
    used = store.used()
    values, features, by_value = used["values"], used["features"], used["by_value"]
    owners = values["feature"][~kept]
    lost = np.bincount(owners[values["tag"][~kept] != DERIVED], minlength=len(features))
    features["distinct"] -= lost
    features["evicted"] += lost

    # A feature's totals are stored as of its own stamp.
    age = values["stamp"][~kept] - features["stamp"][owners]
    left = np.exp(store.state["fade_rate"] * age)
    for index, totals in enumerate(used["by_feature"][:, WEIGHT].T):
        totals -= np.bincount(owners, by_value[:, 0, index][~kept] * left, len(features))
        np.maximum(totals, 0, out=totals)

    spellings = used["spellings"][np.repeat(kept, values["size"])]
    used["spellings"][: len(spellings)] = spellings
    size = int(kept.sum())
    values[:size], by_value[:size] = values[kept], by_value[kept]
    by_value[size:] = 0
    lay_end_to_end(values[:size])
    store.state["n_values"], store.state["n_spelled"] = size, len(spellings)
    store.index_values()


def _most_frequent(store: Store) -> Array:
    used = store.used()
    values = used["values"]
    weights = used["by_value"][:, 0].sum(axis=1) * store.faded(values)
    if store.planes.recent:
        weights = store.planes.recent(store)
    # Among equals, the feature whose values repeat least loses its oldest first: a stray
    # identifier then pushes out only its own.
    features = used["features"]
    repeats = features["arrivals"] / np.maximum(features["distinct"] + features["evicted"], 1)
    order = np.lexsort((repeats.astype(np.float32)[values["feature"]], weights))
    order = order[::-1][: _cap(store.state) * 3 // 4]
    fits = np.cumsum(values["size"][order]) <= _most_spelled(store.state) * 3 // 4
    kept = np.zeros(len(values), np.bool_)
    kept[order[fits]] = True
    return kept
