"""Compressed files, folders, and the formats that have types of their own."""

import bz2
import gzip
import io
import json
import lzma
import subprocess
import uuid
import zipfile
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import fastavro
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard

from streamnb_consumers.formats.recordings import payload_of
from tests.support.commands import STREAMNB, streamnb, write_lines
from tests.support.logs import blocks_in, categorical_in, events_in, events_of

pytestmark = pytest.mark.usefixtures("here")
EVENTS = [{"n": n, "plan": f"p{n % 3}", "label": "ab"[n % 2]} for n in range(500)]
FRAME = pd.DataFrame(EVENTS)


def zipped(content=None, **members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in (members or {"log": content}).items():
            archive.writestr(name, member)
    return file.getvalue()


def avro(events, codec="null", **types):
    fields = [{"name": name, "type": kind} for name, kind in types.items()]
    schema = {"type": "record", "name": "event", "fields": fields}
    fastavro.writer(file := io.BytesIO(), schema, events, codec)
    return file.getvalue()


COMPRESSORS = [gzip.compress, bz2.compress, lzma.compress, zstandard.compress]
CONTENTS = {
    "csv": FRAME.to_csv().encode(),
    "json": FRAME.to_json(orient="records", lines=True).encode(),
    "parquet": FRAME.to_parquet(),
    "avro": avro(EVENTS, n="long", plan="string", label="string"),
}


@pytest.mark.parametrize("compress", [*COMPRESSORS, zipped])
@pytest.mark.parametrize("form", CONTENTS)
def test_any_log_may_be_compressed(form, compress):
    assert events_of(compress(CONTENTS[form])) == EVENTS


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_compressed_files_may_be_joined(compress):
    assert events_of(2 * compress(CONTENTS["json"])) == 2 * EVENTS


@pytest.mark.parametrize("compress", [*COMPRESSORS, zipped])
@pytest.mark.parametrize("form", CONTENTS)
def test_a_file_that_is_cut_short_ends_the_run(form, compress):
    Path("log").write_bytes(compress(CONTENTS[form])[:-30])
    result = streamnb("replay", "log")
    assert (result.code, "damaged" in result.err) == (1, True)


def test_stdin_may_be_an_archive():
    content = zipped(CONTENTS["parquet"])
    done = subprocess.run([*STREAMNB, "replay", "-", "--json"], input=content, capture_output=True)
    assert json.loads(done.stdout)["labelled"] == len(EVENTS)


def test_an_archive_is_read_as_a_folder_is():
    members = {"b.csv": "n,label\n2,x", "a.gz": gzip.compress(b'{"n": 1}'), "__MACOSX/._b": "\0"}
    assert events_of(zipped(**members)) == [{"n": 1}, {"n": 2, "label": "x"}]


def test_a_workbook_is_refused():
    Path("log").write_bytes(zipped(**{"[Content_Types].xml": "<Types/>"}))
    assert "workbook" in streamnb("replay", "log").err


def test_a_folder_is_read_in_name_order_with_its_partition_columns():
    FRAME.to_parquet("logs", partition_cols=["plan"])
    Path("logs/_SUCCESS").write_text("done")
    Path("logs/.part.crc").write_bytes(b"crc\0")
    expected = sorted(EVENTS, key=lambda event: event["plan"])
    assert events_in("logs") == events_in(*sorted(Path().glob("logs/*/*"))) == expected
    assert streamnb("replay", "logs", "--json").json()["labelled"] == len(EVENTS)


def test_partition_columns_reach_any_format_and_yield_to_an_events_own():
    folder = Path("logs/day=7/city=New%20York/shop=__HIVE_DEFAULT_PARTITION__")
    folder.mkdir(parents=True)
    write_lines(folder / "a.jsonl", [{"n": 1}, {"day": 8}])
    (folder / "b.csv").write_text("n,label\n2,x\nshort\n")
    fields = {"day": 7, "city": "New York", "shop": None}
    expected = [fields | own for own in ({"n": 1}, {"day": 8}, {"n": 2, "label": "x"})]
    assert events_in("logs") == [*expected, "bad_row"]


def test_an_output_does_not_replace_a_file_in_a_folder():
    Path("logs").mkdir()
    log = write_lines("logs/a.jsonl", EVENTS)
    assert streamnb("replay", "logs", "--out", log).code == 2


def test_parquet_gives_replay_the_events_that_produce_sends():
    noon, price = datetime(2026, 5, 1, 12, tzinfo=UTC), pa.decimal128(5, 2)
    paid = pa.struct([("price", price), ("at", pa.timestamp("ms", "Europe/Berlin"))])
    columns = {
        "id": (Decimal(10**20 + 1), pa.decimal128(38), 10**20 + 1),
        "label": (b"late", pa.binary(), "late"),
        "hash": (b"\xffa", pa.binary(2), "\\xffa"),
        "ratio": (0.1, pa.float32(), 0.1),
        "rate": (float("inf"), pa.float64(), "inf"),
        "gap": (float("nan"), pa.float64(), None),
        "nothing": (None, pa.null(), None),
        "day": (noon.date(), pa.date32(), "2026-05-01"),
        "paid": (
            {"price": Decimal("1.50"), "at": noon},
            paid,
            {"price": 1.5, "at": "2026-05-01 14:00:00.000+0200"},
        ),
        "prices": ([Decimal("2.25"), None], pa.list_(price), [2.25, None]),
        "pair": ([1, 2], pa.large_list(pa.int8()), [1, 2]),
        "stock": ([(7, b"tea")], pa.map_(pa.int32(), pa.binary()), {"7": "tea"}),
        "token": (uuid.UUID(int=1).bytes, pa.uuid(), "\0" * 15 + "\1"),
    }
    arrays = {name: pa.array([v, None, v], kind) for name, (v, kind, _) in columns.items()}
    pq.write_table(pa.table(arrays), "log")
    event = {name: expected for name, (_, _, expected) in columns.items()}
    [records] = blocks_in("log")
    sent = [json.loads(payload_of(record)) for record in records.each()]
    assert list(records.values) == sent == [event, dict.fromkeys(event), event]


def test_a_parquet_column_keeps_its_categorical_type():
    FRAME.astype({"n": "category"}).to_parquet("log")
    [records] = blocks_in("log")
    assert (categorical_in("log"), list(records.values)) == ({"n"}, EVENTS)


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard"])
def test_avro_gives_what_json_would(codec):
    price = {"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 2}
    time = {"type": "long", "logicalType": "timestamp-millis"}
    event = {"price": Decimal("1.50"), "at": 0, "note": None, "label": b"late"}
    content = avro([event], codec, price=price, at=time, note=["null", "string"], label="bytes")
    expected = {"price": 1.5, "at": "1970-01-01T00:00:00Z", "note": None, "label": "late"}
    assert events_of(content) == [expected]


def test_arff_rows_may_be_dense_sparse_or_broken():
    header = """% parcels
        @RELATION parcels
        @attribute "net weight" numeric
        @attribute route{1, 2}
        @attribute note string
        @ATTRIBUTE label {late,'on time'}
        @data
    """
    rows = ["1.5,2,'it\\'s, so','on time',", "% a comment", "x,1,a,late", "?,1,b,?", "{2 c}"]
    names = ["net weight", "route", "note", "label"]
    first, *rest = (
        dict(zip(names, row, strict=True))
        for row in (
            [1.5, "2", "it's, so", "on time"],
            [None, "1", "b", None],
            [0, "1", "c", "late"],
        )
    )
    assert events_of(header + "\n".join(rows)) == [first, "bad_row", *rest]
    blocks = blocks_in("log")
    assert [line for records in blocks for line in records.lines] == [8, 10, 11, 12]
    assert categorical_in("log") == {"route", "label"}
