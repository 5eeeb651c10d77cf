"""The counts as read-only dictionaries, decayed up to now."""

from collections import Counter
from collections.abc import Hashable, Mapping
from itertools import compress
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from streamnb.counts.layout import DERIVED, is_identifier
from streamnb.counts.store import Store
from streamnb.inputs.batch import Array
from streamnb.inputs.readings import CODE, HOUR, KINDS, NUMERIC, WEEKDAY

_EXAMPLES = 10
_PARTS = {HOUR: "hour", WEEKDAY: "weekday"}


class Moments(NamedTuple):
    weight: float
    mean: float
    variance: float


class Size(NamedTuple):
    classes: int
    features: int
    values: int
    """Categories and tokens."""
    bytes: int


class Feature(NamedTuple):
    """What a model knows of one feature."""

    kind: str
    declared: bool
    """Whether the field has only this kind: by declaration, column type or format version 1."""
    seen: int
    """How many values it has learnt."""
    distinct: int
    """How many different categories or tokens it holds."""
    is_identifier: bool
    """Whether nearly every value was new on arrival."""
    mean: float
    variance: float
    examples: list[Hashable]
    """Its first few categories or tokens."""


def size(store: Store) -> Size:
    n_bytes = sum(array.nbytes for array in store.counts)
    return Size(len(store.class_index), len(store.names), int(store.state["n_values"]), n_bytes)


def by_class(store: Store, weights: Array) -> Mapping[Hashable, float]:
    """Like River's counters: a class with no count is absent, and reads as 0."""
    pairs = zip(store.class_index, weights.tolist(), strict=False)
    return MappingProxyType(Counter({label: weight for label, weight in pairs if weight}))


def titles(store: Store) -> list[Hashable]:
    """What people see each feature as: its field, with any position or part of a time."""
    described = store.used()["features"][["reading", "position"]].tolist()
    return [
        f"{name}[{position - 1}]"
        if position
        else f"{name}.{_PARTS[reading]}"
        if reading in _PARTS
        else name
        for name, (reading, position) in zip(store.names, described, strict=True)
    ]


def value_counts(store: Store) -> Mapping[Hashable, Any]:
    """[feature][value][class], or [token][class] in a model of counts."""
    used, weights, names = store.used(), store.value_counts(), titles(store)
    features, owners = used["features"], used["values"]["feature"]
    shown = (features["kind"] != NUMERIC) & (features["reading"] != CODE)
    tables: dict[Hashable, dict[Hashable, Any]] = {name: {} for name in compress(names, shown)}
    rows = np.flatnonzero((used["values"]["tag"] != DERIVED) & shown[owners])
    for row, feature in zip(rows.tolist(), owners[rows].tolist(), strict=True):
        table, value = tables[names[feature]], store.value(row)
        counts = by_class(store, weights[row])
        # True and 1 are one key of a dictionary, as are a category and a token with its text.
        table[value] = Counter(table[value]) + Counter(counts) if value in table else counts
    if store.state["pooled"]:
        return MappingProxyType(tables.get(None, {}))
    return MappingProxyType({name: MappingProxyType(table) for name, table in tables.items()})


def moments(store: Store) -> Mapping[Hashable, Mapping[Hashable, Moments]]:
    used, by_name = store.used(), {}
    left, names = store.decay(used["features"]).tolist(), titles(store)
    for row in np.flatnonzero(used["features"]["kind"] == NUMERIC).tolist():
        by_label = zip(store.class_index, used["by_feature"][row, :3].T.tolist(), strict=True)
        table = {
            label: Moments(weight * left[row], mean, variance)
            for label, (weight, mean, variance) in by_label
            if weight
        }
        by_name[names[row]] = MappingProxyType(table)
    return MappingProxyType(by_name)


def features(store: Store) -> dict[Hashable, Feature]:
    """A field with several readings is described by the one that has had most values."""
    table, values = store.used()["features"], store.used()["values"]
    owners = np.where(values["tag"] == DERIVED, len(table), values["feature"])
    order = np.argsort(owners.astype(np.min_scalar_type(len(table))), kind="stable")  # by radix
    starts = np.cumsum(table["distinct"]) - table["distinct"]
    stops = starts + np.minimum(table["distinct"], _EXAMPLES)
    described = map(
        Feature,
        [KINDS[kind] for kind in table["kind"].tolist()],
        table["declared"].astype(bool).tolist(),
        table["arrivals"].tolist(),
        table["distinct"].tolist(),
        is_identifier(table).tolist(),
        table["mean"].tolist(),
        table["variance"].tolist(),
        [list(map(store.value, order[rows])) for rows in map(slice, starts, stops)],
    )
    by_name: dict[Hashable, Feature] = {}
    for name, feature in compress(
        zip(titles(store), described, strict=True), table["reading"] != CODE
    ):
        other = by_name.setdefault(name, feature)
        by_name[name] = max(other, feature, key=lambda one: (one.seen, one.kind))
    if store.state["pooled"]:
        by_name.pop(None, None)
    return by_name
