"""--event gives the results that the events would give with no envelope."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamnb_consumers import Options, replay
from streamnb_consumers.formats import source
from tests.support.commands import predictions_of, read_lines, streamnb, write_lines
from tests.support.streams import events

pytestmark = pytest.mark.usefixtures("here")
EVENTS = list(events(40))


def answers(*arguments):
    return [(p["id"], p["proba"], p["n_learnt"]) for p in predictions_of(*arguments)]


@given(st.lists(st.sampled_from(["object", "string", 0, 1, 5]), min_size=1), st.integers(0, 2))
def test_any_mix_of_envelopes_is_as_the_bare_events(shapes, delay):
    left, envelopes = iter(stream := list(events(5 * len(shapes) + 1))), []
    for shape in shapes:
        content = next(left) if type(shape) is str else [next(left) for _ in range(shape)]
        envelopes.append({"body": {"after": json.dumps(content) if shape == "string" else content}})
    log = write_lines("log.jsonl", [*envelopes, {"label": "outer", "body": {"after": [*left]}}])
    bare = answers(write_lines("bare.jsonl", stream), "--delay", delay)
    assert answers(log, "--event", "body.after", "--delay", delay) == bare


@pytest.mark.parametrize("indent", [None, 2])
def test_a_file_that_is_one_envelope_may_pass_the_limit_on_records(indent, monkeypatch):
    monkeypatch.setattr(source, "BLOCK", 600)
    Path("log.json").write_text(
        json.dumps({"page": [1], "items": EVENTS, "next": {"page": 2}}, indent=indent)
    )
    limit = ["--limit", "event-bytes=500"]
    assert "--event items" in streamnb("replay", "log.json", *limit).err
    bare = predictions_of(write_lines("bare.jsonl", EVENTS))
    assert predictions_of("log.json", "--event", "items", *limit) == bare
    assert replay("log.json", options=Options(event="items"))["tombstones"] == 0


@pytest.mark.parametrize(
    "envelopes", [[{"value": json.dumps(event)} for event in EVENTS], [{"value": EVENTS}]]
)
def test_the_message_suggests_the_option(envelopes):
    result = streamnb("replay", write_lines("log.jsonl", envelopes))
    assert (result.code, "give --event value" in result.err) == (2, True)


def test_a_bad_event_is_rejected_alone_and_in_its_envelope():
    good, bad = {"v": 1, "label": "a"}, {"v": 2, "label": ["a"]}
    contents = [[good, bad, 7, good], None, [], "{", [good] * 5]
    log = write_lines("log.jsonl", [*({"e": content} for content in contents), good, b"junk"])
    summary = streamnb("replay", log, "--event", "e", "--json", "--rejects", "r.jsonl").json()
    assert [summary[count] for count in ("events", "rejected", "tombstones")] == [7, 5, 2]
    rejects = read_lines("r.jsonl")
    assert [reject["line"] for reject in rejects] == [1, 1, 4, 6, 7]
    assert json.loads(rejects[0]["payload"]) == {"e": bad}


def test_the_decoder_gives_the_envelope():
    options = Options(event="all", decoder=lambda raw: {"all": ({"label": "a"},) * int(raw)})
    assert replay(write_lines("log.txt", [b"2", b"3"]), options=options)["labelled"] == 5


def test_late_labels_need_no_envelope():
    log = write_lines("log.jsonl", [{"e": {"id": n, "t": n, "v": n}} for n in range(3)])
    labels = [{"id": 0, "t": 9, "label": "a"}, {"e": [{"id": 1, "t": 9, "label": "b"}]}]
    joining = ["--labels", write_lines("labels.jsonl", labels), "--time", "t"]
    assert streamnb("replay", log, "--event", "e", *joining, "--json").json()["labelled"] == 2
