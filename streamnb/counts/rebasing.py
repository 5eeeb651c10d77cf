"""Readies counts for a model with other settings."""

from collections.abc import Callable, Hashable

import numpy as np

from streamnb.counts.eviction import with_features
from streamnb.counts.fields import Schema
from streamnb.counts.layout import DECLARED, MOMENTS, WEIGHT
from streamnb.counts.store import Store
from streamnb.errors import quote


def rebased(store: Store, schema: Schema, keeps: Callable[[Hashable], bool]) -> Store:
    """A copy decayed up to now, less the fields that `keeps` rejects.

    A field that `schema` declares keeps only the reading of that kind, if it has one.
    """
    declared = np.array([-1 if (k := schema.declared_kind(n)) is None else k for n in store.names])
    features = store.used()["features"]
    fits = (declared < 0) | (declared == features["reading"]) & (features["position"] == 0)
    kept = fits & np.array([name is None or keeps(name) for name in store.names], np.bool_)
    if store.state["pooled"] and not kept.all():
        name = store.names[kept.argmin()]
        raise ValueError(f"this model pools its tokens, so can't forget those of {quote(name)}")
    store = with_features(store, kept)

    used = store.used()
    features = used["features"]
    features["declared"][declared[kept] >= 0] = DECLARED
    if store.state["decay_rate"]:
        used["by_value"][:, 0] = store.value_counts()
        weights = used["by_feature"][:, WEIGHT :: len(MOMENTS)]
        weights *= store.decay(features)[:, np.newaxis, np.newaxis]
        features["weight"] *= store.decay(features)
    if not store.layout.recent_counts:
        features["stamp"] = used["values"]["stamp"] = store.state["n_learnt"]
    return store
