import json
import math
import random
import resource
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamnb import NaiveBayes, load
from streamnb_consumers import LogFormat, Options, StreamError, UsageError, replay
from streamnb_consumers.evaluation.scores import Scores
from streamnb_consumers.formats import ordering
from streamnb_consumers.formats.state_file import StateFile
from streamnb_consumers.processing import entry_store, join_buffer, joining
from streamnb_consumers.processing.stream_time import WITNESSES
from streamnb_consumers.worker.changelog import Changelog
from tests.simulation.memory_kafka import Client, Kafka
from tests.simulation.schedule import START, Bystander
from tests.support.commands import predictions_of, streamnb, write_lines
from tests.support.late_labels import CASES
from tests.support.models import assert_same_counts
from tests.support.streams import as_records, events


def event(name, second, **more):
    return "events", second, {"id": name, "v": f"of {name}", **more}


def label(name, second, value):
    return "labels", second, {"id": name, "label": value}


def time_passes(second):
    """Enough records to move stream time. They have no ids, so don't wait."""
    return [("events", second, {})] * WITNESSES


def records_of(script):
    topics, seconds, values = zip(*script, strict=True)
    return as_records(values, topics, [1000 * second for second in seconds])


def step_for(**options):
    return joining.step_for(
        NaiveBayes(), Options(labels_topic="labels", label_window=10, **options)
    )


def join(*script, **options):
    """What was learnt of each event, the reasons for rejects, and the counters."""
    step = step_for(**options)
    outcome = step.process(records_of(script))
    counts = step.learner.model.feature_counts.get("v", {})
    return (
        {value[3:]: {c: n for c, n in by_class.items() if n} for value, by_class in counts.items()},
        [r.reason for r in outcome.rejects],
        outcome.counters,
    )


def test_a_label_teaches_its_events_features_whichever_comes_first():
    learnt, reasons, _ = join(
        event("a", 0),
        label("b", 1, "y"),
        label("a", 2, "x"),
        event("b", 3),
        event(7, 3),
        label("7", 4, 1),
    )
    assert (learnt, reasons) == ({"a": {"x": 1}, "b": {"y": 1}, "7": {"1": 1}}, [])


def test_a_repeated_label_or_event_is_learnt_once():
    learnt, _, counters = join(event("a", 0), label("a", 1, "x"), event("a", 2), label("a", 2, "x"))
    assert (learnt, counters["repeated_labels"], counters["predicted"]) == ({"a": {"x": 1}}, 1, 2)


@pytest.mark.parametrize("place", range(3))
def test_a_correction_replaces_the_label_wherever_the_event_comes(place):
    script = [label("a", 1, "x"), label("a", 2, "y")]
    script.insert(place, event("a", 1))
    outcome = step_for().process(records_of(script))
    assert (len(outcome.scored.labels), *join(*script)[:2]) == (1, {"a": {"y": 1}}, [])


def test_between_partitions_the_later_label_wins_whichever_is_read_first():
    records = records_of([event("a", 0), label("a", 2, "y"), label("a", 1, "x")])
    (step := step_for()).process(records._replace(partitions=[0, 0, 1]))
    assert step.learner.model.class_counts == {"y": 1}


def test_an_inline_label_is_learnt_once_too():
    assert join(event("a", 0, label="x"), label("a", 1, "x"), event(None, 1, label="y"))[0] == {
        "a": {"x": 1},
        "None": {"y": 1},
    }


def test_what_outlives_the_window_is_counted_or_rejected():
    learnt, reasons, counters = join(
        *(event("a", 0), event("b", 1), *time_passes(11)),
        *(label("a", 11, "x"), label("b", 11, "x"), *time_passes(30)),
    )
    assert (learnt, counters["expired"]) == ({"b": {"x": 1}}, 1)
    assert reasons == ["the label found no event with id 'a' within --label-window"]


def test_a_label_needs_an_id_and_a_class_and_never_joins_by_key():
    records = records_of([event("a", 0), label(None, 1, "x"), label("a", 1, None)])._replace(
        keys=[b"a"] * 3
    )
    outcome = step_for().process(records)
    assert [r.reason for r in outcome.rejects] == [
        "a late label needs the field 'id'",
        "a late label needs the field 'label'",
    ]


