"""Adds one store's counts to a draft of another."""

from collections import defaultdict
from collections.abc import Hashable
from itertools import compress

import numpy as np

from streamnb.counts.layout import MEAN, MOMENTS, VARIANCE, WEIGHT, combine_moments
from streamnb.counts.store import Store
from streamnb.errors import MergeError, quote
from streamnb.inputs.batch import Array
from streamnb.inputs.readings import KINDS
from streamnb.limits import Limits, over_limit


def merge(store: Store, other: Store, limits: Limits) -> tuple[Array, Array]:
    """Returns where each of the other's features and classes now is."""
    _check(store, other, limits)
    classes = np.array(store.add_classes(store.own_labels(list(other.class_index))), np.intp)
    theirs = other.used()
    features, is_new = _rows_for(store.used()["features"]["key"], theirs["features"]["key"])
    new, names = theirs["features"][is_new], list(compress(other.names, is_new))
    store.add_features(names, new["key"], new["reading"], new["declared"], new["position"])
    records, arrived = store.counts.classes, theirs["classes"]["since"] + store.state["n_learnt"]
    records["since"][classes] = np.where(
        records["seen"][classes], records["since"][classes], arrived
    )
    records["seen"][classes] += theirs["classes"]["seen"]
    store.state["n_classes"] = len(store.class_index)
    for count in ("n_learnt", "evicted_classes", "evicted_features", "evicted_values"):
        store.state[count] += other.state[count]
    store.counts.by_class[0, classes] += theirs["by_class"][0]
    _merge_features(store, other, features, classes)
    _merge_values(store, other, features, classes)
    return features, classes


def _check(store: Store, other: Store, limits: Limits) -> None:
    ours, theirs = _readings(store), _readings(other)
    for name in ours.keys() & theirs.keys():
        both = ours[name] | theirs[name]
        if any(is_declared for _, is_declared in both) and len({kind for kind, _ in both}) > 1:
            kinds = (" and ".join(sorted({k for k, _ in one[name]})) for one in (ours, theirs))
            raise MergeError(
                "feature {} is {} in one model and {} in the other".format(quote(name), *kinds)
            )
    sizes = {
        "classes": len(store.class_index.keys() | other.class_index.keys()),
        "features": len(ours.keys() | theirs.keys()),
    }
    for name, size in sizes.items():
        if size > getattr(limits, name):
            raise MergeError(over_limit(limits, name, f"together they have {size} {name}"))


def _readings(store: Store) -> dict[Hashable, set[tuple[str, bool]]]:
    """How each field is read, and whether that is its only reading by declaration."""
    by_name = defaultdict(set)
    features = store.used()["features"][["reading", "position", "declared"]].tolist()
    for name, (reading, position, declared) in zip(store.names, features, strict=True):
        kind = "an array" if position else KINDS[reading] if reading < len(KINDS) else "a time"
        by_name[name].add((kind, bool(declared)))
    return by_name


def _rows_for(ours: Array, theirs: Array) -> tuple[Array, Array]:
    """The row for each of their keys, with new ones after all of ours; and which are new."""
    _, ours_at, theirs_at = np.intersect1d(ours, theirs, True, True)
    is_new = np.ones(len(theirs), np.bool_)
    is_new[theirs_at] = False
    rows = np.empty(len(theirs), np.intp)
    rows[theirs_at], rows[is_new] = ours_at, len(ours) + np.arange(is_new.sum())
    return rows, is_new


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
    rows, is_new = _rows_for(store.used()["values"]["key"], theirs["values"]["key"])
    new = theirs["values"][is_new]
    new["feature"] = features[new["feature"]]
    encoded = theirs["value_bytes"][np.repeat(is_new, theirs["values"]["size"])]

    store.reserve(values=size + len(new), n_bytes=n_bytes + len(encoded))
    store.state["n_values"], store.state["n_bytes"] = size + len(new), n_bytes + len(encoded)
    ours = store.used()
    ours["values"][size:], ours["value_bytes"][n_bytes:] = new, encoded
    ours["by_value"][:, 0][np.ix_(rows, classes)] += theirs["by_value"][:, 0]
    ours["features"]["distinct"] += np.bincount(new["feature"], minlength=len(ours["features"]))
    store.index_values()
