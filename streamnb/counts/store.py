"""The owner of a model's arrays.

An interrupt may come between any two lines of Python. So a store in use only ever grows, by steps
that `drop_unfinished` can take back, and a large change is made to a `draft` that then replaces it.
"""

import copy
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from streamnb.counts import caps
from streamnb.counts.index import build_index, slot_of
from streamnb.counts.layout import CLASS, FEATURE, STATE, VALUE, Counts
from streamnb.inputs.batch import Array, as_text, decode_value
from streamnb.inputs.readings import CATEGORICAL, TEXT
from streamnb.jit.compiling import Kernel

T = TypeVar("T")


class Layout(NamedTuple):
    """How many planes a model keeps in each array of `Counts`, and the sizes of its own."""

    by_class: int = 1
    by_value: int = 1
    by_feature: Callable[[int], int] = lambda _n_features: 3
    own_rows: int = 0
    """Rows of `Counts.own` before those of the features."""
    own_columns: int = 0
    own_bytes: int = 0
    recent_counts: Callable[["Store"], Array] | None = None
    """Each value's count by now, in a model that uses the values' stamps for a decay of its own."""
    renumber: Callable[["Store", Array], None] = lambda _store, _kept: None
    """Mends whatever refers to features by row, once only those that `kept` marks are left."""

    def shapes(self, classes: int, features: int, values: int, n_bytes: int) -> dict[str, Any]:
        return {
            "classes": (classes,),
            "by_class": (self.by_class, classes),
            "features": (features,),
            "by_feature": (features, self.by_feature(features), classes),
            "values": (values,),
            "by_value": (values, self.by_value, classes),
            "value_bytes": (n_bytes,),
            "own": (self.own_rows + features, self.own_columns),
            "own_bytes": (self.own_bytes,),
        }


DTYPES = {
    "classes": CLASS,
    "features": FEATURE,
    "values": VALUE,
    "value_bytes": np.dtype(np.uint8),
    "own_bytes": np.dtype(np.uint8),
}
"""Those of the arrays that don't hold floats."""