def test_at_the_windows_end_the_last_label_counts():
    script = [event("a", 0), event("b", 0), label("a", 1, "x"), label("a", 2, "y")]
    assert join(*script, learn_at="window-end")[0] == {}
    assert join(*script, *time_passes(11), learn_at="window-end")[:2] == ({"a": {"y": 1}}, [])
    assert join(*script, *time_passes(11), default_label="ok")[0] == {"a": {"y": 1}, "b": {"ok": 1}}


def test_an_event_over_the_cap_is_not_learnt_with_a_label_or_without():
    script = [label("c", 0, "x"), *(event(name, 0) for name in "abcde"), label("d", 1, "x")]
    learnt, reasons, counters = join(*script, *time_passes(12), default_label="ok", max_waiting=2)
    assert (learnt, reasons, counters["evicted"]) == ({"a": {"ok": 1}, "b": {"ok": 1}}, [], 3)


def test_a_few_records_close_no_window_and_old_ones_do_not_stop_the_clock():
    script = [event("a", 0), *time_passes(3600)[1:], label("a", 1, "x")]
    assert join(*script, default_label="ok")[2]["unmatched_labels"] == 0
    mixed = [record for now in time_passes(20) for record in (now, *time_passes(0)[:2])]
    assert join(event("a", 0), *mixed, default_label="ok")[0] == {"a": {"ok": 1}}


def recording_of(case):
    lines = (
        {"topic": topic, "partition": number, "offset": at, "ts": time, "payload": value.decode()}
        for at, (topic, number, time, value) in enumerate(case.records())
    )
    return write_lines("both.jsonl", sorted(lines, key=lambda line: line["topic"]))


@pytest.mark.parametrize("case", CASES)
def test_ordinary_troubles_give_the_true_counts(here, monkeypatch, caplog, case):
    monkeypatch.setattr(entry_store, "MEMORY_BUDGET", 100_000)
    case, model = case(6000, START), NaiveBayes()
    summary = replay(recording_of(case), model, case.options)
    case.check(model, summary["rejected"])
    assert case.warning is None or case.warning in caplog.text + str(summary)


def test_a_leap_in_time_closes_every_window_a_few_at_once(here, monkeypatch):
    monkeypatch.setattr(join_buffer, "MOST_CLOSED", 50)
    case, model = CASES[0](1000, START), NaiveBayes()
    case.check(model, replay(recording_of(case), model, case.options)["rejected"])


def test_a_full_disk_is_a_clear_error(here):
    entries = [join_buffer.Entry(str(name), 0, b"x" * 1000) for name in range(1000)]
    file, limits = StateFile(here / "state.sqlite"), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(StreamError, match=r"state\.sqlite: .*--state-dir must .* with room"):
            file.write(entries, entry_store.BEFORE_ALL, b"")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_state_file_that_is_damaged_or_in_use_is_done_without(here, caplog):
    (path := here / "state.sqlite").write_bytes(b"junk" * 2000)
    first = StateFile(path)
    first.write([join_buffer.Entry("a", 0)], entry_store.BEFORE_ALL, b"first")
    assert (StateFile(path).note, first.note) == (b"", b"first")
    first.close()
    assert [entry.id for entry in StateFile(path).find(["a", "b"])] == ["a"]
    assert "is damaged" in caplog.text and "another worker has" in caplog.text


def test_accuracy_is_scored_on_the_prediction_that_was_emitted():
    script = [
        event("a", 0, label="x"),
        event("b", 1),
        *(event(n, 2, label="y") for n in "cde"),
        label("b", 3, "y"),
    ]
    outcome, scores = step_for().process(records_of(script)), Scores()
    scores.add(outcome.scored.between(4, 5))
    assert scores.confusion == {("y", "x"): 1}


def test_a_waiting_events_prediction_survives_the_eviction_of_its_classes():
    def junk(first, size):
        return [event(None, 1, label=f"id{index}") for index in range(first, first + size)]

    step, scores = step_for(), Scores()
    step.process(records_of([*junk(0, 2), *[event(None, 1, label="real")] * 2]))
    waiting = step.process(records_of([event("a", 1, v="of None"), event("b", 1, v=None)]))
    step.process(records_of(junk(2, 1200)))
    assert "id0" not in step.learner.model.classes_
    scores.add(step.process(records_of([label("a", 2, "real"), label("b", 2, "id0")])).scored)
    first, second = waiting.predictions()
    assert scores.confusion == {("real", first.prediction): 1, ("id0", second.prediction): 1}
    loss = -math.log(first.proba["real"] * second.proba["id0"]) / 2
    assert scores.summary()["log_loss"] == pytest.approx(loss)


