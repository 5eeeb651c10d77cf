"""Replay puts logs of events and of labels in order of time."""

import json
import random
from pathlib import Path

import pytest

from streamnb import load
from streamnb_consumers import LogFormat, Options, UsageError, replay
from streamnb_consumers.formats import ordering
from tests.support.commands import streamnb, write_lines
from tests.support.models import assert_same_counts
from tests.support.streams import as_records, events


def test_replay_joins_tables_and_recordings_alike(here):
    stream = list(events(300))
    Path("events.csv").write_text(
        "id,at,country\n"
        + "".join(f"{e['id']},{1.7e9 + 60 * i},{e['country']}\n" for i, e in enumerate(stream))
    )
    labels = [
        {"id": e["id"], "label": e["label"], "at": f"2023-11-14T23:{i // 60:02}:{i % 60:02}-06:00"}
        for i, e in enumerate(stream)
    ]
    tables = streamnb(
        "replay",
        "events.csv",
        "--labels",
        write_lines("labels.jsonl", labels),
        "--time",
        "at",
        "--json",
        "--save",
        "tables.snb",
    ).json()

    def recorded(topic, fields, delay):
        for i, e in enumerate(stream):
            yield {
                "topic": topic,
                "partition": i % 2,
                "offset": i // 2,
                "ts": i + delay,
                "payload": json.dumps({f: e[f] for f in fields}),
            }

    write_lines(
        "both.jsonl",
        [*recorded("truth", ["id", "label"], 20), *recorded("events", ["id", "country"], 0)],
    )
    recordings = streamnb(
        "replay",
        "both.jsonl",
        "--labels-topic",
        "truth",
        "--label-window",
        "25ms",
        "--json",
        "--save",
        "recorded.snb",
    ).json()
    assert [(s["events"], s["labelled"], s["rejected"]) for s in (tables, recordings)] == [
        (300, 300, 0)
    ] * 2
    assert_same_counts(load("tables.snb"), load("recorded.snb"))
    assert "--time" in streamnb("replay", "events.csv", "--labels", "labels.jsonl").err


def test_each_log_may_have_its_own_field_of_times(here):
    write_lines("events.jsonl", [{"id": 1, "v": "x", "paid": 10}])
    write_lines("labels.jsonl", [{"id": 1, "label": "y", "paid": "long ago", "reported": 20}])
    flags = ["--labels", "labels.jsonl", "--time", "paid", "--time", "reported", "--json"]
    summary = streamnb("replay", "events.jsonl", *flags).json()
    assert (summary["labelled"], summary["features"]) == (1, {"v": "categorical"})
    write_lines("labels.jsonl", [{"id": 1, "label": "y", "reported": 20}])
    assert "a second --time" in streamnb("replay", "events.jsonl", *flags[:4]).err
    assert "at most the labels'" in streamnb("replay", "events.jsonl", *flags, "--time", "x").err


@pytest.mark.parametrize("seed", range(5))
def test_logs_are_merged_as_a_stable_sort_would_with_events_first(monkeypatch, seed):
    monkeypatch.setattr(ordering, "_BLOCK", 16)
    monkeypatch.setattr(ordering, "_SORTED_AT_ONCE", 300)
    rng, blocks = random.Random(seed), []
    for topic in rng.choices(["events", "labels"], k=20):
        times = [rng.randrange(40) for _ in range(100)]
        values = [{"block": len(blocks), "at": at} for at in range(100)]
        blocks.append(as_records(values, [topic] * 100, times)._replace(partitions=[None] * 100))
    merged = ordering.by_time(blocks, Options(labels_topic="labels"), (), json.loads)
    records = [record for block in blocks for record in block.each()]
    expected = sorted(records, key=lambda record: (record.timestamp, record.topic))
    assert [record for block in merged for record in block.each()] == expected


def test_the_field_of_times_may_be_nested(here):
    write_lines("events.jsonl", [{"id": 1, "v": "x", "meta": {"at": 10}}])
    write_lines("labels.jsonl", [{"id": 1, "label": "y", "meta": {"at": 20}}])
    flags = ["--labels", "labels.jsonl", "--time", "meta.at", "--json"]
    summary = streamnb("replay", "events.jsonl", *flags).json()
    assert (summary["labelled"], summary["features"]) == (1, {"v": "categorical"})


def recorded_event(topic, name):
    payload = json.dumps({"id": name, "v": "x", "at": 10})
    return {"topic": topic, "partition": name, "offset": 0, "ts": 10_000, "payload": payload}


def test_a_recording_joins_a_plain_log_of_labels(here):
    write_lines("events.jsonl", [recorded_event("events", name) for name in range(3)])
    write_lines("labels.jsonl", [{"id": name, "label": 1, "at": 20} for name in range(3)])
    summary = replay("events.jsonl", labels="labels.jsonl", form=LogFormat(time="at"))
    assert summary["labelled"] == 3


def test_a_labels_topic_that_the_recording_lacks_is_named(here):
    write_lines("both.jsonl", [recorded_event(topic, 0) for topic in ("events", "truth")])
    with pytest.raises(UsageError, match="'trut': the logs' topics are 'events', 'truth'"):
        replay("both.jsonl", options=Options(labels_topic="trut"))


@pytest.mark.parametrize("backwards", ["events", "labels"])
def test_plain_logs_may_be_in_any_order(here, backwards):
    logs = {
        "events": [{"id": day, "v": "x", "at": 86_400 * day} for day in range(5000)],
        "labels": [{"id": day, "label": 1, "at": 86_400 * day + 60} for day in range(5000)],
    }
    logs[backwards].reverse()
    events, labels = (write_lines(f"{name}.jsonl", log) for name, log in logs.items())
    summary = replay(events, labels=labels, form=LogFormat(time="at"))
    assert (summary["labelled"], summary["rejected"]) == (5000, 0)


def test_a_partition_keeps_its_order_whatever_its_times(here):
    def recorded(offset, payload):
        return {"topic": "t", "partition": 0, "offset": offset, "ts": 10**12, "payload": payload}

    first, second = (json.dumps({"id": at, "v": "x", "at": at}) for at in (20, 10))
    write_lines("events.jsonl", map(recorded, range(3), ["{broken", first, second]))
    write_lines("labels.jsonl", [{"id": 20, "label": 1, "at": 30}])
    replay("events.jsonl", labels="labels.jsonl", form=LogFormat(time="at"), out="out.jsonl")
    found = list(map(json.loads, Path("out.jsonl").read_text().splitlines()))
    assert [(one["id"], one["proba"]) for one in found] == [(20, {}), (10, {})]


@pytest.mark.parametrize(
    ("more", "decoder"),
    [
        ({"n": float("nan")}, None),
        ({}, lambda value: {name.lower(): v for name, v in json.loads(value).items()}),
    ],
)
def test_times_are_read_from_the_event_as_the_model_gets_it(here, more, decoder):
    at = "AT" if decoder else "at"
    write_lines("events.jsonl", [{"id": 1, "v": "x", at: 1.7e9} | more])
    write_lines("labels.jsonl", [{"id": 1, "label": "y", at: 1.7e9 + 1}])
    options, form = Options(decoder=decoder), LogFormat(time="at")
    assert replay("events.jsonl", None, options, labels="labels.jsonl", form=form)["labelled"] == 1
