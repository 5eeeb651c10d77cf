"""The rules by which late and delayed labels are learnt."""

import math
import resource

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamnb import NaiveBayes, load
from streamnb_consumers import Options, StreamError, UsageError, replay
from streamnb_consumers.evaluation.scores import Scores
from streamnb_consumers.formats.state_file import StateFile
from streamnb_consumers.processing import entry_store, join_buffer, joining
from streamnb_consumers.processing.stream_time import WITNESSES
from streamnb_consumers.worker.changelog import Changelog
from tests.simulation.memory_kafka import Client, Kafka
from tests.simulation.schedule import START, Bystander
from tests.support.commands import predictions_of, streamnb, write_lines
from tests.support.late_labels import CASES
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


def test_python_callers_may_give_labels_that_are_not_text():
    assert join(event("a", 0), *time_passes(11), default_label=0)[0] == {"a": {"0": 1}}
    assert Options(positive=True).positive == "true"
    with pytest.raises(UsageError, match="--delay can't be negative"):
        joining.step_for(NaiveBayes(), Options(), delay=-1)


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
