"""A batch's labels and weights. Each distinct label is checked and looked up only once."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence, Set, Sized
from contextlib import suppress
from itertools import count
from typing import Any, NamedTuple, Self

import numpy as np

from streamnb.errors import InputError, quote
from streamnb.inputs.batch import Array
from streamnb.inputs.tables import refuse_row, to_list


class Labels(NamedTuple):
    codes: Array
    """Each row's index into `names`."""
    names: list[Any]
    """None stands for no label."""

    @classmethod
    def of(cls, labels: Sequence[Hashable], first: Sequence[Hashable] = ()) -> Self:
        """The names are `first`, then the others in order of arrival."""
        index = defaultdict(count(len(first)).__next__, zip(first, count()))
        return cls(np.fromiter(map(index.__getitem__, labels), np.intp, len(labels)), list(index))

    def each(self) -> list[Any]:
        return list(map(self.names.__getitem__, self.codes.tolist()))

    def taken(self, rows: Any) -> Self:
        return self._replace(codes=self.codes[rows])

    def present(self) -> Array:
        """Whether each row has a label."""
        return np.array([name is not None for name in self.names], np.bool_)[self.codes]

    def renamed(self, names: Sequence[Hashable], first: Sequence[Hashable] = ()) -> Self:
        """With a new name for each old one. Equal names become one."""
        return self.of(names, first).taken(self.codes)


def checked_labels(y: Any, n_rows: int, may_be_missing: bool) -> Labels:
    if not _is_column(y):
        shape = f"the shape {y.shape}" if hasattr(y, "shape") else quote(y)
        raise InputError(f"y must be a flat list or series of labels, got {shape}")
    if len(y) != n_rows:
        raise InputError(f"X has {n_rows} rows but y has {len(y)} labels")
    labels = _numbered(y)
    for code, label in enumerate(labels.names):
        try:
            labels.names[code] = checked_label(label, may_be_missing)
        except InputError as error:
            refuse_row(int(np.argmax(labels.codes == code)), str(error))
    return labels


def _is_column(values: Any) -> bool:
    """Whether looping over `values` gives one item for each row."""
    is_flat = len(getattr(values, "shape", [0])) == 1
    return is_flat and isinstance(values, Sized) and not isinstance(values, str | Mapping | Set)


def _numbered(y: Any) -> Labels:
    if len(y) > 1000 and type(y) is np.ndarray and y.dtype.isnative and y.dtype.kind in "iub":
        import pyarrow as pa

        encoded = pa.array(y).dictionary_encode()
        return Labels(encoded.indices.to_numpy(), encoded.dictionary.to_pylist())
    labels = to_list(y)
    try:
        return Labels.of(labels)
    except TypeError:  # one has no hash, and the check will say which
        return Labels(np.arange(len(labels)), labels)


def checked_label(label: object, may_be_missing: bool) -> Hashable | None:
    label = label.item() if isinstance(label, np.generic) else label
    try:
        hash(label)
    except TypeError:
        raise InputError(f"a label must be hashable, got {quote(label)}") from None
    if not (label is None or type(label).__name__ == "NAType" or label != label):
        return label
    if not may_be_missing:
        raise InputError(f"the label is missing: got {quote(label)}")
    return None


def checked_weights(w: Any, n_rows: int) -> Array:
    weights = np.asarray(w if type(w) is np.ndarray or not _is_column(w) else to_list(w))
    if weights.dtype == object:
        with suppress(TypeError, ValueError, ArithmeticError):  # the plus refuses text and None
            weights = np.array(+weights, float)
    if weights.dtype.kind not in "fiub" or weights.shape not in ((), (n_rows,)):
        raise InputError(f"the weight must be a number, or one for each row, got {quote(w)}")
    return weights
