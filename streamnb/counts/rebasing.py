"""Readies counts for a model with other settings."""

from collections.abc import Callable, Hashable

import numpy as np

from streamnb.counts.eviction import keep_values
from streamnb.counts.layout import MOMENTS, WEIGHT
from streamnb.counts.store import Store
from streamnb.counts.validation import Schema
from streamnb.errors import quote


def rebase(store: Store, schema: Schema, keeps: Callable[[Hashable], bool]) -> None:
    """Fade every count up to now, and empty the features that are dropped or change their kind."""
    used = store.used()
    features, values = used["features"], used["values"]
    if store.state["fade_rate"]:
        used["by_value"][:, 0] = store.value_counts()
        weights = used["by_feature"][:, WEIGHT :: len(MOMENTS)]
        weights *= store.faded(features)[:, np.newaxis, np.newaxis]
        features["weight"] *= store.faded(features)
    if not store.planes.recent:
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
        keep_values(store, ~changed[values["feature"]])
        used["by_feature"][changed] = 0
        used["own"][store.planes.own_rows :][changed] = 0
        for column in ("arrivals", "evicted", *MOMENTS):
            features[column][changed] = 0
        features["kind"], features["declared"][changed] = kinds, True