mixed = st.sampled_from([None, 1, 2.5, "3", "word", "?", True, [1, "word"]])
inline = st.sampled_from([None, None, "x"])
scripts = st.lists(
    st.builds(event, st.integers(0, 5), st.integers(0, 30), m=mixed, n=mixed, label=inline)
    | st.builds(label, st.integers(0, 5), st.integers(0, 30), st.sampled_from("xy")),
    min_size=1,
    max_size=40,
)


@settings(max_examples=150)
@given(
    scripts,
    st.lists(st.sampled_from(["go on", "spill", "restore", "lose the file"]), min_size=1),
    st.integers(1, 5),
    st.sampled_from([{}, {"default_label": "x"}, {"max_waiting": 2}]),
)
def test_batches_spills_and_restores_change_nothing(script, between, size, options):
    script = [one for record in script for one in (record, *time_passes(record[1] - 5)[:2])]
    records, whole, parts = records_of(script), step_for(**options), step_for(**options)
    expected, outcomes, kafka = whole.process(records), [], Kafka()
    kafka.create("waiting", 1)
    file = StateFile()
    changelog = Changelog(Client(kafka, Bystander()), ("waiting", 0), parts.options, file)
    changelog.restore(int)
    for turn, start in enumerate(range(0, len(script), size)):
        parts.buffers[0], action = changelog.buffer, between[turn % len(between)]
        outcomes.append(parts.process(records.between(start, start + size)))
        end = changelog.offset("end")
        for message in changelog.messages(always=action == "spill"):
            kafka.append(message)
        changelog.trim()
        if action == "spill":
            changelog.spill(end)
        if action == "lose the file":
            file.clear()
        if action in ("restore", "lose the file"):
            changelog.restore(int)
    assert [p for outcome in outcomes for p in outcome.predictions()] == [*expected.predictions()]
    rejects = [reject for outcome in outcomes for reject in outcome.rejects]
    assert {(r.record[:6], r.fault) for r in rejects} == {
        (r.record[:6], r.fault) for r in expected.rejects
    }
    assert len(rejects) == len(expected.rejects)
    assert parts.learner.model.to_bytes() == whole.learner.model.to_bytes()


def test_delay_holds_each_label_back(here):
    stream, model, hits = list(events(200)), NaiveBayes(), 0
    flags = ["--model", "naive", "--delay", 10]
    found = predictions_of(write_lines("log.jsonl", stream), *flags)
    summary = streamnb("replay", "log.jsonl", *flags, "--json", "--save", "model.snb").json()
    pairs = [(event, (event.pop("id"), event.pop("label"))[1]) for event in stream]
    for index, (x, y) in enumerate(pairs):
        assert found[index]["proba"] == model.predict_proba_one(x)
        hits += model.predict_one(x) == y
        if index >= 10:
            model.learn_one(*pairs[index - 10])
    repeats = sum(pairs[index][1] == pairs[index - 11][1] for index in range(11, 200))
    assert (summary["accuracy"], summary["baselines"]["repeat_last_label"]) == (
        hits / 200,
        repeats / 200,
    )
    assert load("model.snb").n_learnt == 200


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


def test_python_callers_may_give_labels_that_are_not_text():
    assert join(event("a", 0), *time_passes(11), default_label=0)[0] == {"a": {"0": 1}}
    assert Options(positive=True).positive == "true"
    with pytest.raises(UsageError, match="--delay can't be negative"):
        joining.step_for(NaiveBayes(), Options(), delay=-1)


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


@settings(max_examples=100)
@given(
    st.lists(st.fixed_dictionaries({"n": mixed, "label": st.sampled_from([None, *"xyz"])})),
    st.integers(1, 5),
    st.integers(1, 8),
)
def test_a_delay_rejects_and_learns_what_a_plain_replay_does(stream, size, delay):
    results, records = [], as_records(stream)
    for held in (0, delay):
        model = NaiveBayes(features={"n": "numeric"})
        step = joining.step_for(model, Options(), held)
        outcomes = [
            step.process(records.between(at, at + size)) for at in range(0, len(stream), size)
        ]
        step.finish()
        results.append(([r for outcome in outcomes for r in outcome.rejects], model.to_bytes()))
    assert results[0] == results[1]
