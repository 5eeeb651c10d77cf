"""Kafka's traps, each on the real broker."""

import signal
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from kafka import KafkaProducer, TopicPartition

from streamnb import NaiveBayes
from streamnb.inputs.labels import Labels
from streamnb.inputs.packing import pack
from streamnb.records import Rows
from streamnb_consumers.kafka.interface import RetriableError
from streamnb_consumers.worker import chunks
from streamnb_consumers.worker.model_log import Lesson, OffsetRange
from streamnb_consumers.worker.replica import current_model
from tests.support import topics
from tests.support.commands import streamnb
from tests.support.streams import events


@contextmanager
def open_transaction(site, timeout_ms):
    """Leaves an uncommitted record in the model log, as a stalled worker would."""
    with KafkaProducer(
        bootstrap_servers=site.address,
        transactional_id=site.group,
        transaction_timeout_ms=timeout_ms,
    ) as stuck:
        stuck.init_transactions()
        stuck.begin_transaction()
        stuck.send(f"{site.group}.model-log", b"never committed").get()
        yield stuck


def lesson(site, start, stop, partition=0):
    """The messages of a lesson of one row."""
    data = Lesson.of(
        [OffsetRange(site.topic, partition, start, stop)],
        Rows([pack({"v": "x"})], Labels.of(["extra"])),
    ).encode()
    return chunks.to_chunks((f"{site.group}.model-log", 0), chunks.LESSON, data)[1]


def write(cluster, messages, name=None):
    with closing(cluster.producer(name)) as producer:
        if name:
            producer.begin()
        producer.send(messages)
        producer.commit()


def delete_before(site, topic, offset):
    with topics.admin(site.address) as admin:
        admin.delete_records({TopicPartition(topic, 0): offset})


def test_a_restore_waits_for_lessons_hidden_behind_an_open_transaction(site, cluster):
    site.create().drain()
    with KafkaProducer(
        bootstrap_servers=site.address, transactional_id=site.group, transaction_timeout_ms=3000
    ) as stuck:
        stuck.init_transactions()
        stuck.begin_transaction()
        stuck.send(f"{site.group}.model-log", lesson(site, 0, 9)[0].value).get()
        write(cluster, lesson(site, 0, 1), f"{site.group}-late")
        assert current_model(cluster, site.group).class_counts == {"extra": 1}


def test_others_keep_predicting_while_a_dead_workers_transaction_is_open(site):
    site.create()
    worker = site.start()
    with open_transaction(site, timeout_ms=120_000) as stuck:
        site.send(events(50)).await_predictions(50)
        stuck.abort_transaction()
    site.stop(worker)
    assert site.model().n_learnt == 50


def test_a_frozen_worker_is_fenced_and_comes_back(site):
    site.create().send(events(30_000))
    zombie = site.start()
    time.sleep(0.4)
    zombie.send_signal(signal.SIGSTOP)
    site.drain()
    zombie.send_signal(signal.SIGCONT)
    site.send(events(10)).await_predictions(30_010)
    site.stop(zombie)
    assert [p["offset"] for p in site.predictions()] == list(range(30_010))
    assert site.model().n_learnt == 30_010


def test_the_broker_refuses_offsets_from_an_earlier_assignment(site, cluster):
    def assigned(member):
        return topics.wait_for(lambda: member.poll(0.1, 1) or member.assignment)

    site.create()
    with closing(cluster.group_consumer(site.group, [site.topic])) as member:
        earlier = assigned(member)
    with (
        closing(cluster.group_consumer(site.group, [site.topic])) as member,
        closing(cluster.producer(site.group)) as producer,
    ):
        assigned(member)
        producer.begin()
        with pytest.raises(RetriableError):
            producer.send_offsets({(site.topic, 0): 5}, earlier)


def test_a_new_group_starts_at_the_beginning_unless_told_otherwise(site):
    site.create().send(events(20)).drain()
    site.drain("--start", "latest", group=f"{site.group}-new")
    site.send(events(5)).drain("--start", "latest", group=f"{site.group}-new")
    assert [len(site.predictions(group)) for group in (site.group, f"{site.group}-new")] == [20, 5]


def test_records_that_aged_out_stop_the_worker_until_it_is_told_to_skip(site):
    site.create().send(events(10)).drain()
    site.send(events(20))
    delete_before(site, site.topic, 25)
    assert f"{site.topic} partition 0: offsets 10 to 24 aged out" in site.refusal()
    site.drain("--skip-gaps")
    site.drain()
    assert [p["offset"] for p in site.predictions()] == [*range(10), *range(25, 30)]
    assert site.model().n_learnt == 15


def test_lost_group_offsets_cost_nothing(site):
    site.create().send(events(10)).drain()
    with topics.admin(site.address) as admin:
        admin.delete_groups([site.group])
        assert admin.list_group_offsets(site.group)[site.group] == {}
    site.send(events(5)).drain()
    assert (len(site.predictions()), site.model().n_learnt) == (15, 15)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({}, "retention.ms=604800000"),
        ({"retention_ms": -1, "cleanup_policy": "compact"}, "cleanup.policy=compact"),
        ({"retention_ms": -1, "retention_bytes": 9999}, "retention.bytes=9999"),
    ],
)
def test_a_model_log_that_would_lose_records_is_refused(site, config, message):
    topics.create(site.address, f"{site.group}.model-log", **config)
    assert message in site.create().refusal()


