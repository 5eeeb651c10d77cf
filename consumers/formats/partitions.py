"""Columns that a file's folders name, as Hive and Spark write them: depot=north/part-0.parquet."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

import msgspec

from ..records import Columns
from .cells import whole_or_text
from .settings import Reading


def with_partition_columns(values: Sequence[Any], path: str, reading: Reading) -> Sequence[Any]:
    """An event's own field wins over a folder's of the same name."""
    fields = {
        unquote(name): None
        if text == "__HIVE_DEFAULT_PARTITION__"
        else whole_or_text(unquote(text))
        for name, text in re.findall(r"([^/=]+)=([^/]*)/", path)
    }
    if not fields or reading.options.decoder:
        return values
    if isinstance(values, Columns):
        columns = {name: [value] * values.size for name, value in fields.items()}
        return replace(values, by_name=columns | values.by_name)
    opening = msgspec.json.encode(fields)[:-1] + b","

    def extended(value: Any) -> Any:
        if type(value) is bytes and re.match(rb'\{\s*"', value):
            return opening + value[1:]  # of a repeated key, the last counts
        return fields | value if type(value) is dict else value

    return list(map(extended, values))
