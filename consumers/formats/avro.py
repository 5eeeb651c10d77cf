"""Events in an Avro container file. A record's number stands for its line."""

from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

import fastavro
import msgspec

from ..errors import StreamError
from .source import Numbered, decoded

_encode = msgspec.json.Encoder(decimal_format="number").encode


def avro(file: IO[bytes], name: str) -> Iterator[Numbered]:
    try:
        records, first = fastavro.reader(file), 1
        while values := [_encode(_with_text(record)) for record in islice(records, 1024)]:
            yield range(first, first := first + len(values)), values
    except Exception as error:  # noqa: BLE001 (each codec has errors of its own)
        raise StreamError(f"{name}: damaged Avro file: {error}") from None


def _with_text(record: Any) -> Any:
    return (
        {k: _with_text(v) for k, v in record.items()} if type(record) is dict else decoded(record)
    )
