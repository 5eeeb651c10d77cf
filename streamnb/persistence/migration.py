"""Brings what a version 1 model file holds up to today's snapshot."""

from typing import Any

import numpy as np

from streamnb.counts.layout import CLASS, DECLARED, FEATURE, PINNED
from streamnb.counts.store import Layout
from streamnb.counts.terms import value_key
from streamnb.inputs.batch import STRING
from streamnb.inputs.readings import TEXT
from streamnb.persistence.snapshots import EVICTED, Snapshot

_FEATURE_1 = np.dtype(FEATURE.descr[: FEATURE.names.index("declared") + 1])  # type: ignore[union-attr]
_ADAPTIVE_CLASS_PLANES_1 = 6150


def from_version_1(learnt: Snapshot, recipe: dict[str, Any], layout: Layout) -> Snapshot:
    """There a field had one feature, whose kind its first value chose. It is pinned to that."""
    arrays = dict(learnt["arrays"])
    old = np.frombuffer(arrays["features"], _FEATURE_1)
    features = np.zeros(len(old), FEATURE)
    features[list(_FEATURE_1.names or ())] = old
    features["reading"] = old["kind"]
    features["declared"] = np.where(old["declared"], DECLARED, PINNED)
    features["key"] ^= old["kind"].astype(np.uint64) << np.uint64(1)
    arrays["features"] = features.tobytes()

    # A value's key depends on its feature's. A string's is stored relative to that already.
    owners = np.frombuffer(arrays["values.feature"], "<i4")
    moved = (np.frombuffer(arrays["values.tag"], "<i2") != STRING) & (old["kind"][owners] == TEXT)
    change = value_key(old[owners], value_key(features[owners], np.uint64(0)))
    arrays["values.key"] = (np.frombuffer(arrays["values.key"], "<u8") ^ change * moved).tobytes()

    # Sightings weren't counted. A class with a count of exactly 1 is taken to have had one.
    classes = np.zeros(len(learnt["classes"]), CLASS)
    weights = np.frombuffer(arrays["by_class"], count=len(classes))
    classes["seen"] = np.where((weights == 1) & (recipe.get("half_life") is None), 1, 2)
    classes["since"] = np.arange(len(classes))
    arrays["classes"] = classes.tobytes()

    # AdaptiveNB had no forest. One of zeros has no trees, and says nothing until it grows some.
    arrays["own_bytes"] = bytes(layout.own_bytes)
    if recipe["model"] == "adaptive":
        planes = np.frombuffer(arrays["by_class"]).reshape(_ADAPTIVE_CLASS_PLANES_1, len(classes))
        arrays["by_class"] = np.pad(planes, [(0, layout.by_class - len(planes)), (0, 0)]).tobytes()
    evicted = dict.fromkeys(EVICTED, 0) | {"values": int(old["evicted"].sum())}
    return learnt | {"arrays": arrays, "evicted": evicted}
