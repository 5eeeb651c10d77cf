"""Events in a Parquet file, as JSON would give them. A row's number stands for its line."""

import base64
import math
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import types

from ..errors import StreamError
from ..records import Columns
from .arrow_columns import distinct_and_codes, spread
from .settings import Reading
from .source import Numbered, decoded, seekable

_ROWS = 4096


def parquet(file: IO[bytes], name: str, reading: Reading) -> Iterator[Numbered]:
    try:
        with seekable(file) as copy:
            source, first = pq.ParquetFile(copy, buffer_size=1 << 20, pre_buffer=False), 1
            schema = source.schema_arrow
            # Only the schema that Arrow stored tells a dictionary of numbers from plain numbers.
            if stored := (source.metadata.metadata or {}).get(b"ARROW:schema"):
                schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(stored)))
            names, kinds = reading.field_names(schema.names, name), schema.types
            reading.categorical.update(
                n for n, at in names.items() if types.is_dictionary(kinds[at])
            )
            for batch in source.iter_batches(_ROWS):
                cells = {field: _values(batch.column(at)) for field, at in names.items()}
                is_flat = not any(map(types.is_nested, batch.schema.types))
                events = Columns(dict(cells), len(batch), is_flat)
                yield range(first, first := first + len(batch)), events
    except (pa.ArrowException, OSError) as error:
        raise StreamError(f"{name}: damaged Parquet file: {str(error).splitlines()[0]}") from None


def _values(column: Any) -> list[Any]:
    """Going by way of NumPy is ten times as fast as `to_pylist`."""
    kind = column.type
    if types.is_dictionary(kind) or isinstance(kind, pa.BaseExtensionType):
        return _values(column.dictionary_decode() if types.is_dictionary(kind) else column.storage)
    if types.is_nested(kind):
        return _nested(column)
    if types.is_decimal(kind) and not kind.scale:  # an id may be too long for a float
        return [None if value is None else int(value) for value in column.to_pylist()]
    if types.is_temporal(kind):
        column = column.cast(pa.string())
    elif types.is_decimal(kind) or types.is_float32(kind):
        column = column.cast(pa.string()).cast(pa.float64())  # 0.1 stays 0.1
    if types.is_floating(column.type):
        numbers = column.to_numpy(zero_copy_only=False)
        values: list[Any] = numbers.tolist()
        for at in np.flatnonzero(~np.isfinite(numbers)).tolist():  # JSON has neither NaN nor inf
            values[at] = str(values[at]) if math.isinf(values[at]) else None
        return values
    if types.is_primitive(column.type) or types.is_null(kind):
        return list(column.to_pylist() if column.null_count else column.to_numpy(False).tolist())
    distinct, codes = distinct_and_codes(column)
    return spread(list(map(decoded, distinct)) if "binary" in str(kind) else distinct, codes)


def _nested(column: Any) -> list[Any]:
    kind, values = column.type, list[Any]()
    if types.is_struct(kind):
        fields = dict(zip(kind.names, map(_values, column.flatten()), strict=True))
        values += Columns(dict(fields), len(column))
    elif types.is_map(kind):
        entries = column.cast(pa.list_(pa.struct([kind.key_field, kind.item_field])))
        values += ({str(k): v for k, v in map(dict.values, e or ())} for e in _nested(entries))
    else:
        items = iter(_values(column.flatten()))
        values += (list(islice(items, size or 0)) for size in column.value_lengths().to_pylist())
    for at in np.flatnonzero(column.is_null()).tolist():
        values[at] = None
    return values
