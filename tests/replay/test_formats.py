"""The same data gives the same predictions, however it was saved."""

import csv
import gzip
import io
import json
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamnb import Limits, load
from streamnb_consumers.formats import source
from streamnb_consumers.records import Malformed
from tests.support.commands import predictions_of, read_lines, streamnb, succeed, write_lines
from tests.support.streams import events

pytestmark = pytest.mark.usefixtures("here")
EVENTS = [
    event
    | {
        "id": index,
        "amount": None if index % 9 == 4 else event["amount"] * 32,
        "city": ["Zürich", 'a "b", c;d', None][index % 3],
        "new": index % 2 == 0,
    }
    for index, event in enumerate(events(120))
]
FIELDS = list(EVENTS[0])


def table(delimiter=",", number=str, missing="", header=FIELDS, pad="", **dialect):
    def cell(field, value):
        if value is None:
            return missing if field == "amount" else ""
        return f"{pad}{number(value) if field == 'amount' else value}{pad}"

    text = io.StringIO()
    writer = csv.writer(text, **{"delimiter": delimiter, "lineterminator": "\n"} | dialect)
    writer.writerows(
        [*filter(None, [header]), *([cell(*item) for item in event.items()] for event in EVENTS)]
    )
    return text.getvalue()


def kcat(index, event):
    return json.dumps(
        {
            "topic": "t",
            "partition": 0,
            "offset": index,
            "tstype": "create",
            "ts": 5,
            "broker": 1,
            "key": None,
            "headers": {"a": "b"},
            "payload": json.dumps(event),
        }
    )


def lines(form):
    return "".join(f"{form(index, event)}\n" for index, event in enumerate(EVENTS))


def swap_marks(value):
    return f"{value:,}".translate(str.maketrans(",.", ".,"))


FORMS = {
    "csv": table(),
    "tsv": table("\t"),
    "pipes": table("|"),
    "all quoted": table(quoting=csv.QUOTE_ALL),
    "decimal commas": table(";", lambda value: str(value).replace(".", ",")),
    "decimal commas, quoted": table(",", swap_marks),
    "grouped thousands": table(",", "{:,}".format),
    "bom and crlf": "\ufeff" + table(lineterminator="\r\n"),
    "cr": table(lineterminator="\r"),
    "title rows": "Payments, May,,,,,,\n,,,,,,,\n\n" + table() + ",,,,,,,\n\n",
    "titles with commas": "ACME GmbH, Berlin\nMontag, 4. Mai\n\n"
    + table(";", lambda value: str(value).replace(".", ",")),
    "spaces round quotes": table(quoting=csv.QUOTE_ALL).replace('","', '" , "'),
    "sep line": "sep=;\n" + table(";"),
    "spaces": table(pad=" ", header=[f" {field} " for field in FIELDS]),
    "header case": table(
        header=[field.upper() if field in ("id", "label") else field for field in FIELDS]
    ),
    "question marks": table(missing="?"),
    "n/a": table(missing="N/A"),
    "trailing separators": table().replace("\n", ",\n"),
    "pandas index": pd.DataFrame(EVENTS).to_csv(),
    "json array": json.dumps(EVENTS),
    "indented json array": json.dumps(EVENTS, indent=2),
    "indented objects": lines(lambda _, event: json.dumps(event, indent=2)),
    "json lines, bom and crlf": "\ufeff" + lines(lambda _, event: f"{json.dumps(event)}\r\n"),
    "objects with nothing between": "".join(map(json.dumps, EVENTS)),
    "objects with commas between": lines(lambda _, event: f"{json.dumps(event)},"),
    "kcat": lines(kcat),
    "kcat with binary keys and headers": lines(kcat)
    .replace('"key": null', '"key": "\\u0000\udcff"')
    .replace('"a": "b"', '"a": "\udc80"'),
    "console with notices": "Option --property is deprecated and will be removed.\n"
    + lines(lambda index, event: f"k{index}\t{json.dumps(event)}"),
    "console": lines(lambda _, event: json.dumps(event)) + "Processed a total of 120 messages\n",
    "console with keys": lines(lambda index, event: f"k{index}\t{json.dumps(event)}"),
    "console with all": lines(
        lambda index, event: (
            f"CreateTime:5\tPartition:0\tOffset:{index}\ta:b\tnull\t{json.dumps(event)}"
        )
    ),
}


def answers(*arguments):
    return [
        (p["id"], p["prediction"], p["proba"], p["unseen"], p["offset"])
        for p in predictions_of(*arguments)
    ]


@pytest.fixture
def expected():
    return answers(write_lines("clean.jsonl", EVENTS))


@pytest.mark.parametrize("block", [source.BLOCK, 2000])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_predictions(expected, form, block, monkeypatch):
    monkeypatch.setattr(source, "BLOCK", block)
    Path("log").write_bytes(FORMS[form].encode(errors="surrogateescape"))
    assert answers("log") == expected


def test_parquet_and_gzip_give_the_same_predictions(expected):
    pd.DataFrame(EVENTS, index=range(500, 740, 2)).sample(frac=1).sort_index().to_parquet(
        "log.parquet"
    )
    Path("log.csv.gz").write_bytes(gzip.compress(table().encode()))
    assert answers("log.parquet") == answers("log.csv.gz") == expected


@pytest.mark.parametrize(
    ("content", "option"),
    [
        (table().encode("cp1252"), ["--encoding", "cp1252"]),
        (table("\t").encode("utf-16"), ["--encoding", "utf-16"]),
        (table(header=None).encode(), ["--columns", ",".join(FIELDS)]),
    ],
)
def test_a_message_names_the_option_that_settles_a_form(expected, content, option):
    Path("log.csv").write_bytes(content)
    assert option[0] in streamnb("replay", "log.csv").err
    assert answers("log.csv", *option) == expected


