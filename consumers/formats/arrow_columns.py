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
    values: list[Any] = np.fromiter(distinct, object, len(distinct))[codes].tolist()
    return values


def split_columns(
    lines: list[bytes], separator: str, width: int
) -> list[tuple[list[Any], Array]] | None:
    """The cells of lines that have no quotes, or None unless each line has `width` of them."""
    names, data = list(map(str, range(width))), b"".join(lines)
    try:
        table = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
            csv.ParseOptions(delimiter=separator, quote_char=False),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except ValueError:
        return None
    if len(table) != len(lines):
        return None
    return [distinct_and_codes(column.combine_chunks()) for column in table.columns]
