"""Logs of Kafka records: streamnb's own, `kcat -J`'s and the console consumer's.

streamnb writes kcat's format with a version. A record that holds bytes that aren't UTF-8 has its
key, payload and header values in base64.
"""

import base64
import re
from collections.abc import Callable, Iterator
from typing import Any, Literal

import msgspec

from streamnb.records import Fault

from ..errors import StreamError
from ..records import Headers, Malformed, Record, Records
from .json_logs import Numbered

VERSION = 1


class _Line(msgspec.Struct, gc=False):
    topic: str | None
    partition: int | None
    offset: int
    payload: str | dict[str, Any] | None
    ts: int | None = None
    key: str | dict[str, Any] | None = None
    headers: list[str | None] | dict[str, str | None] = []
    encoding: Literal["utf-8", "base64"] = "utf-8"
    version: int = VERSION


_decode_line = msgspec.json.Decoder(_Line).decode
_CONSOLE = re.compile(
    rb"(?:(?:(?:CreateTime|LogAppendTime):(?P<ts>-?\d+)|NO_TIMESTAMP)\t)?"
    rb"(?:Partition:(?P<partition>\d+)\t)?(?:Offset:(?P<offset>\d+)\t)?"
    rb"(?:(?:Delivery|Epoch):\w+\t)*(?:(?:NO_HEADERS|(?P<headers>[^\t{]*:[^\t]*))\t(?=.*\t)|NO_HEADERS\t)?"
    rb"(?:(?P<key>[^\t]*)\t)?(?P<value>.*)",
    re.DOTALL,
)


def is_kcat(line: bytes) -> bool:
    try:
        _decode_line(line)
    except (ValueError, RecursionError):
        return False
    return True


def is_console(line: bytes) -> bool:
    """Whether the console consumer printed a time, place or key before this value."""
    prefixed = re.match(rb"(CreateTime|LogAppendTime|Partition|Offset):-?\d+\t", line)
    return bool(prefixed or re.fullmatch(rb'(?:[^\t]*\t){1,2}\{\s*".*\}\s*', line))


def recorded(
    blocks: Iterator[Numbered], name: str, parse: Callable[[bytes], Record]
) -> Iterator[Records]:
    index = 0
    for numbers, lines in blocks:
        records = []
        for number, line in zip(numbers, lines, strict=True):
            try:
                record = _unplaced(line) if type(line) is Malformed else parse(line)
            except (ValueError, RecursionError) as error:
                record = _unplaced(
                    Malformed(line, Fault("bad_recording", f"not a recorded record: {error}"))
                )
            except StreamError as error:
                raise StreamError(f"{name}, line {number}: {error}") from None
            topic, partition, offset, timestamp, key, value, headers, _, _ = record
            offset = index if offset < 0 else offset
            records.append(
                Record(topic, partition, offset, timestamp, key, value, headers, name, number)
            )
            index += 1
        yield Records.of(records)


def _unplaced(value: Malformed) -> Record:
    return Record(None, None, -1, None, None, value)


def from_kcat(text: bytes) -> Record:
    line = _decode_line(text)
    if line.version > VERSION:
        raise StreamError(f"recorded in format {line.version}, which is newer than this streamnb")
    convert = base64.b64decode if line.encoding == "base64" else str.encode

    def raw(value: Any) -> bytes | None:
        if isinstance(value, dict):  # kcat decoded it from Avro
            return msgspec.json.encode(value)
        return None if value is None else convert(value)

    flat = line.headers
    pairs = flat.items() if isinstance(flat, dict) else zip(flat[::2], flat[1::2], strict=True)
    headers = [(str(header), raw(value)) for header, value in pairs] if flat else ()
    timestamp = None if line.ts is None or line.ts < 0 else line.ts
    place = (line.topic, line.partition, line.offset)
    return Record(*place, timestamp, raw(line.key), raw(line.payload), headers)


def from_console(text: bytes) -> Record:
    parts = _CONSOLE.fullmatch(text)
    assert parts is not None  # every part is optional
    ts, partition, offset = (
        parts[name] and int(parts[name]) for name in ("ts", "partition", "offset")
    )
    key, value = (None if parts[name] == b"null" else parts[name] for name in ("key", "value"))
    pairs = (pair.partition(b":") for pair in (parts["headers"] or b"").split(b",") if pair)
    headers = [(header.decode(), content) for header, _, content in pairs]
    return Record(None, partition, -1 if offset is None else offset, ts, key, value, headers)  # type: ignore[arg-type]


def payload_of(record: Record) -> bytes | None:
    """The bytes that a record has, or would have in a topic."""
    value = record.value
    if isinstance(value, dict):
        return msgspec.json.encode(value)
    return value.raw if isinstance(value, Malformed) else value


def to_line(record: Record, **more: object) -> bytes:
    try:
        content = _spelled(record, bytes.decode)
    except UnicodeDecodeError:
        content = _spelled(record, lambda raw: base64.b64encode(raw).decode()) | {
            "encoding": "base64"
        }
    place = {"topic": record.topic, "partition": record.partition, "offset": record.offset}
    line = {**more, **place, "ts": record.timestamp, **content, "version": VERSION}
    return msgspec.json.encode(line) + b"\n"


def _spelled(record: Record, spell: Callable[[bytes], str]) -> dict[str, object]:
    def text(raw: bytes | None) -> str | None:
        return None if raw is None else spell(raw)

    headers: Headers = record.headers
    flat = [part for header, value in headers for part in (header, text(value))]
    return {"key": text(record.key), "payload": text(payload_of(record)), "headers": flat}
