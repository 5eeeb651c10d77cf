"""Tells a log's format from its content, and reads it as records."""

import codecs
import logging
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

from ..errors import StreamError
from ..files import Path, files_in
from ..records import Records
from . import recordings
from .json_logs import array_field, is_json_stream, json_lines, json_stream
from .partitions import with_partition_columns
from .settings import Reading
from .source import Numbered, read_files, split_lines, utf8_blocks
from .tables import table

log = logging.getLogger("streamnb")
_MOST_RECORDS = 4096
# JSON may spell each byte of a recorded payload as six.
_RECORDING_OVERHEAD = 7
_ARFF = re.compile(rb"(?:\s*%.*)*+\s*@relation\s", re.IGNORECASE)
_WHOLE_FRAME = (  # by its columns, by its index, or split
    rb'(?![^\n]*\n)\{("[^"]*":\{"0":[^{}]*,"1":[^{}]*(\Z|\},"[^"]*":\{"0":)'
    rb'|"0":\{[^{}]*\},"1":\{|"columns":\[[^\]]*\],"index":\[)'
)
# These would otherwise be misread as tables.
_UNSUPPORTED = {
    rb"#separator ": "a Zeek log: have Zeek write JSON, or convert it with zeek-cut -m",
    rb"(#.*\n)*[-+\d.,]+( qid:\d+)?( \d+:[-+\d.eE]+)+ *(#.*)?\r?\n": "LIBSVM: convert it to CSV",
    rb"\xd0\xcf\x11\xe0": "a workbook: save the table as CSV",
    rb"(?s:.{257}ustar[ \0]|PK\x03\x04)": "an archive: unpack it, and name the folder",
    rb"ARROW1\0|ORC[\0-\x1f]|SQLite format": "Arrow, ORC or SQLite: save the table as Parquet",
    rb"\x80[\2-\5][\x95c}\]]|<stata_dta>": "a pickle or Stata file: save the table as Parquet",
    _WHOLE_FRAME: 'a whole table in one JSON object: have pandas write it with orient="records"',
    rb"(?s:.{,3}(\0.){8})": "not UTF-8 text: name its --encoding, such as utf-16",
}


def read_logs(
    paths: Iterable[Path], reading: Reading, advance: Callable[[int], object] = lambda _size: None
) -> Iterator[Records]:
    """The records of each log in turn, a few thousand at a time."""
    offset = 0

    def read(file: Any, name: str) -> Iterator[Records]:
        nonlocal offset
        for part in _read(file, name, reading):
            if not isinstance(part, Records):
                values = with_partition_columns(part[1], name, reading)
                part = Records.from_file(name, part[0], values, offset)
            offset += part.size
            for start in range(0, part.size, _MOST_RECORDS):
                yield part.between(start, start + _MOST_RECORDS)

    return chain.from_iterable(read_files(path, advance, read) for path in files_in(paths))


def _read(file: Any, name: str, reading: Reading) -> Iterator[Records | Numbered]:
    magic, limits = file.peek(4)[:4], reading.limits
    if magic == b"PAR1":
        from .parquet import parquet

        return parquet(file, name, reading)
    if magic == b"Obj\x01":
        from .avro import avro

        return avro(file, name)
    blocks = utf8_blocks(file, name, reading.form.encoding)
    head = recordings.without_notices(next(blocks, b"").removeprefix(codecs.BOM_UTF8))
    if not head.strip():
        return iter(())
    for pattern, cause in _UNSUPPORTED.items():
        if re.match(pattern, head) and not reading.options.decoder:
            raise StreamError(f"{name}: {cause}")
    blocks, sample = chain([head], blocks), list(filter(bytes.strip, head.splitlines()[:50]))
    if parse := recordings.parser_for(sample):
        lines = split_lines(blocks, limits, _RECORDING_OVERHEAD * limits.event_bytes)
        return recordings.recorded(json_lines(lines), name, parse)
    text, event = head.decode(errors="replace"), reading.options.event
    if event is None and len(head) >= limits.event_bytes and (field := array_field(text)):
        log.warning("%s: if the events are the items of %r, give --event %s", name, field, field)
    if is_json_stream(text, sample, event):
        return json_stream(blocks, name, reading)
    lines = split_lines(blocks, limits, limits.event_bytes)
    if _ARFF.match(head):
        from .arff import arff

        return arff(json_lines(lines), name, reading)
    return table(lines, name, reading) if _is_table(name, sample, reading) else json_lines(lines)


def _is_table(name: str, sample: list[bytes], reading: Reading) -> bool:
    suffix = re.sub(r"\.(gz|zst|bz2|xz)$", "", name.lower()).rpartition(".")[2]
    objects = sum(line.lstrip().startswith(b"{") for line in sample)
    if suffix in ("csv", "tsv") or reading.form.columns:
        return 2 * objects <= len(sample)
    return not (objects or suffix in ("jsonl", "ndjson", "json") or reading.options.decoder)
