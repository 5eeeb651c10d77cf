import ast
import io
import subprocess
import sys
from pathlib import Path

import fastavro
import pytest

from streamnb_consumers.formats.recordings import to_line
from streamnb_consumers.records import Record
from tests.support.commands import streamnb

EXAMPLES = Path(__file__).parents[2] / "examples"


def output_of(name, *arguments):
    command = [sys.executable, EXAMPLES / name, *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("textbook.py", ["product 0.021524; the model's 0.021524", "P(no | customer) = 0.5883"]),
        ("river_pipeline.py", ["Accuracy: 9"]),
        ("spam_filter.py", ["prize: spam", "奖品: spam", "today?: ham, because of body:"]),
    ],
)
def test_prints_its_result(name, expected):
    output = output_of(name)
    assert all(part in output for part in expected), output


def test_fraud_is_learnt_from_late_reports(broker):
    learnt, fraud = (
        ast.literal_eval(line.partition(": ")[2])
        for line in output_of("fraud_late_labels.py", broker.address).splitlines()
    )
    assert 5500 < learnt["ok"] + learnt["fraud"] < 5760
    assert min(fraud["precision"], fraud["recall"]) > 0.25


def test_avro_is_decoded(here, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    body = io.BytesIO()
    fastavro.schemaless_writer(
        body,
        __import__("avro_decoder").SCHEMAS[1],
        {"id": "a", "amount": 1.5, "country": "DE", "label": "ok"},
    )
    values = [b"\0\0\0\0" + bytes([schema]) + body.getvalue() for schema in (1, 2)]
    Path("log.jsonl").write_bytes(
        b"".join(to_line(Record("t", 0, 0, 0, None, value)) for value in values)
    )
    summary = streamnb("replay", "log.jsonl", "--decoder", "avro_decoder:decode", "--json").json()
    assert (summary["labelled"], summary["rejected"], summary["features"]) == (
        1,
        1,
        {"amount": "numeric", "country": "categorical"},
    )
