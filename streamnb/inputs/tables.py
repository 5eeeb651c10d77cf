"""Arrays, sparse matrices and frames become a batch, and answers go back in the caller's kind."""

import sys
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import Any, NoReturn

import narwhals.stable.v2 as nw
import numpy as np

from streamnb.errors import InputError
from streamnb.inputs.batch import BOOLEAN, FLOAT, INTEGER, ROW, UNLABELLED, Array, Batch
from streamnb.inputs.packing import (
    PACKING_ERRORS,
    is_event,
    pack,
    pack_each,
    pack_spelt,
    spell_times,
)
from streamnb.inputs.unpacking import MalformedError, Unpacker, ZonedTimeError

_TAGS = {"f": FLOAT, "i": INTEGER, "u": INTEGER, "b": BOOLEAN}
_MOST_ZEROS = 20_000_000


def refuse_row(row: int, reason: object) -> NoReturn:
    raise InputError(f"row {row}: {reason}")


class Table:
    """What a caller passed as `X`. The columns of an array are named 0, 1, 2 and so on."""

    def __init__(self, X: Any) -> None:
        if type(X).__name__ == "RecordBatch":  # Arrow's, which narwhals doesn't take for a frame
            X = sys.modules["pyarrow"].table(X)
        is_plain = isinstance(X, np.ndarray | list) or _is_sparse(X)
        frame = None if is_plain else nw.from_native(X, eager_only=True, pass_through=True)
        self._frame = frame if isinstance(frame, nw.DataFrame) else None
        self.is_events = isinstance(X, Sequence) and all(map(is_event, X[:1]))
        if not (self._frame is not None or self.is_events or _is_sparse(X)):
            if isinstance(X, np.ma.MaskedArray):
                X = X.tolist()  # masked cells become None
            X = np.asarray(X, dtype=None if isinstance(X, np.ndarray) else object)
        if not self.is_events and len(X.shape) != 2:
            raise InputError(f"X must have rows and columns, got the shape {X.shape}")
        if _is_sparse(X) and X.dtype.kind not in _TAGS:
            raise InputError(f"X must hold real numbers, got {X.dtype}")
        self._X = _checked_csr(X) if _is_sparse(X) else X
        self.size: int = len(X) if self.is_events else X.shape[0]

    @property
    def names(self) -> Sequence[Hashable]:
        return range(self._X.shape[1]) if self._frame is None else self._frame.columns

    @property
    def categorical(self) -> list[Hashable]:
        """The columns whose type says that they are."""
        kinds = {} if self._frame is None else self._frame.schema
        return [name for name, kind in kinds.items() if kind in (nw.Categorical, nw.Enum)]

    def numbers(self) -> Array | None:
        """The whole table as floats, if it holds nothing else."""
        X, frame = self._X, self._frame
        if frame is not None:
            kinds = (column.dtype for column in frame.iter_columns())
            is_plain = all(kind.is_float() or kind.is_integer() for kind in kinds)
            X = (
                frame.to_numpy()
                if is_plain and frame.columns and not hasattr(X, "sparse")
                else None
            )
        if not (isinstance(X, np.ndarray) and X.dtype.kind in "fiu"):
            return None
        return np.require(X, np.float64, ["C", "W", "E"])

    def sparse(self) -> Any:
        return self._X if _is_sparse(self._X) else None

    def batch(self, unpack: Callable[[bytes, int], Batch], zeros_matter: bool) -> Batch:
        """`zeros_matter` says whether what a sparse matrix leaves out is a value."""
        X, frame = self._X, self._frame
        if self.is_events:
            return _events_batch(list(X), unpack)
        names = self.names
        if frame is not None and names and hasattr(X, "sparse"):
            if any(kind.fill_value != 0 for kind in X.dtypes):
                return Table(X.sparse.to_dense()).batch(unpack, zeros_matter)
            X, frame = X.sparse.to_coo(), None
        if _is_sparse(X):
            if not zeros_matter:
                return _sparse_batch(names, X.tocsr())
            if X.shape[0] * X.shape[1] > max(_MOST_ZEROS, 10 * X.nnz):
                raise InputError(
                    f"X is sparse, but this model counts each of its {X.shape[0]:,} by "
                    f"{X.shape[1]:,} cells, zeros too: for counts of tokens use MultinomialNB"
                )
            X = X.toarray()
        if frame is None and (tag := _number_tag(X)) is not None:
            numbers = np.require(X, np.float64, ["C", "W", "E"])
            return _dense_batch(_interned(names, []), np.full(X.shape, tag, np.int32), numbers)
        columns = list(X.T) if frame is None else list(frame.iter_columns())
        if batch := _columns_batch(names, columns, X.shape[0]):
            return batch
        rows = zip(*map(to_list, columns), strict=True)
        events = [dict(zip(names, row, strict=True)) for row in rows]
        return _events_batch(events, unpack)

    def by_class(self, values: Array, classes: Sequence[Hashable]) -> Any:
        """A table with a column for each class."""
        if self._frame is not None:
            from river.utils.dataframe import to_native_frame

            if not classes:
                return self._X.iloc[:, :0] if hasattr(self._X, "iloc") else self._X.select([])
            return to_native_frame(values, columns=classes, like=self._frame)
        if self.is_events:
            return [dict(zip(classes, row, strict=True)) for row in values.tolist()]
        return values

    def labels(self, chosen: Array, classes: Sequence[Hashable]) -> Any:
        """A column of the classes that `chosen` indexes."""
        labels = np.fromiter(classes, object, len(classes))
        if len({type(label) for label in classes}) == 1 and isinstance(classes[0], int | float):
            labels = np.array(classes)
        if self._frame is not None:
            from river.utils.dataframe import to_native_series

            return to_native_series(labels[chosen].tolist(), name=None, like=self._frame)
        return labels[chosen].tolist() if self.is_events else labels[chosen]


