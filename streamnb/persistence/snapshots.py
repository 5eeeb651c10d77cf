"""What a model has learnt, as plain data, and the one way back from it.

Loading, cloning, unpickling, a replica's restore and a change of parameters all end in `restore`.
Kernels index the arrays unchecked, so every index and size that they trust is validated here.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from streamnb.counts.fields import Schema
from streamnb.counts.layout import DERIVED, MOMENTS, PINNED, VALUE, WEIGHT, Counts
from streamnb.counts.store import DTYPES, Store, kind_of
from streamnb.counts.terms import value_key
from streamnb.inputs import hashing
from streamnb.inputs.batch import STRING, Array
from streamnb.inputs.readings import WEEKDAY
from streamnb.jit.compiling import Kernel
from streamnb.limits import LARGEST_COUNT, over_limit

Snapshot = dict[str, Any]

EVICTED = ("classes", "features", "values")
_VALUE_COLUMNS = ("key", "stamp", "feature", "size", "tag", "as_text")
_STORED_AS = {"value_bytes": "spellings"}


def snapshot(store: Store) -> Snapshot:
    """It doesn't depend on the store's spare room, so equal models give equal bytes."""
    arrays = _stored_arrays(store)
    arrays["values.key"] = arrays["values.key"] ^ _usual_keys(store)
    return {
        "classes": list(store.class_index),
        "names": list(store.names),
        "n_learnt": int(store.state["n_learnt"]),
        "evicted": {what: int(store.state[f"evicted_{what}"]) for what in EVICTED},
        "arrays": {name: array.tobytes() for name, array in arrays.items()},
    }


def restore(store: Store, learnt: Snapshot, schema: Schema, check: Callable[[Store], None]) -> None:
    """Fill a blank store, or raise ValueError. `check` validates the model's own arrays."""
    classes, names, arrays = learnt["classes"], learnt["names"], learnt["arrays"]
    for what, items in (("classes", classes), ("features", set(names))):
        if len(items) > getattr(schema.limits, what):
            raise ValueError(over_limit(schema.limits, what, f"the model has {len(items)} {what}"))
    _require(len(set(classes)) == len(classes), "one of its classes is repeated")
    _require(not any(label is None or label != label for label in classes), "a class is missing")
    _require(not store.state["pooled"] or list(names[:1]) == [None], "its tokens have no feature")
    totals = {"n_learnt": learnt["n_learnt"]} | {
        f"evicted_{w}": learnt["evicted"][w] for w in EVICTED
    }
    for name, total in totals.items():
        _require(type(total) is int and 0 <= total < LARGEST_COUNT, f"{name} is out of range")

    n_values = len(arrays["values.key"]) // VALUE["key"].itemsize
    sizes = len(classes), len(names), n_values, len(arrays["spellings"])
    for name, shape in store.layout.shapes(*sizes).items():  # before any memory is taken
        size = math.prod(shape) * DTYPES.get(name, np.dtype(float)).itemsize
        is_right = name == "values" or len(arrays[_STORED_AS.get(name, name)]) == size
        _require(is_right, f"the array {name} has the wrong size")
    store.reserve(*sizes)
    store.class_index = {label: column for column, label in enumerate(classes)}
    store.names = list(names)
    for name, size in zip(("n_classes", "n_features", "n_values", "n_bytes"), sizes, strict=True):
        store.state[name] = size
    for name, total in totals.items():
        store.state[name] = total
    for name, array in _stored_arrays(store).items():
        array[...] = np.frombuffer(arrays[name], array.dtype).reshape(array.shape)

    _check_tables(store, schema)
    _check_numbers(store)
    check(store)
    store.used()["values"]["key"] ^= _usual_keys(store)
    store.index_values()  # these two raise for a repeated key
    store.index_features()


def _stored_arrays(store: Store) -> dict[str, Array]:
    """Columns compress better than records, and each value starts where the last one ends."""
    used = store.used()
    values = used.pop("values")
    arrays = {_STORED_AS.get(name, name): array for name, array in used.items()}
    return arrays | {f"values.{column}": values[column] for column in _VALUE_COLUMNS}


def _check_tables(store: Store, schema: Schema) -> None:
    used, n_learnt = store.used(), store.state["n_learnt"]
    features, values = used["features"], used["values"]
    _require(values["size"].sum() == len(used["value_bytes"]), "its values' sizes don't add up")
    _require(_are_within(values["feature"], 0, len(features) - 1), "a value has no feature")
    distinct = np.bincount(values["feature"][values["tag"] != DERIVED], minlength=len(features))
    _require((distinct == features["distinct"]).all(), "a feature's values are miscounted")
    is_read = _are_within(features["reading"], 0, WEEKDAY) and _are_within(
        features["declared"], 0, PINNED
    )
    _require(
        is_read and (features["kind"] == kind_of(features["reading"])).all(),
        "a feature's kind is unknown",
    )
    _require(_are_within(used["classes"]["seen"], 0, LARGEST_COUNT), "a class is miscounted")
    takes_all = schema.fixed_kind is None or store.state["pooled"]
    _require(
        takes_all or (features["kind"] == schema.fixed_kind).all(), "a feature's kind is wrong"
    )
    for table in (features, values):
        _require(_are_within(table["stamp"], 0, n_learnt), "a count is stamped in the future")
    for column in ("arrivals", "evicted"):
        _require(_are_within(features[column], 0, LARGEST_COUNT), f"{column} is out of range")


def _check_numbers(store: Store) -> None:
    used, largest = store.used(), float(np.finfo(float).max)
    features = used["features"]
    floats = [array for name, array in used.items() if name not in DTYPES]
    for array in (*floats, *(features[moment] for moment in MOMENTS)):
        _require(_are_within(array, -largest, largest), "a number is not finite")
    weights = used["by_class"][0], used["by_value"][:, 0], used["by_feature"][:, WEIGHT]
    for array in (*weights, features["weight"], features["variance"]):
        _require(_are_within(array, 0, largest), "a count is negative")
    _require(weights[0].any() or not store.class_index, "no class has a count")


def _are_within(array: Array, lowest: float, highest: float) -> bool:
    """False if there is a NaN."""
    return bool(not array.size or lowest <= array.min() <= array.max() <= highest)


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)


def _usual_keys(store: Store) -> Array:
    """Keys don't compress, so each is stored as its difference from the hash of its text."""
    keys = np.zeros(store.state["n_values"], np.uint64)
    padded = np.append(store.used()["value_bytes"], np.zeros(hashing.PADDING, np.uint8))
    _hash_values.call(store.counts, padded, keys)
    return keys


@Kernel
def _hash_values(counts: Counts, text: Array, keys: Array) -> None:
    start = 0
    for row in range(len(keys)):
        value = counts.values[row]
        size = hashing.signed(value.size)
        if value.tag == STRING:
            key = hashing.text_key(text, start, size)
            keys[row] = value_key(counts.features[value.feature], key)
        start += size
