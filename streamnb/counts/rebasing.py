"""Readies counts for a model with other settings."""

from collections.abc import Callable, Hashable

import numpy as np

from streamnb.counts.eviction import with_values
from streamnb.counts.layout import MOMENTS, WEIGHT
from streamnb.counts.store import Store
from streamnb.counts.validation import Schema
from streamnb.errors import quote


def rebased(store: Store, schema: Schema, keeps: Callable[[Hashable], bool]) -> Store:
    """A copy decayed up to now, in which the features that are dropped or change kind are empty."""
    store = store.draft()
    used = store.used()
    features, values = used["features"], used["values"]
    if store.state["decay_rate"]:
        used["by_value"][:, 0] = store.value_counts()
        weights = used["by_feature"][:, WEIGHT :: len(MOMENTS)]
        weights *= store.decay(features)[:, np.newaxis, np.newaxis]
        features["weight"] *= store.decay(features)
    if not store.layout.recent_counts:
        features["stamp"] = values["stamp"] = store.state["n_learnt"]

    declared = [schema.declared_kind(name) for name in store.names]
    kinds = np.array(
        [old if new is None else new for old, new in zip(features["kind"], declared, strict=True)]
    )
    dropped = np.array([name is not None and not keeps(name) for name in store.names], np.bool_)
    if (changed := dropped | (kinds != features["kind"])).any():
        if store.state["pooled"]:
            name = list(store.names)[changed.argmax()]
            raise ValueError(f"this model pools its tokens, so can't forget those of {quote(name)}")
        store = with_values(store, ~changed[values["feature"]])
        used = store.used()
        features = used["features"]
        used["by_feature"][changed] = 0
        used["own"][store.layout.own_rows :][changed] = 0
        for column in ("arrivals", "evicted", *MOMENTS):
            features[column][changed] = 0
        features["kind"], features["declared"][changed] = kinds, True
    return store