def to_list(column: Any) -> list[Any]:
    if isinstance(column, np.ndarray):
        return list(column.tolist())
    if hasattr(column, "to_pylist"):
        return list(column.to_pylist())
    column = nw.from_native(column, series_only=True, pass_through=True)
    return column.to_list() if isinstance(column, nw.Series) else list(column)


def _events_batch(events: list[Any], unpack: Callable[[bytes, int], Batch]) -> Batch:
    try:
        return _unpacked(events, unpack)
    except ZonedTimeError:
        return _unpacked(spell_times(events), unpack)


def _unpacked(events: list[Any], unpack: Callable[[bytes, int], Batch]) -> Batch:
    try:
        return unpack(pack(events), len(events))
    except (MalformedError, *PACKING_ERRORS):
        return unpack(pack_each(events), len(events))


def _is_sparse(X: object) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(X)


def _checked_csr(X: Any) -> Any:
    """SciPy builds a matrix from any indices that it is given, and kernels would follow them."""
    try:
        if X.format in ("csr", "csc", "bsr"):
            X.check_format(full_check=True)
    except ValueError as error:
        raise InputError(f"X is not a valid sparse matrix: {error}") from None
    return X.tocsr()


def _number_tag(array: Array) -> int | None:
    """The tag of an array whose every value a float holds exactly."""
    tag = _TAGS.get(array.dtype.kind)
    if tag == INTEGER and array.size and max(int(array.max()), -int(array.min())) >= 2**53:
        return None
    return tag


def _interned(names: Sequence[Hashable], values: list[object]) -> Batch:
    """A batch whose cells hold each name, then each value."""
    return Unpacker(2, sys.maxsize, True)(pack_spelt([dict.fromkeys(names, 0), {"": values}]), 2)


def interned_names(names: Sequence[Hashable]) -> Batch:
    """One row in which each name has the number 0, and its own interned string."""
    return Unpacker(1, sys.maxsize, True)(pack([dict.fromkeys(names, 0)]), 1)


