"""Adds one store's counts to a draft of another."""

import numpy as np

from streamnb.counts.layout import KINDS, MEAN, MOMENTS, VARIANCE, WEIGHT, combine_moments
from streamnb.counts.store import Store
from streamnb.errors import MergeError, quote
from streamnb.inputs.batch import Array
from streamnb.limits import Limits, over_limit


def merge(store: Store, other: Store, limits: Limits) -> tuple[Array, Array]:
    """Returns where each of the other's features and classes now is."""
    _check(store, other, limits)
    classes = np.array(store.add_classes(other.class_index), np.intp)
    new = {name: index for name, index in other.names.items() if name not in store.names}
    theirs = other.counts.features[list(new.values())]
    store.add_features(list(new), theirs["key"], theirs["kind"], theirs["declared"])
    store.state["n_classes"] = len(store.class_index)
    store.state["n_learnt"] += other.state["n_learnt"]
    features = np.array([store.names[name] for name in other.names], np.intp)
    store.counts.by_class[0, classes] += other.used()["by_class"][0]
    _merge_features(store, other, features, classes)
    _merge_values(store, other, features, classes)
    return features, classes


def _check(store: Store, other: Store, limits: Limits) -> None:
    for name in store.names.keys() & other.names.keys():
        ours, theirs = (KINDS[s.counts.features[s.names[name]]["kind"]] for s in (store, other))
        if ours != theirs:
            raise MergeError(
                f"feature {quote(name)} is {ours} in one model and {theirs} in the other"
            )
    sizes = {
        "classes": len(store.class_index.keys() | other.class_index.keys()),
        "features": len(store.names.keys() | other.names.keys()),
    }
    for name, size in sizes.items():
        if size > getattr(limits, name):
            raise MergeError(over_limit(limits, name, f"together they have {size} {name}"))


def _merge_features(store: Store, other: Store, features: Array, classes: Array) -> None:
    table, by_feature, theirs = store.counts.features, store.counts.by_feature, other.used()
    for count in ("arrivals", "evicted"):
        table[count][features] += theirs["features"][count]
    planes = (WEIGHT, MEAN, VARIANCE)
    at = np.ix_(features, classes)
    with np.errstate(invalid="ignore"):  # where neither has any weight
        overall = combine_moments(
            tuple(table[moment][features] for moment in MOMENTS),
            tuple(theirs["features"][moment] for moment in MOMENTS),
        )
        by_class = combine_moments(
            tuple(by_feature[:, plane][at] for plane in planes),
            tuple(theirs["by_feature"][:, plane] for plane in planes),
        )
    for moment, plane, whole, each in zip(MOMENTS, planes, overall, by_class, strict=True):
        table[moment][features] = np.nan_to_num(whole)
        by_feature[:, plane][at] = np.nan_to_num(each)


def _merge_values(store: Store, other: Store, features: Array, classes: Array) -> None:
    theirs, size, n_bytes = other.used(), store.state["n_values"], store.state["n_bytes"]
    keys = store.used()["values"]["key"]
    _, ours_at, theirs_at = np.intersect1d(keys, theirs["values"]["key"], True, True)
    is_new = np.ones(len(theirs["values"]), np.bool_)
    is_new[theirs_at] = False
    new = theirs["values"][is_new]
    new["feature"] = features[new["feature"]]
    encoded = theirs["value_bytes"][np.repeat(is_new, theirs["values"]["size"])]
    rows = np.empty(len(is_new), np.intp)
    rows[theirs_at], rows[is_new] = ours_at, size + np.arange(len(new))

    store.reserve(values=size + len(new), n_bytes=n_bytes + len(encoded))
    store.state["n_values"], store.state["n_bytes"] = size + len(new), n_bytes + len(encoded)
    ours = store.used()
    ours["values"][size:], ours["value_bytes"][n_bytes:] = new, encoded
    ours["by_value"][:, 0][np.ix_(rows, classes)] += theirs["by_value"][:, 0]
    ours["features"]["distinct"] += np.bincount(new["feature"], minlength=len(ours["features"]))
    store.index_values()