def test_a_topic_that_was_created_again_stops_the_worker(site):
    site.create().send(events(10))
    worker = site.start()
    site.await_predictions(10)
    with topics.admin(site.address) as admin:
        admin.delete_topics([site.topic])
        topics.wait_for(lambda: site.topic not in admin.list_topics())
    site.create().send(events(30))
    assert "deleted and created again" in worker.communicate(timeout=60)[1]
    assert (worker.returncode, len(site.predictions())) == (1, 10)
    assert "deleted and created again" in site.refusal()


def test_added_partitions_are_read_from_their_start(site):
    site.create()
    worker = site.start("--start", "latest")
    with topics.admin(site.address) as admin:
        admin.create_partitions({site.topic: 3})
    topics.wait_for(lambda: len(topics.ends(site.address, site.topic)) == 3)
    assert {p["partition"] for p in site.send(events(60)).await_predictions(60)} == {0, 1, 2}
    site.stop(worker)
    assert site.model().n_learnt == 60


def test_two_groups_do_not_fence_each_other(site):
    site.create()
    groups = [site.group, f"{site.group}-other"]
    workers = [site.start(group=group) for group in groups]
    for part in (1, 2):
        site.send(events(10))
        assert [len(site.await_predictions(10 * part, group)) for group in groups] == [
            10 * part
        ] * 2
    assert not any("fenced" in site.stop(worker).lower() for worker in workers)


def test_a_lesson_is_learnt_once_and_a_gap_is_fatal(site, cluster):
    site.create().drain()
    write(cluster, lesson(site, 0, 1) + lesson(site, 0, 1))
    assert site.model().n_learnt == 1
    write(cluster, lesson(site, 5, 6))
    assert "has a gap" in site.refusal()


def test_an_unknown_format_stops_the_worker(site, cluster, monkeypatch):
    site.create().drain()
    with monkeypatch.context() as patch:
        patch.setattr(chunks, "VERSION", 99)
        write(cluster, lesson(site, 0, 1))
    assert "format version 99" in site.refusal()


def test_a_checkpoint_that_was_left_half_written_is_passed_over(site, cluster):
    site.create().send(events(10)).drain()
    write(
        cluster,
        chunks.to_chunks((f"{site.group}.model-log", 0), chunks.CHECKPOINT, bytes(600_000))[1][:1],
    )
    site.send(events(10)).drain()
    assert site.model().n_learnt == 20


def test_a_model_log_that_lost_its_checkpoints_is_never_started_afresh(site):
    site.create().send(events(10)).drain()
    (end,) = topics.ends(site.address, f"{site.group}.model-log").values()
    delete_before(site, f"{site.group}.model-log", end)
    assert "has lost records" in site.refusal()


def test_a_commit_that_gets_no_answer_fails(site, cluster, broker):
    site.create()
    with closing(cluster.producer(site.group, timeout=1)) as producer:
        producer.begin()
        producer.send([(site.topic, b"x", None, None, 0, None)])
        broker.process.send_signal(signal.SIGSTOP)
        try:
            with pytest.raises(RetriableError):
                producer.commit()
        finally:
            broker.process.send_signal(signal.SIGCONT)


def test_a_header_name_that_is_not_utf8_stops_nothing(site):
    site.create().send(events(200))  # enough for Python to specialize the code that reads headers
    for name in ("fine", topics.NotUtf8(), "fine"):
        site.send([{"v": 1, "label": "a"}], headers=[(name, b"x")])
    site.drain()
    assert len(site.predictions()) == 203


def test_a_prediction_too_large_to_send_is_cut(site):
    labels = ["\x01" * 196 + str(index) for index in range(900)]
    model = NaiveBayes()
    model.learn_many([{}] * 900, labels)
    model.save("model.snb")
    site.create().send([{"v": 1}]).drain("--no-learn", "--load", "model.snb")
    assert [len(p["proba"]) for p in site.predictions()] == [100]
    assert (
        "only predicts"
        in streamnb("export", *site.connection, "--group", site.group, "-o", "out").err
    )


def test_outputs_are_kept_as_long_as_their_events(site, cluster):
    site.create(retention_ms=-1).drain()
    assert cluster.topic_config(f"{site.group}.predictions")["retention.ms"] == "-1"


@pytest.mark.parametrize(
    ("lost", "message"),
    [
        ("model-log", "has run before"),
        ("waiting", "created again"),
        ("repartition", "created again"),
    ],
)
def test_a_deleted_log_is_never_quietly_started_afresh(site, lost, message):
    late = ["--labels-topic", topics.create(site.address, topics.unique("labels"))]
    site.create().send(events(5)).drain(*late)
    with topics.admin(site.address) as admin:
        admin.delete_topics([f"{site.group}.{lost}"])
        topics.wait_for(lambda: f"{site.group}.{lost}" not in admin.list_topics())
    assert message in site.refusal(*late)


def test_a_slow_restore_and_a_slow_decoder_do_not_rebalance_for_ever(site, monkeypatch):
    Path("slow.py").write_text(
        "import time\ndef decode(raw):\n    time.sleep(0.005)\n    return {}\n"
    )
    monkeypatch.syspath_prepend(".")
    options = ["--decoder", "slow:decode", "-X", "max.poll.interval.ms=3000"]
    site.create().drain(*options)
    site.send(events(1600))
    with open_transaction(site, timeout_ms=6000):
        assert site.drain(*options).err.count("partitions [0]") <= 2
    assert len(site.predictions()) == 1600