def name_keys(names: Sequence[Hashable]) -> Array:
    return _keys_of(pack([dict.fromkeys(names, 0)]))


@lru_cache(4)
def _keys_of(packed: bytes) -> Array:
    """A stream of small batches asks for the same names again and again."""
    return Unpacker(1, sys.maxsize, True)(packed, 1).interned["key"].copy()


def _rows(starts: Array) -> Array:
    rows = np.zeros(len(starts) - 1, ROW)
    rows["start"], rows["stop"] = starts[:-1], starts[1:]
    rows["weight"], rows["label"] = 1.0, UNLABELLED
    return rows


def _dense_batch(table: Batch, contents: Array, numbers: Array) -> Batch:
    n_rows, width = numbers.shape
    return table._replace(
        rows=_rows(np.arange(n_rows + 1) * width),
        name=np.tile(table.name[:width], n_rows),
        content=contents.ravel(),
        number=numbers.ravel(),
        position=np.zeros(numbers.size, np.int32),
        unseen=np.empty(numbers.size, np.bool_),
    )


def _sparse_batch(names: Sequence[Hashable], matrix: Any) -> Batch:
    columns = matrix.indices
    if len(names) > matrix.nnz:  # time follows the entries, not the vocabulary
        present, columns = np.unique(columns, return_inverse=True)
        names = [names[column] for column in present.tolist()]
    table = _interned(names, [])
    return table._replace(
        rows=_rows(matrix.indptr),
        name=table.name[columns],
        content=np.full(len(columns), _TAGS[matrix.dtype.kind], np.int32),
        number=np.require(matrix.data, np.float64, ["C", "W"]),
        position=np.zeros(len(columns), np.int32),
        unseen=np.empty(len(columns), np.bool_),
    )


def _columns_batch(names: Sequence[Hashable], columns: list[Any], n_rows: int) -> Batch | None:
    """A batch from columns of numbers or of strings, or None if a column is neither."""
    contents = np.empty((len(columns), n_rows), np.int32)
    numbers = np.full((len(columns), n_rows), np.nan)
    distinct: list[object] = []
    coded = []
    for index, column in enumerate(columns):
        array = column if isinstance(column, np.ndarray) else _numbers_of(column)
        if array is not None and (tag := _number_tag(array)) is not None:
            contents[index], numbers[index] = tag, array
        elif encoded := _dictionary_encoded(column):
            coded.append((index, len(names) + len(distinct), *encoded))
            distinct += encoded[1]
        else:
            return None
    table = _interned(names, distinct)
    for index, first, codes, strings in coded:
        contents[index] = np.append(table.content[first : first + len(strings)], FLOAT)[codes]
    return _dense_batch(table, contents.T, numbers.T)


def _numbers_of(column: nw.Series[Any]) -> Array | None:
    kind = column.dtype
    usable = kind.is_float() or (
        (kind.is_integer() or kind.is_boolean()) and not column.null_count()
    )
    return column.to_numpy() if usable else None


def _dictionary_encoded(column: Any) -> tuple[Array, list[object]] | None:
    """Each cell's index among a column's distinct strings, or -1 if it is missing."""
    import pyarrow as pa

    try:
        array = pa.array(column) if isinstance(column, np.ndarray) else column.to_arrow()
        array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    except (pa.ArrowException, OverflowError, UnicodeError):
        return None
    if array.type == pa.string_view():
        array = array.cast(pa.large_string())
    encoded = array if pa.types.is_dictionary(array.type) else None
    if array.type in (pa.string(), pa.large_string()):
        encoded = array.dictionary_encode()
    strings = [] if encoded is None else encoded.dictionary.to_pylist()
    if encoded is None or not all(type(string) is str for string in strings):
        return None
    codes = encoded.indices
    return (codes.cast(pa.int32()).fill_null(-1) if codes.null_count else codes).to_numpy(), strings
