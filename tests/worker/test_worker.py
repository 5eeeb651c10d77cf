"""One worker on the real broker."""

import json
import random
import time
from pathlib import Path

import pytest
from kafka import KafkaProducer

from streamnb import NaiveBayes, SelfTraining, load
from streamnb_consumers import Connection, Deployment, Options, UsageError, Worker
from tests.support import topics
from tests.support.broker import free_port
from tests.support.commands import predictions_of, streamnb, succeed, write_lines
from tests.support.models import MODELS, NUMBER_MODELS
from tests.support.streams import events


def answers(predictions):
    return [
        {name: value for name, value in p.items() if name not in ("topic", "partition")}
        for p in predictions
    ]


def test_killed_again_and_again_it_equals_replay(site):
    size, rng = 40_000, random.Random(0)
    log = write_lines(
        "events.jsonl", [b"junk" if i % 997 == 5 else e for i, e in enumerate(events(size))]
    )
    expected = predictions_of(log, "--save", "replayed.snb")
    succeed("produce", log, *site.connection, "--topic", site.topic)
    for _ in range(4):
        worker = site.start("--checkpoint-every", "100ms")
        time.sleep(rng.uniform(0.25, 0.6))
        worker.kill()
    site.drain()
    assert answers(site.predictions()) == answers(expected)
    assert len(site.rejects()) == size - len(expected)
    assert site.model().to_bytes() == Path("replayed.snb").read_bytes()


@pytest.mark.parametrize("name", MODELS)
def test_every_model_resumes_and_equals_replay(site, name):
    options = [
        "--model",
        name,
        "--self-train",
        0.8,
        "--explain",
        2,
        *(
            ["--only", "amount", "--only", "visits"]
            if name in NUMBER_MODELS
            else ["--ignore", "amount"]
        ),
    ]
    stream = [
        event | {"label": None} if index % 3 == 2 else event
        for index, event in enumerate(events(900))
    ]
    expected = predictions_of(
        write_lines("events.jsonl", stream), *options, "--save", "replayed.snb"
    )
    site.create().send(stream[:500]).drain(*options)
    site.send(stream[500:]).drain(*options)
    assert answers(site.predictions()) == answers(expected)
    assert site.model().to_bytes() == Path("replayed.snb").read_bytes()


def test_sigterm_commits_and_exits_0(site):
    site.create().send(events(300))
    worker = site.start()
    site.await_predictions(300)
    errors = site.stop(worker)
    assert "300 predicted" in errors
    assert errors.count("numeric: 'amount', 'visits'") == 1
    assert site.model().n_learnt == 300
    with topics.admin(site.address) as admin:
        assert [at.offset for at in admin.list_group_offsets(site.group)[site.group].values()] == [
            300
        ]


def test_a_prediction_has_its_events_key_time_and_place(site):
    site.create(3).send(events(30), timestamp_ms=(now := int(time.time() * 1000) - 5000)).drain()
    sources = {
        (r.partition, r.offset): r for r in topics.committed_records(site.address, site.topic)
    }
    for record in topics.committed_records(site.address, f"{site.group}.predictions"):
        prediction = json.loads(record.value)
        source = sources.pop((prediction["partition"], prediction["offset"]))
        assert (record.key, record.timestamp, record.partition) == (
            source.key,
            now,
            source.partition,
        )
        assert (prediction["id"].encode(), prediction["topic"]) == (source.key, site.topic)
    assert not sources


def test_rejects_keep_the_record_and_say_why(site):
    huge, now = b'{"a": "' + b"x" * 1_500_000 + b'"}', int(time.time() * 1000)
    site.create(max_message_bytes=4 << 20).send(events(5))
    site.send(
        [b"\xff\x00", None, {"amount": "lots"}, huge], headers=[("trace", b"t1")], timestamp_ms=now
    )
    site.send(events(5)).drain("--numeric", "amount")
    assert len(site.predictions()) == 10
    garbage, mistyped, cut = site.rejects()
    assert (garbage.key, garbage.value, garbage.timestamp) == (b"key", b"\xff\x00", now)
    assert dict(mistyped.headers) == {
        "trace": b"t1",
        "__connect.errors.topic": site.topic.encode(),
        "__connect.errors.partition": b"0",
        "__connect.errors.offset": b"7",
        "__connect.errors.stage": b"TASK_PUT",
        "__connect.errors.exception.message": b"field 'amount': expected a number, got 'lots'",
        "streamnb.code": b"not_a_number",
    }
    assert huge.startswith(cut.value)
    assert dict(cut.headers)["streamnb.truncated"] == str(len(huge)).encode()
    assert dict(cut.headers)["streamnb.code"] == b"over_limit_event_bytes"


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_reads_compressed_topics(site, codec):
    site.create(compression_type=codec).send(events(200)).drain()
    assert len(site.predictions()) == 200


