"""The counts as read-only dictionaries, decayed up to now."""

from collections import Counter
from collections.abc import Hashable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from streamnb.counts.layout import DERIVED, KINDS, MEAN, NUMERIC, VARIANCE, WEIGHT, is_identifier
from streamnb.counts.store import Store
from streamnb.inputs.batch import Array

_EXAMPLES = 10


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


def value_counts(store: Store) -> Mapping[Hashable, Any]:
    """[feature][value][class], or [token][class] in a model of counts."""
    used = store.used()
    weights = store.value_counts()
    tables: list[dict[Hashable, Any]] = [{} for _ in store.names]
    rows = np.flatnonzero(used["values"]["tag"] != DERIVED)
    for row, feature in zip(rows.tolist(), used["values"]["feature"][rows].tolist(), strict=True):
        table, value = tables[feature], store.value(row)
        counts = by_class(store, weights[row])
        # True and 1 are different categories, but one key of a dictionary.
        table[value] = Counter(table[value]) + Counter(counts) if value in table else counts
    if store.state["pooled"]:
        return MappingProxyType(tables[0])
    pairs = zip(store.names, tables, used["features"]["kind"], strict=True)
    return MappingProxyType(
        {name: MappingProxyType(table) for name, table, kind in pairs if kind != NUMERIC}
    )


def moments(store: Store) -> Mapping[Hashable, Mapping[Hashable, Moments]]:
    used = store.used()
    left = store.decay(used["features"])
    by_name = {
        name: {
            label: Moments(weight * float(left[index]), mean, variance)
            for label, (weight, mean, variance) in zip(
                store.class_index,
                used["by_feature"][index, [WEIGHT, MEAN, VARIANCE]].T.tolist(),
                strict=True,
            )
            if weight
        }
        for name, index in store.names.items()
        if used["features"][index]["kind"] == NUMERIC
    }
    return MappingProxyType({name: MappingProxyType(table) for name, table in by_name.items()})


def features(store: Store) -> dict[Hashable, Feature]:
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
    by_name = dict(zip(store.names, described, strict=True))
    if store.state["pooled"]:
        del by_name[None]
    return by_name
