"""Tells a log's format from its content, and reads it as records."""

import codecs
import json
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from ..errors import StreamError
from ..files import Path
from ..records import Records
from . import recordings
from .json_logs import Numbered, json_array, json_lines
from .settings import Reading
from .source import as_utf8, name_of, read_blocks, split_lines
from .tables import table

_MOST_RECORDS = 4096
# A recorded record may spell each byte of its payload as six.
_RECORDING_OVERHEAD = 7


def read_logs(
    paths: Iterable[Path], reading: Reading, advance: Callable[[int], object] = lambda _size: None
) -> Iterator[Records]:
    """The records of each log in turn, a few thousand at a time."""
    offset = 0
    for path in paths:
        for part in _read(path, reading, advance):
            records = (
                part
                if isinstance(part, Records)
                else Records.from_file(name_of(path), *part, offset)
            )
            offset += records.size
            if 0 < records.size <= _MOST_RECORDS:
                yield records
                continue
            for start in range(0, records.size, _MOST_RECORDS):
                yield records.between(start, start + _MOST_RECORDS)


def _read(
    path: Path, reading: Reading, advance: Callable[[int], object]
) -> Iterator[Records | Numbered]:
    name, limits, raw = name_of(path), reading.limits, read_blocks(path, advance)
    head = next(raw, b"")
    if head.startswith(b"PAR1"):
        from .parquet import parquet

        return parquet(chain([head], raw), name, reading)
    blocks = as_utf8(chain([head], raw), reading.form.encoding, name)
    head = next(blocks, b"").removeprefix(codecs.BOM_UTF8)
    if not head.strip():
        return iter(())
    if head.startswith(b"PK\x03\x04"):
        raise StreamError(f"{name}: a zip archive or workbook: save the table as CSV")
    if head[:200].count(0) > len(head[:200]) / 4:
        raise StreamError(f"{name}: not UTF-8 text: name its --encoding, such as utf-16")
    blocks = chain([head], blocks)
    sample = [line for line in head.splitlines()[:50] if line.strip()]
    for is_recorded, parse in (
        (recordings.is_kcat, recordings.from_kcat),
        (recordings.is_console, recordings.from_console),
    ):
        if 2 * sum(map(is_recorded, sample)) >= len(sample) and (
            is_recorded(sample[0]) or parse is recordings.from_kcat
        ):
            lines = split_lines(blocks, limits, _RECORDING_OVERHEAD * limits.event_bytes)
            return recordings.recorded(json_lines(lines), name, parse)
    if _spans_lines(head, sample):
        return json_array(blocks, name, limits)
    is_table = _is_table(name, sample, reading)
    lines = split_lines(blocks, limits, limits.event_bytes)
    return table(lines, name, reading) if is_table else json_lines(lines)


def _spans_lines(head: bytes, sample: list[bytes]) -> bool:
    """Whether a log is a JSON array, or objects laid out over lines."""
    if not re.match(rb"\s*(\[\s*[{\]]|\{\s*\n\s*\")", head):
        return False
    try:
        json.loads(sample[0])
    except (ValueError, RecursionError):
        return True
    return len(sample) == 1


def _is_table(name: str, sample: list[bytes], reading: Reading) -> bool:
    suffix = name.lower().removesuffix(".gz").rpartition(".")[2]
    objects = sum(line.lstrip().startswith(b"{") for line in sample)
    if 2 * objects > len(sample):
        return False
    if suffix in ("csv", "tsv") or reading.form.columns:
        return True
    return not (objects or suffix in ("jsonl", "ndjson", "json") or reading.options.decoder)