def test_reads_only_committed_events_and_ends_past_the_markers(site):
    site.create()
    for end, stream in (("abort", events(7)), ("commit", events(3)), ("abort", events(2))):
        with KafkaProducer(bootstrap_servers=site.address, transactional_id=site.topic) as producer:
            producer.init_transactions()
            producer.begin_transaction()
            for event in stream:
                producer.send(site.topic, json.dumps(event).encode())
            producer.flush()
            getattr(producer, f"{end}_transaction")()
    site.drain()
    assert [p["offset"] for p in site.predictions()] == [8, 9, 10]


def test_an_empty_topic_ends_at_once(site):
    site.create().drain()
    assert (site.predictions(), site.model().n_learnt) == ([], 0)


def test_lessons_and_checkpoints_larger_than_a_message_are_cut_into_chunks(site):
    rng = random.Random(0)
    stream = [{"blob": rng.randbytes(200_000).hex(), "label": "y"} for _ in range(12)]
    site.create().send(stream).drain()
    assert set(site.model().feature_counts["blob"]) == {event["blob"] for event in stream}


def test_produce_creates_the_topic_and_keys_by_id(site):
    Path("table.csv").write_text("id,zip,amount,label\n7,007,1.5,a\nx9,12,,b\n")
    succeed("produce", "table.csv", *site.connection, "--topic", site.topic, "--partitions", 3)
    assert len(topics.ends(site.address, site.topic)) == 3
    assert {
        r.key: json.loads(r.value) for r in topics.committed_records(site.address, site.topic)
    } == {
        b"7": {"id": 7, "zip": "007", "amount": 1.5, "label": "a"},
        b"x9": {"id": "x9", "zip": "12", "amount": None, "label": "b"},
    }


def test_a_missing_topic_or_group_is_one_line(site):
    assert streamnb(*site.worker_command()) == (
        1,
        "",
        f"error: topic {site.topic!r} does not exist\n",
    )
    assert (
        "has no model"
        in streamnb("export", *site.connection, "--group", site.group, "-o", "model.snb").err
    )
    with topics.admin(site.address) as admin:
        assert not [
            name for name in admin.list_topics() if site.group in name or name == site.topic
        ]


def test_an_unreachable_broker_is_one_line():
    address = f"127.0.0.1:{free_port()}"
    code, _, errors = streamnb("worker", "-b", address, "--topic", "t", "--group", "g")
    assert (code, errors.count("\n")) == (1, 1)
    assert errors.startswith(f"error: can't reach a broker at {address}")


def test_a_loaded_group_goes_on_from_the_file_and_takes_it_once(site):
    stream = list(events(600))
    succeed("replay", write_lines("past.jsonl", stream[:200]), "--alpha", 2, "--save", "past.snb")
    succeed("replay", write_lines("all.jsonl", stream), "--alpha", 2, "--save", "whole.snb")
    site.create().send(stream[200:400]).drain("--load", "past.snb")
    site.send(stream[400:500]).drain("--load", "past.snb")
    site.send(stream[500:]).drain()
    assert site.model().to_bytes() == load("whole.snb").to_bytes()
    assert "initial model is" in site.refusal("--load", "whole.snb")


def test_misspelt_names_get_a_warning_each(site):
    errors = site.create().send(events(30)).drain("--label", "lable", "--ignore", "Country").err
    assert errors.count("--label 'lable': no event has such a field; did you mean 'label'?") == 1
    assert "after 30 records, --ignore 'Country': no event has such a field" in errors
    assert "after 30" not in site.drain("--ignore", "country", group=f"{site.group}-2").err


def test_a_worker_can_run_again(site, client):
    site.create()
    deployment = Deployment(site.topic, site.group, exit_at_end=True)
    worker = Worker(Connection(site.address, client=client), deployment)
    for n_learnt in (10, 20):
        site.send(events(10))
        worker.run()
        assert worker.model.n_learnt == n_learnt


def test_a_wrong_call_is_refused_before_it_can_create_a_group():
    with pytest.raises(UsageError, match="--start must be earliest or latest"):
        Deployment("events", "group", start="beginning")
    model, options = SelfTraining(NaiveBayes(), 0.9), Options(labels_topic="labels")
    with pytest.raises(UsageError, match="--self-train can't go with late labels"):
        Worker(Connection(f"127.0.0.1:{free_port()}"), Deployment("events", "g"), model, options)
