import re

import pytest

from streamnb_consumers import StreamError
from streamnb_consumers.processing.stream_time import StreamTime
from streamnb_consumers.worker.changelog import Changelog
from streamnb_consumers.worker.replica import Replica
from tests.simulation import memory_kafka
from tests.simulation.schedule import COMMIT_STEPS, simulate
from tests.support.late_labels import CASES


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


@pytest.mark.parametrize("case", CASES)
def test_late_labels_give_the_true_counts_whatever_the_faults(case):
    assert sum(len(simulate(seed, case)) for seed in range(4)) > 4


def test_a_seed_gives_the_same_schedule():
    assert simulate(7) == simulate(7) != simulate(8)


def assert_caught(message=""):
    """Some schedule must end with this message, though others may break another promise."""
    for seed in range(200):
        try:
            simulate(seed)
        except (AssertionError, StreamError) as error:
            if re.search(message, str(error)):
                return
    pytest.fail(f"no schedule ended with {message!r}")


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


def test_it_catches_a_worker_that_keeps_an_uncommitted_model(monkeypatch):
    monkeypatch.setattr(Replica, "discard", lambda _: None)
    assert_caught()


def test_it_catches_a_worker_that_keeps_an_uncommitted_join_buffer(monkeypatch):
    def restore_once(changelog, *arguments, restore=Changelog.restore, **keywords):
        if changelog.buffer.store.changed is None:
            restore(changelog, *arguments, **keywords)

    monkeypatch.setattr(Changelog, "restore", restore_once)
    assert_caught()


def test_it_catches_windows_that_close_on_labels_in_transit(monkeypatch):
    monkeypatch.setattr(StreamTime, "catch_up", lambda time, _: setattr(time, "now", time.reached))
    assert_caught()
