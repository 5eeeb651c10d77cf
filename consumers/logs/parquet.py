"""Events in a Parquet file. A row's number stands for its line."""

import tempfile
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ..errors import StreamError
from .json_logs import Numbered

_ROWS = 4096


def parquet(blocks: Iterator[bytes], name: str) -> Iterator[Numbered]:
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
                plain = pa.record_batch(list(map(_as_in_json, batch.columns)), names=names)
                yield range(first, first + len(batch)), plain.to_pylist(maps_as_pydicts="lossy")
                first += len(batch)
        except (pa.ArrowException, OSError) as error:
            raise StreamError(
                f"{name}: damaged Parquet file: {str(error).splitlines()[0]}"
            ) from None


def _as_in_json(column: Any) -> Any:
    if pa.types.is_temporal(column.type):
        return column.cast(pa.string())
    if pa.types.is_decimal(column.type) or pa.types.is_float32(column.type):
        return column.cast(pa.string()).cast(pa.float64())  # 0.1 stays 0.1
    return column
