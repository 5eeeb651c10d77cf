"""Expected predictions, several models in one pass, decoders and the report."""

import json
import re
from html.parser import HTMLParser
from pathlib import Path

import pytest

from streamnb import NaiveBayes
from streamnb_consumers import Options, replay, verify
from tests.support.commands import read_lines, streamnb, succeed, write_lines
from tests.support.streams import events

pytestmark = pytest.mark.usefixtures("here")


@pytest.fixture
def log():
    succeed("replay", write_lines("events.jsonl", events(300)), "--out", "expected.jsonl")
    return "events.jsonl"


def test_expect_passes_on_the_same_predictions_and_leaves_the_output_alone(log):
    succeed("replay", log, "--expect", "expected.jsonl", "--out", "again.jsonl")
    assert Path("again.jsonl").read_bytes() == Path("expected.jsonl").read_bytes()


def test_expect_shows_how_many_differ_with_the_event_both_answers_and_the_features(log):
    result = streamnb("replay", log, "--expect", "expected.jsonl", "--alpha", 2)
    assert result.code == 1
    assert " of 300 predictions differ from expected.jsonl" in result.err
    assert [
        result.err.count(part) for part in ('{"id": "e', "  expected  ", "  found  ", "  because  ")
    ] == [5] * 4


@pytest.mark.parametrize("has_ids", [True, False])
@pytest.mark.parametrize(
    "change", [lambda p: p[:100] + p[101:], lambda p: [*p, p[0] | {"offset": 999}]]
)
def test_one_prediction_more_or_less_is_one_difference(has_ids, change):
    write_lines(
        "events.jsonl", (event if has_ids else event | {"id": None} for event in events(300))
    )
    replay("events.jsonl", out="out.jsonl")
    with pytest.raises(AssertionError, match=r"^1 of 30\d predictions differ"):
        verify("events.jsonl", write_lines("expected.jsonl", change(read_lines("out.jsonl"))))


def test_verify_updates_its_file_only_when_told(log, monkeypatch):
    with pytest.raises(AssertionError, match="STREAMNB_UPDATE=1"):
        verify(log, "new.jsonl.gz")
    with monkeypatch.context() as patch:
        patch.setenv("STREAMNB_UPDATE", "1")
        verify(log, "new.jsonl.gz", NaiveBayes(alpha=2))
    assert verify(log, "new.jsonl.gz", NaiveBayes(alpha=2))["events"] == 300
    with pytest.raises(AssertionError, match="predictions differ"):
        verify(log, "new.jsonl.gz")


def test_several_models_in_one_pass_score_as_they_do_alone(log):
    names = ["naive", "naive:alpha=9,smoothing=balanced", "categorical"]
    flags = [f"--model={name}" for name in names]
    together = streamnb("replay", log, *flags, "--json").json()["models"]
    alone = [streamnb("replay", log, flag, "--json").json()["log_loss"] for flag in flags]
    assert [together[name]["log_loss"] for name in names] == alone
    assert len(set(alone)) == 3
    assert all(f"\n{name}  " in succeed("replay", log, *flags).out for name in names)


def test_a_decoder_makes_the_events_and_what_it_raises_is_a_reject(monkeypatch):
    Path("pipes.py").write_text(
        "def decode(raw):\n    size, label = raw.split(b'|')\n"
        "    return {'size': int(size), 'label': label.decode()}\n"
    )
    write_lines("log.txt", [b"1|a", b"two|b", b"3|b"])
    monkeypatch.syspath_prepend(".")
    summary = streamnb(
        "replay", "log.txt", "--decoder", "pipes:decode", "--json", "--rejects", "rejects.jsonl"
    ).json()
    assert (summary["events"], summary["features"]) == (2, {"size": "numeric"})
    assert "the decoder raised ValueError" in read_lines("rejects.jsonl")[0]["reason"]


def test_a_decoder_sees_a_tables_rows_as_json():
    Path("log.csv").write_text("a,b,label\n1,2,x\n")
    summary = replay("log.csv", options=Options(decoder=lambda raw: json.loads(raw) | {"sum": 3}))
    assert list(summary["features"]) == ["a", "b", "sum"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href", "xlink:href")]

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("n_classes", [2, 150])
def test_the_report_is_self_contained_and_keeps_markup_as_text(n_classes):
    stream = [
        {"<b>field": f"<script>{i % n_classes}", "label": f"$<i>{i % n_classes}^$"}
        for i in range(900)
    ]
    write_lines("log.jsonl", [*stream, b"junk", b"more junk"])
    succeed("replay", "log.jsonl", "--report", "report.html")
    page = Page("report.html")
    assert page.tags.count("svg") == 5
    assert not {"script", "b", "i"} & set(page.tags)
    assert all(link.startswith(("#", "data:")) for link in page.links)
    for part in (
        "Rolling accuracy",
        "repeat last label",
        "Calibration",
        "<b>field=<script>1",
        "$<i>1^$",
        "not a JSON object",
    ):
        assert part in page.text


def test_the_report_groups_rejects_by_code_and_field():
    bad = [{"n": word} for word in ("one", "two", "three")] + [{"m": "four"}]
    write_lines("log.jsonl", [{"n": 1, "m": 2, "label": "a"}] * 9 + bad)
    succeed("replay", "log.jsonl", "--numeric", "[nm]", "--report", "report.html")
    cells = re.findall(r"<td[^>]*>([^<]*)", Path("report.html").read_text())[-8:]
    assert cells[:2] + cells[3:6] + cells[7:] == [
        "not_a_number",
        "n",
        "3",
        "not_a_number",
        "m",
        "1",
    ]


def test_a_report_needs_no_labels():
    succeed("replay", write_lines("log.jsonl", [{"a": 1}]), "--report", "report.html")
    assert "Never-seen values" in Page("report.html").text
