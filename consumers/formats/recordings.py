"""Logs of Kafka records: streamnb's own, `kcat -J`'s and the console consumer's.

streamnb writes kcat's format with a version. A record that holds bytes that aren't UTF-8 has its
key, payload and header values in base64.
"""

import base64
import json
import re
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any, Literal

import msgspec

from streamnb.records import Fault

from ..errors import StreamError
from ..records import Malformed, Record, Records
from .source import Numbered

VERSION = 1


class _Line(msgspec.Struct, gc=False):
    topic: str | None
    partition: int | None
    offset: int
    payload: str | dict[str, Any] | None
    ts: int | None = None
    key: Any = None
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
# A time or place, or else headers or a key, printed before the value.
_CONSOLE_PREFIX = re.compile(
    rb'(CreateTime|LogAppendTime|Partition|Offset):-?\d+\t|(?:[^\t]*\t){1,2}\{\s*".*\}\s*$'
)
_NOTICES = re.compile(rb"(?i)((option|warning|using|the consumer)\b.*(is deprecated|KIP-).*\n)*")


def without_notices(head: bytes) -> bytes:
    """Blanks the lines that the console consumer prints before its first record."""
    end = next(_NOTICES.finditer(head)).end()
    return b"\n" * head.count(b"\n", 0, end) + head[end:]


def parser_for(sample: list[bytes]) -> Callable[[bytes], Record] | None:
    """How to read a log that starts with these lines, if it is a recording."""
    if 2 * sum(map(_is_kcat, sample)) >= len(sample):
        return from_kcat
    is_console = [bool(_CONSOLE_PREFIX.match(line)) for line in sample]
    return from_console if is_console[0] and 2 * sum(is_console) >= len(sample) else None


def _is_kcat(line: bytes) -> bool:
    try:
        return bool(_kcat_line(line))
    except (ValueError, RecursionError):
        return False


def _kcat_line(text: bytes) -> _Line:
    try:
        return _decode_line(text)
    except ValueError:  # kcat copies binary keys and headers into its JSON as they are
        return msgspec.convert(json.loads(text.decode(errors="surrogateescape")), _Line)


def recorded(
    blocks: Iterator[Numbered], name: str, parse: Callable[[bytes], Record]
) -> Iterator[Records]:
    indices = count()
    for numbers, lines in blocks:
        records = []
        for number, line, index in zip(numbers, lines, indices, strict=False):
            try:
                record = _unplaced(line) if type(line) is Malformed else parse(line)
            except (ValueError, RecursionError) as error:
                fault = Fault("bad_recording", f"not a recorded record: {error}")
                record = _unplaced(Malformed(line, fault))
            except StreamError as error:
                raise StreamError(f"{name}, line {number}: {error}") from None
            offset = index if record.offset < 0 else record.offset
            records.append((*record[:2], offset, *record[3:7], name, number))
        yield Records.of(records)  # type: ignore[arg-type]


def _unplaced(value: Malformed) -> Record:
    return Record(None, None, -1, None, None, value)


def from_kcat(text: bytes) -> Record:
    line = _kcat_line(text)
    if line.version > VERSION:
        raise StreamError(f"recorded in format {line.version}, which is newer than this streamnb")

    def raw(value: Any) -> bytes | None:
        if not isinstance(value, str):  # kcat decoded it from Avro
            return None if value is None else msgspec.json.encode(value)
        is_base64 = line.encoding == "base64"
        return base64.b64decode(value) if is_base64 else value.encode(errors="surrogateescape")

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
    headers = [(header.decode(errors="replace"), content) for header, _, content in pairs]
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
        content = _spelled(record, lambda raw: base64.b64encode(raw).decode())
        content["encoding"] = "base64"
    place = {"topic": record.topic, "partition": record.partition, "offset": record.offset}
    line = {**more, **place, "ts": record.timestamp, **content, "version": VERSION}
    return msgspec.json.encode(line) + b"\n"


def _spelled(record: Record, spell: Callable[[bytes], str]) -> dict[str, object]:
    def text(raw: bytes | None) -> str | None:
        return None if raw is None else spell(raw)

    flat = [part for header, value in record.headers for part in (header, text(value))]
    return {"key": text(record.key), "payload": text(payload_of(record)), "headers": flat}