class Store:
    def __init__(self, layout: Layout, settings: dict[str, Any]) -> None:
        """The `settings` that are fields of STATE are copied there, for kernels to read."""
        self.layout, self.settings = layout, settings
        self.class_index: dict[Hashable, int] = {}
        self.names: list[Hashable] = []
        """The field that each feature reads."""
        self._ranked: tuple[object, list[Hashable]] = None, []
        self._cache: dict[str, tuple[object, object]] = {}
        state = np.zeros(1, STATE)
        state["value_planes"] = layout.by_value
        for name in settings.keys() & STATE.names:  # type: ignore[operator]
            state[name] = settings[name]
        self.state = state[0]
        shapes = layout.shapes(classes=2, features=4, values=16, n_bytes=256)
        arrays = {name: np.zeros(shape, DTYPES.get(name, float)) for name, shape in shapes.items()}
        self.counts = Counts(
            state,
            feature_index=build_index(arrays["features"], 0),
            value_index=build_index(arrays["values"], 0),
            **arrays,
        )
        if self.state["pooled"]:
            self.add_features([None], 0, CATEGORICAL, declared=False)  # the POOL

    def blank(self) -> "Store":
        return Store(self.layout, self.settings)

    def draft(self, shared: Sequence[str] = ()) -> "Store":
        """A copy to change. The arrays named in `shared` aren't copied, so must be replaced."""
        draft, arrays = copy.copy(self), self.counts._asdict()
        draft.counts = Counts(**{n: a if n in shared else a.copy() for n, a in arrays.items()})
        draft.class_index, draft.names = dict(self.class_index), list(self.names)
        draft.state, draft._cache = draft.counts.state[0], {}
        return draft

    def used(self) -> dict[str, Array]:
        """Views of the parts of the arrays that hold something."""
        sizes = (self.state[n] for n in ("n_classes", "n_features", "n_values", "n_bytes"))
        return {
            name: getattr(self.counts, name)[tuple(map(slice, shape))]
            for name, shape in self.layout.shapes(*sizes).items()
        }

    def reserve(
        self, classes: int = 0, features: int = 0, values: int = 0, n_bytes: int = 0
    ) -> None:
        """Make room for this many in all."""
        old, state, classes = self.counts, self.state, max(classes, len(self.class_index))
        features, values = max(features, state["n_features"]), max(values, state["n_values"])
        shapes = self.layout.shapes(
            _room(len(old.classes), classes, 1.25),
            _room(len(old.features), features, 1.5, caps.feature_cap(state, self.layout, classes)),
            _room(len(old.values), values, 1.5, caps.value_cap(state, classes)),
            _room(len(old.value_bytes), max(n_bytes, state["n_bytes"]), 1.5, 2**32),
        )
        new = {
            name: _resized(getattr(old, name), shape)
            for name, shape in shapes.items()
            if getattr(old, name).shape != shape
        }
        if "features" in new:
            new["feature_index"] = build_index(new["features"], self.state["n_features"])
        if "values" in new:
            new["value_index"] = build_index(new["values"], self.state["n_values"])
        if new:
            self.counts = old._replace(**new)

    def add_classes(self, labels: Iterable[Hashable]) -> list[int]:
        """Each label's column. A new one counts as a class once a kernel has learnt a row of it."""
        columns = [self.class_index.setdefault(label, len(self.class_index)) for label in labels]
        if len(self.class_index) > self.counts.by_class.shape[1]:
            self.reserve(classes=len(self.class_index))
        return columns

    def rename_class(self, column: int, label: Hashable) -> None:
        labels = list(self.class_index)
        labels[column] = label
        self.class_index = dict(zip(labels, range(len(labels)), strict=True))

    def own_labels(self, labels: Sequence[Hashable]) -> list[Hashable]:
        """Each label as the model knows it. One with the text of a class, as 1 has "1", is that."""
        if all(label is None or label in self.class_index for label in labels):
            return list(labels)
        by_text = {as_text(label): label for label in self.class_index}
        return [
            label
            if label is None or label in self.class_index
            else by_text.setdefault(as_text(label), label)
            for label in labels
        ]

    def classes_seen_once(self) -> Array:
        """Their columns, oldest first."""
        classes = self.used()["classes"]
        columns = np.flatnonzero(classes["seen"] <= 1)
        return columns[np.argsort(classes["since"][columns], stable=True)]

    def add_features(
        self, names: Sequence[Hashable], key: Any, reading: Any, declared: Any, position: Any = 0
    ) -> None:
        """Each argument after `names` is one value, or one for each name. The keys must be new."""
        first, stop = len(self.names), len(self.names) + len(names)
        if stop > len(self.counts.features):
            self.reserve(features=stop)
        added = self.counts.features[first:stop]
        added["key"], added["reading"], added["position"] = key, reading, position
        added["kind"], added["declared"] = kind_of(added["reading"]), declared
        self.names += names
        _enter_features.call(self.counts, stop)

    def drop_unfinished(self) -> None:
        """Take back the names of classes and features that no kernel has entered."""
        while len(self.class_index) > self.state["n_classes"]:
            self.class_index.popitem()
        del self.names[self.state["n_features"] :]

    @property
    def ranked(self) -> list[Hashable]:
        """The classes in sorted order, which breaks ties whatever order they arrived in."""
        index, ranked = self._ranked
        if index is not self.class_index or len(ranked) != len(self.class_index):
            self._ranked = self.class_index, sorted(self.class_index, key=rank)
        return self._ranked[1]

    def cached(self, name: str, compute: Callable[[], T], given: object = None) -> T:
        """`compute()`, kept until the model next learns or `given` changes."""
        now = self.state["n_learnt"], self.state["evicted_classes"], given
        if name not in self._cache or self._cache[name][0] != now:
            self._cache[name] = now, compute()
        return cast(T, self._cache[name][1])

    def forget_cached(self) -> None:
        self._cache = {}

    def index_features(self) -> None:
        """Call after changing `features` in a draft."""
        features = self.used()["features"]
        self.state["has_declared"] = features["declared"].any()
        self.state["has_text"] = TEXT in features["kind"]
        index = build_index(self.counts.features, len(features))
        self.counts = self.counts._replace(feature_index=index)

    def index_values(self) -> None:
        """Call after changing `values` in a draft. Their bytes must lie end to end."""
        values = self.used()["values"]
        values["start"] = np.cumsum(values["size"], dtype=np.uint32) - values["size"]
        self.counts = self.counts._replace(value_index=build_index(self.counts.values, len(values)))

    def decay(self, table: Array) -> Array:
        """What is left, for each row of `features` or `values`, of the counts stored for it."""
        age = table["stamp"] - self.state["n_learnt"]
        return np.exp(self.state["decay_rate"] * age)  # type: ignore[no-any-return]

    def value_counts(self) -> Array:
        """[value, class], decayed up to now."""
        used = self.used()
        return used["by_value"][:, 0] * self.decay(used["values"])[:, np.newaxis]

    def value(self, row: int) -> Hashable:
        _, _, _, start, size, tag, textual = self.counts.values[row].item()
        value = decode_value(tag, self.counts.value_bytes[start : start + size].tobytes())
        return as_text(value) if textual else value


def kind_of(readings: Array) -> Array:
    return np.where(readings > TEXT, CATEGORICAL, readings)


@Kernel
def _enter_features(counts: Counts, stop: int) -> None:
    """Index the rows up to `stop`, and count them, in one step that no interrupt can split."""
    state = counts.state[0]
    for row in range(state.n_features, stop):
        feature = counts.features[row]
        counts.feature_index[slot_of(counts.feature_index, counts.features, feature.key)] = row
        state.has_declared |= feature.declared != 0
        state.has_text |= feature.kind == TEXT
    state.n_features = stop


def rank(label: Hashable) -> tuple[bool, Any, str]:
    """A sort key for labels of any mix of types: numbers by size, then the rest by their text."""
    is_number = isinstance(label, int | float)
    return not is_number, label if is_number else str(label), type(label).__name__


def _room(capacity: int, needed: int, factor: float, cap: int = 2**31) -> int:
    """A capacity grows by `factor` when it must, but never has spare room past the `cap`."""
    grown = capacity if needed <= capacity else int(capacity * factor)
    return int(max(needed, min(grown, cap), 2))


def _resized(array: Array, shape: tuple[int, ...]) -> Array:
    resized = np.zeros(shape, array.dtype)
    common = tuple(map(slice, map(min, shape, array.shape)))
    resized[common] = array[common]
    return resized
