"""Entries that pass their checksums but hold anything, read by a real replica."""

import math
import random

import msgspec
import pytest
import zstandard

from streamnb import AdaptiveNB, NaiveBayes
from streamnb.records import as_list, loads, pack
from streamnb_consumers import Options, StreamError
from streamnb_consumers.formats.state_file import StateFile
from streamnb_consumers.worker import chunks
from streamnb_consumers.worker.changelog import Changelog
from streamnb_consumers.worker.model_log import Checkpoint, GroupConfig, Lesson, OffsetRange
from streamnb_consumers.worker.repartition import in_transit
from streamnb_consumers.worker.replica import Replica
from tests.simulation.memory_kafka import Client, Kafka
from tests.simulation.schedule import Bystander

ROWS = as_list([pack({"n": 1.5, "v": "x", "o": {"tags": ["a", "b"]}}), pack({"n": 2, "v": "y"})])
ODD = [None, True, -1, 2**63, math.nan, math.inf, -1.0, "", "x", b"", b"\xc1", [], {}, [[]], ["x"]]


def lesson(start, **changes):
    whole = Lesson([OffsetRange("events", 0, start, start + 2)], ["a", "b"], [1.0, 2.0], ROWS)
    return msgspec.structs.replace(whole, **changes)


def checkpoint(model):
    return Checkpoint(0, GroupConfig({}, {}, None), [("events", 0, 0)], 0, model.to_bytes())


def cluster_with(*entries):
    kafka = Kafka()
    kafka.create("log", 1)
    for kind, data in entries:
        for message in chunks.to_chunks(("log", 0), kind, data)[1]:
            kafka.append(message)
    return Client(kafka, Bystander())


def replica_after(*entries, kind=NaiveBayes):
    """The replica of a log that begins with an empty model."""
    first = chunks.CHECKPOINT, checkpoint(kind()).encode()
    replica = Replica(cluster_with(first, *entries), "log")
    replica.catch_up()
    return replica


@pytest.mark.parametrize(
    "damage",
    [
        {"rows": ROWS[:-3]},
        {"rows": b"\xdd\xff\xff\xff\xff"},
        {"rows": as_list([pack({})] * 3)},
        {"weights": [1.0]},
    ],
    ids=["cut", "endless", "a row too many", "a weight too few"],
)
def test_a_replica_goes_on_past_a_malformed_lesson(damage, caplog):
    lessons = lesson(0), lesson(2, **damage), lesson(4)
    replica = replica_after(*((chunks.LESSON, one.encode()) for one in lessons))
    assert (replica.model.class_counts, replica.conflicts) == ({"a": 2, "b": 4}, 2)
    assert replica.positions == {("events", 0): 6}
    (warning,) = caplog.messages
    assert warning.startswith("log partition 0, offset 2: skipping a malformed lesson: ")


@pytest.mark.parametrize(
    ("kind", "data", "what"),
    [
        (chunks.LESSON, b"junk", "lesson"),
        (chunks.LESSON, zstandard.compress(pack({"spans": 1})), "lesson"),
        (chunks.CHECKPOINT, b"junk", "checkpoint"),
        (
            chunks.CHECKPOINT,
            Checkpoint(1, GroupConfig({}, {}, None), [], 0, b"junk").encode(),
            "checkpoint",
        ),
    ],
    ids=["not zstd", "not a lesson", "not a checkpoint", "not a model"],
)
def test_an_entry_that_cannot_be_decoded_is_named(kind, data, what):
    with pytest.raises(StreamError, match=f"^log partition 0, offset 1: this {what} can't .*$"):
        replica_after((kind, data))


def test_a_changelog_block_that_cannot_be_decoded_is_named():
    cluster = cluster_with((chunks.CHANGELOG_BLOCK, zstandard.compress(pack([1]))))
    with pytest.raises(StreamError, match=r"^log partition 0, offset 0: this changelog block"):
        Changelog(cluster, ("log", 0), Options(), StateFile()).restore(lambda: None)


def test_a_repartition_block_that_cannot_be_decoded_is_named():
    cluster = cluster_with((chunks.REPARTITION_BLOCK, zstandard.compress(pack([1]))))
    with pytest.raises(StreamError, match=r"^log partition 0, offset 0: this repartition block"):
        list(in_transit(cluster, ("log", 0), 0, lambda: None))


def spliced(data, rng):
    at = rng.randrange(len(data))
    return data[:at] + rng.randbytes(rng.randint(0, 3)) + data[at + rng.randint(1, 3) :]


def mutated(value, rng):
    """`value` with one part, at any depth, damaged or replaced."""
    if isinstance(value, dict | list) and value and rng.random() < 0.9:
        copy = value.copy()
        key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
        copy[key] = mutated(value[key], rng)
        if rng.random() < 0.1:
            del copy[key]
        return copy
    if isinstance(value, bytes) and rng.random() < 0.9:
        return spliced(value, rng)
    return rng.choice(ODD)


@pytest.mark.parametrize("kind", [NaiveBayes, AdaptiveNB])
def test_any_entry_leaves_a_sound_model_or_a_one_line_error(kind):
    outcomes = set()
    plain_lesson = msgspec.msgpack.decode(pack(lesson(2)))
    plain_checkpoint = msgspec.msgpack.decode(checkpoint(kind()).encode()) | {"position": 2}
    for seed in range(600):
        rng = random.Random(seed)
        if seed % 3:
            entry = chunks.LESSON, zstandard.compress(pack(mutated(plain_lesson, rng)))
        else:
            entry = chunks.CHECKPOINT, pack(mutated(plain_checkpoint, rng))
        if seed % 10 == 0:
            entry = entry[0], spliced(entry[1], rng)
        try:
            replica = replica_after((chunks.LESSON, lesson(0).encode()), entry, kind=kind)
        except StreamError as error:
            assert "\n" not in str(error) and "log" in str(error), seed
            outcomes.add("stopped")
            continue
        proba = loads(replica.model.to_bytes()).predict_proba_one({"n": 1, "v": "x"})
        assert not proba or sum(proba.values()) == pytest.approx(1), seed
        outcomes.add("skipped" if replica.conflicts else "learnt")
    assert outcomes == {"stopped", "skipped", "learnt"}
