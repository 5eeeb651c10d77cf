import pytest

from streamnb_consumers import StreamError
from streamnb_consumers.worker.changelog import Changelogs
from streamnb_consumers.worker.replica import Replica
from tests.simulation import memory_kafka
from tests.simulation.schedule import COMMIT_STEPS, simulate


@pytest.mark.parametrize("first", range(0, 1000, 200))
def test_the_promises_hold_in_every_schedule(first):
    faults = set()
    for seed in range(first, first + 200):
        try:
            faults.update(simulate(seed))
        except Exception as error:
            error.add_note(f"run it again: python -m tests.simulation.schedule {seed}")
            raise
    assert faults >= {
        (fault, step) for fault in ("crash", "freeze", "lost reply") for step in COMMIT_STEPS
    }


def test_a_seed_gives_the_same_schedule():
    assert simulate(7) == simulate(7) != simulate(8)


def assert_caught(message):
    with pytest.raises((AssertionError, StreamError), match=message):
        for seed in range(200):
            simulate(seed)


def test_it_catches_a_worker_without_transactions(monkeypatch):
    append = memory_kafka.Kafka.append
    monkeypatch.setattr(
        memory_kafka.Kafka,
        "append",
        lambda kafka, message, transaction=None: append(kafka, message),
    )
    assert_caught("one prediction an event|learnt once|has a gap|checksum")


def test_it_catches_a_replica_without_the_duplicate_check(monkeypatch):
    monkeypatch.setattr(Replica, "_is_new", lambda replica, ranges: True)
    assert_caught("learnt once|one prediction an event")


def test_it_catches_zombies_that_are_not_fenced(monkeypatch):
    monkeypatch.setattr(
        memory_kafka.Producer, "check_generation", lambda producer, assignment: None
    )
    assert_caught("one prediction an event|one reject|has a gap")


@pytest.mark.parametrize("part", [Replica, Changelogs])
def test_it_catches_a_worker_that_keeps_an_uncommitted_batch(monkeypatch, part):
    monkeypatch.setattr(part, "discard", lambda _: None)
    with pytest.raises((AssertionError, StreamError)):
        for seed in range(200):
            simulate(seed)
