"""Tables are read as their writers meant them."""

import csv
import io
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamnb_consumers.formats import source
from tests.support.commands import read_lines, streamnb, succeed
from tests.support.logs import events_in, events_of

pytestmark = pytest.mark.usefixtures("here")
PIECES = ["a", "é", " ", ",", ";", "\t", "|", '"', '""', "\n", "\r\n", "\\", "NA", '"NA"', "7"]
NOTES = st.lists(st.lists(st.sampled_from(PIECES)).map("".join).map(str.strip), min_size=1)


@settings(max_examples=300)
@given(
    NOTES,
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
    st.sampled_from([40, source.BLOCK]),
)
def test_what_csv_writes_is_read_as_written(notes, separator, quoting, block):
    events = [{"note": note, "n": n, "label": "ab"[n % 2]} for n, note in enumerate(notes)]
    writer = csv.DictWriter(text := io.StringIO(), events[0], delimiter=separator, quoting=quoting)
    writer.writeheader()
    writer.writerows(events)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(source, "BLOCK", block)
        assert events_of(text.getvalue(), note="text") == events


@given(
    st.lists(
        st.fixed_dictionaries(
            {
                "x": st.none() | st.floats(allow_nan=False, allow_infinity=False),
                "n": st.integers(-(2**53), 2**53),
                "flag": st.booleans(),
                "label": st.sampled_from(["a", "b, c", 'd\n"e"']),
            }
        ),
        min_size=1,
    ),
    st.sampled_from([{}, {"sep": "\t"}, {"sep": ";"}, {"index": False}, {"na_rep": "NA"}]),
)
def test_what_pandas_writes_is_read_as_written(events, options):
    events = [{"x": 0.5, "n": 0, "flag": True, "label": "a"}, *events]
    assert events_of(pd.DataFrame(events).to_csv(**options)) == events


@pytest.mark.parametrize(
    "text",
    [
        ",plan,label\n0,pro,a\n1,free,b\n",
        "Unnamed: 0.1,Unnamed: 0,plan,label\n0,5,pro,a\n1,9,free,b\n",
        '"","plan","label"\n"1","pro","a"\n"2","free","b"\n',
        '"plan"\t"label"\n"1"\t"pro"\t"a"\n"2"\t"free"\t"b"\n',
        '"plan" "label"\n"1" "pro" "a"\n"2" "free" "b"\n',
        "...1,plan,label\n1,pro,a\n2,free,b\n",
        "plan,label\npro,a,\nfree,b,\n",
        "plan,label,plan,label\npro,a,pro,a\nfree,b,free,b\n",
        "\ufeffplan,label\r\npro,a\r\n\ufeffplan,label\r\nfree,b\r\n",
        '\ufeff"plan","label"\n"pro","a"\n\ufeff"Plan","Label"\n"free","b"\n',
        '\ufeff{"plan":"pro","label":"a"}\n\ufeff{"plan":"free","label":"b"}\n',
    ],
)
def test_row_names_and_repeated_headers_are_not_data(text):
    assert events_of(text) == [{"plan": "pro", "label": "a"}, {"plan": "free", "label": "b"}]


def test_a_repeated_column_is_named():
    Path("log.csv").write_text("size,size,label\n1,1,a\n")
    assert "column 2 repeats the name 'size'" in succeed("replay", "log.csv").err


def test_a_header_under_given_columns_is_no_event():
    Path("log.csv").write_text(",plan,label\n0,pro,a\n")
    summary = streamnb("replay", "log.csv", "--columns", "id,plan,label", "--json").json()
    assert list(summary["classes"]) == ["a"]


def test_a_later_header_in_another_order_ends_the_run():
    Path("log.csv").write_text("plan,label\npro,a\nlabel,plan\nb,free\n")
    result = streamnb("replay", "log.csv")
    assert (result.code, "line 3" in result.err) == (1, True)


def test_quotes_escaped_as_r_and_spark_do():
    events = events_of('"note"\t"label"\n"say \\"hi\\" now"\t"a"\n"C:\\"\t"b"\n"5\\""\t"a"\n')
    assert [event["note"] for event in events] == ['say "hi" now', "C:\\", '5"']


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["late", "NA", "NULL", "\\N"], ["late", None, None, None]),
        (["YES", "NO", "NA"], ["YES", "NO", None]),
        (['"late"', '"NA"', "NA", '"NULL"'], ["late", "NA", None, "NULL"]),
        (["EU", "NA", "\\N"], ["EU", "NA", None]),
        (['"EU"', "NA"], ["EU", None]),
    ],
)
def test_an_unquoted_null_is_a_missing_label(cells, labels):
    events = events_of("country,label\n" + "".join(f'"NA",{cell}\n' for cell in cells))
    assert events == [{"country": "NA", "label": label} for label in labels]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["12", "KX 4", "NA", "7", "#DIV/0!"], [12, "KX 4", None, 7, None]),
        (["1.5", "Infinity", "1e999", "2.5"], [1.5, "Infinity", "1e999", 2.5]),
        (["10115", "01067"], ["10115", "01067"]),
        (["NA", "DE", "FR", "12"], ["NA", "DE", "FR", "12"]),
        (["1.234,50 €", "3 €", "12,5%"], [1234.5, 3, 12.5]),
        (["$1,234", "$5"], ["$1,234", "$5"]),
    ],
)
def test_each_cell_is_read_for_what_it_is(cells, values):
    events = events_of("v;label\n" + "".join(f"{cell};a\n" for cell in cells))
    assert [event["v"] for event in events] == values


def test_the_summary_counts_missing_labels():
    Path("log.csv").write_text("v,label\n1,a\n2,NA\n3,b\n4,\n")
    assert "2 with the label missing" in succeed("replay", "log.csv").out


def test_a_word_in_a_later_block_costs_no_row(monkeypatch):
    monkeypatch.setattr(source, "BLOCK", 100)
    events = events_of("v,label\n" + "1,a\n" * 100 + "word,b\n007,b\n2,b\n")
    assert [event["v"] for event in events] == [1] * 100 + ["word", "007", 2]


@pytest.mark.parametrize("block", [30, source.BLOCK])
def test_a_broken_row_costs_only_itself(block, monkeypatch):
    monkeypatch.setattr(source, "BLOCK", block)
    rows = ["0,first,a", '1,"two\nlines",a', "2,short", '3,"open,a', "4,fine,b", "5,x,b,extra"]
    rows += ['6,"quoted",b', "word,x,a", '7,"café\nnoir",a', f"8,{'x' * 300},a", "9,last,a"]
    Path("log.csv").write_bytes(
        "\n".join(["n,note,label", *rows, *["9,more,b"] * 5]).encode("cp1252")
    )
    options = ["--numeric", "n", "--limit", "event-bytes=200", "--rejects", "rejects.jsonl"]
    assert streamnb("replay", "log.csv", "--json", *options).json()["events"] == 10
    found = {reject["line"]: reject["reason"] for reject in read_lines("rejects.jsonl")}
    expected = {5: "2 cells", 6: "quote", 8: "4 cells", 10: "'word'", 11: "UTF-8", 13: "bytes"}
    assert found.keys() == expected.keys()
    assert all(reason in found[line] for line, reason in expected.items())


def test_quotes_that_may_have_swallowed_rows_are_named():
    Path("log.csv").write_text('item,n,label\n"big,1,a\nx,2,b\ny,3,a\ntv 42",4,b\nz,5,a')
    assert len(events_in("log.csv")) == 2
    assert "lines 2 to 5" in succeed("replay", "log.csv").err
