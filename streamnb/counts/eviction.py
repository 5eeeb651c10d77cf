"""Forgets the rarest values, features and classes. What goes depends only on what was learnt."""

import numpy as np

from streamnb.counts import caps
from streamnb.counts.layout import DERIVED, POOL, WEIGHT, Counts
from streamnb.counts.store import Store
from streamnb.inputs.batch import Array
from streamnb.jit.compiling import Kernel

_OF_VALUES = ("values", "by_value", "value_bytes")
_OF_FEATURES = ("features", "by_feature", "own")


def within_caps(store: Store, n_classes: int, new_features: int, new_values: int) -> Store:
    """`store` itself if it has room for so many more, and otherwise one without its rarest."""
    cap = caps.feature_cap(store.state, store.layout, n_classes)
    if caps.is_crowded(len(store.names), new_features, cap):
        kept = _commonest_features(store, max(caps.kept(cap), 1))
        store = with_features(store, kept)
        store.state["evicted_features"] += (~kept).sum()
    if caps.must_evict_values(store.state, n_classes, new_values):
        store = _with_values(store, _commonest_values(store, n_classes))
    return store


def with_features(store: Store, kept: Array) -> Store:
    """A store without the features that `kept` doesn't mark, or their values."""
    draft = store.draft(shared=(*_OF_VALUES, *_OF_FEATURES))
    _keep_values(draft, kept[store.used()["values"]["feature"]])
    _keep(draft, _OF_FEATURES, [kept, kept, np.append([True] * store.layout.own_rows, kept) > 0])
    draft.names = [name for name, is_kept in zip(store.names, kept, strict=True) if is_kept]
    draft.state["n_features"] = len(draft.names)
    owners = draft.used()["values"]["feature"]
    owners[:] = (np.cumsum(kept) - 1)[owners]
    store.layout.renumber(draft, kept)
    draft.index_features()
    return draft


def _with_values(store: Store, kept: Array) -> Store:
    """A store without the values that `kept` doesn't mark, as if they had been missing."""
    old, draft = store.used(), store.draft(shared=_OF_VALUES)
    values, features = old["values"], draft.used()["features"]
    owners = values["feature"][~kept]
    lost = np.bincount(owners[values["tag"][~kept] != DERIVED], minlength=len(features))
    features["distinct"] -= lost
    features["evicted"] += lost
    draft.state["evicted_values"] += lost.sum()

    # A feature's totals are stored as of its own stamp.
    age = values["stamp"][~kept] - features["stamp"][owners]
    left = np.exp(store.state["decay_rate"] * age)
    for column, totals in enumerate(draft.used()["by_feature"][:, WEIGHT].T):
        totals -= np.bincount(owners, old["by_value"][:, 0, column][~kept] * left, len(features))
        np.maximum(totals, 0, out=totals)
    _keep_values(draft, kept)
    return draft


def _keep_values(draft: Store, kept: Array) -> None:
    kept_bytes = np.repeat(kept, draft.used()["values"]["size"])
    _keep(draft, _OF_VALUES, [kept, kept, kept_bytes])
    draft.state["n_values"], draft.state["n_bytes"] = kept.sum(), kept_bytes.sum()
    draft.index_values()


def _keep(draft: Store, arrays: tuple[str, ...], masks: list[Array]) -> None:
    """Give each array a successor with the kept rows first, filled in parts to save memory."""
    for name, kept in zip(arrays, masks, strict=True):
        old = getattr(draft.counts, name)
        new, size, step = np.zeros(old.shape, old.dtype), 0, 1 + (1 << 22) // max(old[:1].nbytes, 1)
        for start in range(0, len(kept), step):
            marks = kept[start : start + step]
            rows = old[start : start + len(marks)][marks]
            new[size : size + len(rows)] = rows
            size += len(rows)
        draft.counts = draft.counts._replace(**{name: new})


def _commonest_features(store: Store, most: int) -> Array:
    """Among equals, the oldest go first."""
    arrivals = store.used()["features"]["arrivals"].astype(float)
    if store.state["pooled"]:
        arrivals[POOL] = np.inf
    kept = np.zeros(len(arrivals), np.bool_)
    kept[np.argsort(arrivals, stable=True)[::-1][:most]] = True
    return kept


def _commonest_values(store: Store, n_classes: int) -> Array:
    used = store.used()
    values, features = used["values"], used["features"]
    if store.layout.recent_counts:
        weights = store.layout.recent_counts(store)
    else:
        weights = used["by_value"][:, 0].sum(axis=1) * store.decay(values)
    # Among equals, the feature whose values repeat least loses its oldest first: a stray
    # identifier then pushes out only its own.
    repeats = features["arrivals"] / np.maximum(features["distinct"] + features["evicted"], 1)
    order = np.lexsort((repeats.astype(np.float32)[values["feature"]], weights))
    order = order[::-1][: caps.kept(caps.value_cap(store.state, n_classes))]
    fits = np.cumsum(values["size"][order]) <= caps.kept(caps.byte_cap(store.state))
    kept = np.zeros(len(values), np.bool_)
    kept[order[fits]] = True
    return kept


def without_class(store: Store, column: int) -> Store:
    """A store in which the last class has taken the place of the one in `column`."""
    draft, labels = store.draft(), list(store.class_index)
    for name in ("classes", "by_class", "by_feature", "by_value"):
        array = draft.used()[name]
        array[..., column] = array[..., -1]
        array[..., -1] = 0
    labels[column] = labels[-1]
    draft.class_index = {label: place for place, label in enumerate(labels[:-1])}
    draft.state["n_classes"] -= 1
    return draft


@Kernel
def clear_class(counts: Counts, column: int) -> None:
    """Empty a column for another class. Moments over all classes keep the event that it had."""
    state = counts.state[0]
    for plane in range(counts.by_class.shape[0]):
        counts.by_class[plane, column] = 0.0
    for row in range(state.n_features):
        for plane in range(counts.by_feature.shape[1]):
            counts.by_feature[row, plane, column] = 0.0
    for row in range(state.n_values):
        for plane in range(counts.by_value.shape[1]):
            counts.by_value[row, plane, column] = 0.0
    counts.classes[column].seen = 0
    state.evicted_classes += 1