@pytest.mark.parametrize("text", ["v;label\n1.234;a\n2.500;b\n", 'v,label\n"1,234",a\n"2,500",b\n'])
def test_a_mark_that_could_be_either_is_not_guessed(text):
    Path("log.csv").write_text(text)
    result = streamnb("replay", "log.csv")
    assert (result.code, "line 2" in result.err, "--decimal" in result.err) == (1, True, True)
    means = set()
    for mark in ".,":
        succeed("replay", "log.csv", "--decimal", mark, "--save", "model.snb")
        means.add(load("model.snb").feature_moments["v"]["a"].mean)
    assert means == {1.234, 1234}


@pytest.mark.parametrize(
    "odd", ["", ",,,", "id,v,c,label", "7,word,x,a", "7,1", "7, ?, ,1.0", "7,1,\xe9,a"]
)
def test_unquoted_blocks_are_read_as_quoted_ones_are(odd, monkeypatch):
    rows = [f"{index},{index % 7 / 2},c{index % 3},{index % 2}" for index in range(300)]
    Path("log.csv").write_bytes(
        "\n".join(["id,v,c,label", *rows[:200], odd, *rows[200:]]).encode("cp1252")
    )
    expected = answers("log.csv", "--rejects", "whole.jsonl")
    monkeypatch.setattr(source, "BLOCK", 500)
    assert answers("log.csv", "--rejects", "blocks.jsonl") == expected
    assert read_lines("blocks.jsonl") == read_lines("whole.jsonl")


def test_a_table_is_typed_alike_whichever_model_is_named_first():
    Path("log.csv").write_text(table())
    alone = streamnb("replay", "log.csv", "--model", "naive", "--json").json()
    for first in ("categorical", "gaussian"):
        together = streamnb(
            "replay", "log.csv", "--model", first, "--model", "naive", "--json"
        ).json()
        assert together["models"]["naive"]["log_loss"] == alone["log_loss"]


def test_numbers_after_a_word_are_numbers():
    write_lines("log.jsonl", [{"v": v, "label": "y"} for v in ["unknown", *range(50)]])
    succeed("replay", "log.jsonl", "--save", "model.snb")
    assert load("model.snb").feature_moments["v"]["y"].mean == pytest.approx(24.5)


def test_infinity_as_python_writes_it_costs_no_event():
    write_lines("log.jsonl", [{"v": v, "label": "y"} for v in (float("inf"), -float("inf"))])
    assert streamnb("replay", "log.jsonl", "--json").json()["events"] == 2


def test_quotes_in_an_unquoted_tsv_are_text():
    Path("log.tsv").write_text('a\t"so" she said\nb\t"open\na\tclosed\n')
    succeed(
        "replay",
        "log.tsv",
        "--columns",
        "label,note",
        "--categorical",
        "note",
        "--save",
        "model.snb",
    )
    assert list(load("model.snb").feature_counts["note"]) == ['"so" she said', '"open', "closed"]


@pytest.mark.parametrize("bad_row", ["", "1,2\n"])
def test_codes_and_labels_keep_their_text(bad_row):
    rows = "10115,1.10,NA,1.0\n01067,1.1,DE,1\n"
    Path("log.csv").write_text("zip,version,country,label\n" + rows + bad_row)
    succeed("replay", "log.csv", "--categorical", "version", "--save", "model.snb")
    values = {name: list(counts) for name, counts in load("model.snb").feature_counts.items()}
    assert values == {
        "zip": ["10115", "01067"],
        "version": ["1.10", "1.1"],
        "country": ["NA", "DE"],
    }
    assert load("model.snb").class_counts == {"1": 2}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"#separator \\x09\n#fields\tv\tlabel\n1\ta\n", "Zeek"),
        (b"+1 1:0.5 7:1\n-1 2:3e-2\n", "LIBSVM"),
        (b"\xd0\xcf\x11\xe0....", "workbook"),
        (b"log.csv".ljust(257, b"\0") + b"ustar\0", "archive"),
        (b"@relation r\n@attribute v unheard-of\n@data\n1\n", "ARFF"),
        (b"Obj\x01....", "Avro"),
        (b"\x80\x04\x95....", "pickle"),
        (b'{"v":{"0":1,"1":2},"label":{"0":"a","1":"b"}}', "records"),
        (b'{"0":{"v":1,"label":"a"},"1":{"v":2,"label":"b"}}', "records"),
        (b'{"columns":["v","label"],"index":[0],"data":[[1,"a"]]}', "records"),
        (b"PAR1....", "Parquet"),
        (b'[\n{"a": 1},\n{"a": 2},\n{"a"', "line 4"),
        (b'[\n{"a": 1},\n{"a": 2}\n', "cut short"),
        (b'{"topic": "t", "partition": 0, "offset": 0, "payload": "{}", "version": 9}', "newer"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(content, message):
    Path("log").write_bytes(content)
    result = streamnb("replay", "log")
    assert result.code == 1
    assert message in result.err


@given(
    st.lists(st.sampled_from([b"a", b"bbbbbb", b"\n", b"\r", b"\r\n"]), min_size=1).map(b"".join),
    st.integers(1, 9),
)
def test_lines_do_not_depend_on_where_blocks_end(data, size):
    blocks = [data[at : at + size] for at in range(0, len(data), size)]
    found = [line for _, some in source.split_lines(blocks, Limits(), 8) for line in some]
    expected = [line if len(line) <= 10 else None for line in data.splitlines(keepends=True)]
    assert [None if isinstance(line, Malformed) else line for line in found] == expected
