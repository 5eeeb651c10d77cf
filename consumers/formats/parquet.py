"""Events in a Parquet file. A row's number stands for its line."""

import tempfile
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ..errors import StreamError
from ..records import Columns
from .arrow_columns import distinct_and_codes, spread
from .json_logs import Numbered
from .settings import Reading

_ROWS = 4096


def parquet(blocks: Iterator[bytes], name: str, reading: Reading) -> Iterator[Numbered]:
    # Parquet is read from its end, which a pipe or a gzip stream can't do.
    with tempfile.TemporaryFile() as copy:
        copy.writelines(blocks)
        try:
            file, first = pq.ParquetFile(copy, buffer_size=1 << 20, pre_buffer=False), 1
            names = [
                column
                for column in file.schema_arrow.names
                if not column.startswith("__index_level_")
            ]
            for batch in file.iter_batches(_ROWS, columns=names):
                cells = zip(reading.respelled(names), map(_values, batch.columns), strict=True)
                is_flat = not any(map(pa.types.is_nested, batch.schema.types))
                yield range(first, first + len(batch)), Columns(dict(cells), len(batch), is_flat)
                first += len(batch)
        except (pa.ArrowException, OSError) as error:
            raise StreamError(
                f"{name}: damaged Parquet file: {str(error).splitlines()[0]}"
            ) from None


def _values(column: Any) -> list[Any]:
    """A column as JSON would give it. Going by way of NumPy is ten times as fast as `to_pylist`."""
    if pa.types.is_temporal(column.type):
        column = column.cast(pa.string())
    elif pa.types.is_decimal(column.type) or pa.types.is_float32(column.type):
        column = column.cast(pa.string()).cast(pa.float64())  # 0.1 stays 0.1
    if column.type in (pa.string(), pa.large_string()):
        values = spread(*distinct_and_codes(column))
    elif pa.types.is_primitive(column.type) and not column.null_count:
        values = column.to_numpy(zero_copy_only=False).tolist()
    else:
        values = column.to_pylist(maps_as_pydicts="lossy")
    return values
