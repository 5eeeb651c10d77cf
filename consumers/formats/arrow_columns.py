"""Columns read by Arrow, in which each distinct string becomes a Python object only once."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from streamnb.records import Array


def distinct_and_codes(strings: Any) -> tuple[list[Any], Array]:
    encoded = strings.dictionary_encode(null_encoding="encode")
    return encoded.dictionary.to_numpy(zero_copy_only=False).tolist(), encoded.indices.to_numpy()


def spread(distinct: Sequence[Any], codes: Array) -> list[Any]:
    return np.fromiter(distinct, object, len(distinct))[codes].tolist()  # type: ignore[no-any-return]


def split_columns(data: bytes, separator: str, width: int) -> list[tuple[list[Any], Array]]:
    """The cells of each column. Raises ValueError unless each line has `width` of them."""
    names = list(map(str, range(width)))
    table = csv.read_csv(
        pa.BufferReader(data),
        csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
        csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
        csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    return [distinct_and_codes(column.combine_chunks()) for column in table.columns]
