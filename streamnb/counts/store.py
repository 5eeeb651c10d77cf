"""The owner of a model's arrays: it grows them, and copies them out and in."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamnb.counts.index import build_index, enter
from streamnb.counts.layout import CATEGORICAL, FEATURE, KINDS, PROSE, SIZES, STATE, VALUE, Counts
from streamnb.counts.terms import key_spellings
from streamnb.inputs.batch import Array, as_text, read_spelling
from streamnb.inputs.hashing import PADDING

_PADDING = np.zeros(PADDING, np.uint8)


class Planes(NamedTuple):
    """How many numbers a model keeps for each class: in all, per value and per feature."""

    by_class: int = 1
    by_value: int = 1
    by_feature: Callable[[int], int] = lambda _n_features: 3
    own_rows: int = 0
    """Rows of `Counts.own` before those of the features."""
    own_columns: int = 0
    recent: Callable[["Store"], Array] | None = None
    """Each value's weight by now, in a model that fades planes of its own by the values' stamps."""


class Store:
    def __init__(self, planes: Planes, settings: dict[str, Any]) -> None:
        self.planes = planes
        self.class_index: dict[Hashable, int] = {}
        self.names: dict[Hashable, int] = {}
        """The index of each feature."""
        self.has_text = False
        self._ranked: list[Hashable] = []
        state = np.zeros(1, STATE)
        for name, setting in settings.items():
            state[name] = setting
        self.state = state[0]
        features, values = np.zeros(4, FEATURE), np.zeros(16, VALUE)
        self.counts = Counts(
            state,
            np.zeros((planes.by_class, 2)),
            features,
            build_index(features, 0),
            np.zeros((4, planes.by_feature(4), 2)),
            values,
            build_index(values, 0),
            np.zeros((16, planes.by_value, 2)),
            np.zeros(256, np.uint8),
            np.zeros((planes.own_rows + 4, planes.own_columns)),
        )
        if self.state["pooled"]:
            self.add_features([None], 0, CATEGORICAL, declared=False)  # the POOL

    def used(self) -> dict[str, Array]:
        """Views of the parts of the arrays that hold something."""
        counts = self.counts
        classes, features, values, spelled, _ = (self.state[size] for size in SIZES)
        return {
            "by_class": counts.by_class[:, :classes],
            "features": counts.features[:features],
            "by_feature": counts.by_feature[
                :features, : self.planes.by_feature(features), :classes
            ],
            "values": counts.values[:values],
            "by_value": counts.by_value[:values, :, :classes],
            "spellings": counts.spellings[:spelled],
            "own": counts.own[: self.planes.own_rows + features],
        }

    def reserve(
        self, classes: int = 0, features: int = 0, values: int = 0, spelled: int = 0
    ) -> None:
        """Make room for this many in all."""
        old = self.counts
        classes = _grown(old.by_class.shape[1], classes, 1.25)
        features = _grown(len(old.features), features, 1.5)
        values = _grown(len(old.values), values, 1.5)
        feature_table = _resized(old.features, features)
        value_table = _resized(old.values, values)
        self.counts = old._replace(
            by_class=_resized(old.by_class, self.planes.by_class, classes),
            features=feature_table,
            by_feature=_resized(
                old.by_feature, features, self.planes.by_feature(features), classes
            ),
            values=value_table,
            by_value=_resized(old.by_value, values, self.planes.by_value, classes),
            spellings=_resized(old.spellings, _grown(len(old.spellings), spelled, 1.5)),
            own=_resized(old.own, self.planes.own_rows + features, self.planes.own_columns),
        )
        if feature_table is not old.features:
            self._index_features()
        if value_table is not old.values:
            self.index_values()

    def add_classes(self, labels: Iterable[Hashable]) -> list[int]:
        """Each label's column. A new one counts as a class once a kernel has learnt a row of it."""
        columns = [self.class_index.setdefault(label, len(self.class_index)) for label in labels]
        self.reserve(classes=len(self.class_index))
        return columns

    def add_features(self, names: Sequence[Hashable], key: Any, kind: Any, declared: Any) -> None:
        """Give new names their rows. Each other argument is one value, or one for each name."""
        first, stop = len(self.names), len(self.names) + len(names)
        if stop > len(self.counts.features):
            self.reserve(features=stop)
        added = self.counts.features[first:stop]
        added["key"], added["kind"], added["declared"] = key, kind, declared
        self.names.update(zip(names, range(first, stop), strict=True))
        self.state["n_features"] = stop
        self.has_text |= PROSE in added["kind"].tolist()
        enter(self.counts.feature_index, self.counts.features, first, stop)

    def drop_features(self, keep: int) -> None:
        """Take back the features added last, before anything was learnt of them."""
        while len(self.names) > keep:
            self.names.popitem()
        self.state["n_features"] = keep
        self._index_features()

    def drop_unlearnt(self, n_features: int, n_learnt: int) -> None:
        """Take back what was added for rows that were then not learnt, given the earlier sizes."""
        while len(self.class_index) > self.state["n_classes"]:
            self.class_index.popitem()
        if len(self.names) > n_features and self.state["n_learnt"] == n_learnt:
            self.drop_features(n_features)

    @property
    def ranked(self) -> list[Hashable]:
        """The classes in sorted order, which settles ties whatever order they arrived in."""
        if len(self._ranked) != len(self.class_index):
            self._ranked = sorted(self.class_index, key=rank)
        return self._ranked

    def index_values(self) -> None:
        index = build_index(self.counts.values, self.state["n_values"])
        self.counts = self.counts._replace(value_index=index)

    def _index_features(self) -> None:
        index = build_index(self.counts.features, len(self.names))
        self.counts = self.counts._replace(feature_index=index)

    def faded(self, table: Array) -> Array:
        """What is left, for each row of `features` or `values`, of the counts stored for it."""
        age = table["stamp"] - self.state["n_learnt"]
        return np.exp(self.state["fade_rate"] * age)  # type: ignore[no-any-return]

    def value_counts(self) -> Array:
        """[value, class], faded up to now."""
        used = self.used()
        return used["by_value"][:, 0] * self.faded(used["values"])[:, np.newaxis]

    def value(self, row: int) -> Hashable:
        _, _, _, start, size, tag, textual = self.counts.values[row].item()
        value = read_spelling(tag, self.counts.spellings[start : start + size].tobytes())
        return as_text(value) if textual else value

    def export(self) -> dict[str, Any]:
        """Everything learnt, as plain data that doesn't depend on spare room."""
        used = self.used()
        arrays = {name: array for name, array in used.items() if name != "values"}
        # Columns compress better than records, and each value starts where the last one ends.
        arrays |= {f"values.{column}": used["values"][column] for column in _STORED_COLUMNS}
        arrays["values.key"] = arrays["values.key"] ^ self._usual_keys()
        return {
            "classes": list(self.class_index),
            "names": list(self.names),
            "n_learnt": int(self.state["n_learnt"]),
            "arrays": {name: array.tobytes() for name, array in arrays.items()},
        }

    def _usual_keys(self) -> Array:
        """Keys don't compress, so each is stored as its difference from its spelling's key."""
        keys = np.zeros(self.state["n_values"], np.uint64)
        key_spellings.call(self.counts, np.append(self.used()["spellings"], _PADDING), keys)
        return keys

    def restore(self, exported: dict[str, Any]) -> None:
        """Fill an empty store. Kernels trust their indices, so whatever is out of shape raises."""
        arrays = exported["arrays"]
        self.class_index = {label: index for index, label in enumerate(exported["classes"])}
        names = {name: index for index, name in enumerate(exported["names"])}
        n_values = len(arrays["values.key"]) // VALUE["key"].itemsize
        sizes = (len(self.class_index), len(names), n_values, len(arrays["spellings"]))
        self.reserve(*sizes)
        self.names = names
        for size, count in zip(SIZES, (*sizes, exported["n_learnt"]), strict=True):
            self.state[size] = count
        used = self.used()
        values = used.pop("values")
        used |= {f"values.{column}": values[column] for column in _STORED_COLUMNS}
        for name, array in used.items():
            array[...] = np.frombuffer(arrays[name], array.dtype).reshape(array.shape)
        lay_end_to_end(values)
        if not (
            values["size"].sum() == len(used["spellings"])
            and ((values["feature"] >= 0) & (values["feature"] < len(names))).all()
            and np.isin(used["features"]["kind"], range(len(KINDS))).all()
        ):
            raise ValueError("its tables contradict each other")
        values["key"] ^= self._usual_keys()
        self.has_text = PROSE in used["features"]["kind"]
        self._index_features()
        self.index_values()


def rank(label: Hashable) -> tuple[bool, Any, str]:
    """A sort key for labels of any mix of types: numbers by size, then the rest by their text."""
    is_number = isinstance(label, int | float)
    return not is_number, label if is_number else str(label), type(label).__name__


_STORED_COLUMNS = ("key", "stamp", "feature", "size", "tag", "as_text")


def lay_end_to_end(values: Array) -> None:
    values["start"] = np.cumsum(values["size"], dtype=np.uint32) - values["size"]


def _grown(capacity: int, needed: int, factor: float) -> int:
    return capacity if needed <= capacity else max(int(needed), int(capacity * factor))


def _resized(array: Array, *shape: int) -> Array:
    if array.shape == shape:
        return array
    larger = np.zeros(shape, array.dtype)
    larger[tuple(map(slice, array.shape))] = array
    return larger
