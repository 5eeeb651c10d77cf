"""A call that the client never answers must not hold a worker for ever."""

import threading
from concurrent.futures import Future
from types import SimpleNamespace

import pytest

from streamnb_consumers.kafka import deadlines
from streamnb_consumers.kafka.interface import Assignment, RetriableError
from streamnb_consumers.kafka.librdkafka import cluster as adapter
from streamnb_consumers.kafka.librdkafka import producer


@pytest.fixture
def client():
    return "librdkafka"


def test_a_lost_admin_request_can_be_retried(cluster, monkeypatch):
    lost = SimpleNamespace(list_offsets=lambda specs, **_: dict.fromkeys(specs, Future()))
    monkeypatch.setattr(adapter, "_LONGEST_WAIT", 0)
    monkeypatch.setattr(cluster, "_admin", lost)
    with pytest.raises(RetriableError, match="no answer"):
        cluster.offsets([("events", 0)], "end")


def test_offsets_that_are_never_acknowledged_can_be_retried(monkeypatch):
    released = threading.Event()
    stuck = SimpleNamespace(
        init_transactions=lambda _: None,
        flush=lambda _: 0,
        send_offsets_to_transaction=lambda *_: released.wait(30),
    )
    writer = producer.Producer(lambda _: stuck, 10)
    monkeypatch.setattr(producer, "_SPARE_SECONDS", 0)
    monkeypatch.setattr(writer, "_timeout", 0.05)
    with pytest.raises(RetriableError, match="sending offsets: no answer"):
        writer.send_offsets({("events", 0): 1}, Assignment([], None))
    released.set()


def test_a_writer_that_will_not_close_is_abandoned(monkeypatch):
    released, finished = threading.Event(), threading.Event()
    stuck = SimpleNamespace(purge=lambda **_: (released.wait(30), finished.set()))
    monkeypatch.setattr(deadlines, "CLOSING_SECONDS", 0.05)
    producer.Producer(lambda _: stuck, None).close()
    assert not finished.is_set()
    released.set()
