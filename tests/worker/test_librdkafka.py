"""A call that the client never answers must not hold a worker for ever."""

import threading
from concurrent.futures import Future
from types import SimpleNamespace

import pytest

from streamnb_consumers.broker.interface import Interrupted
from streamnb_consumers.broker.librdkafka import closing
from streamnb_consumers.broker.librdkafka import cluster as adapter
from streamnb_consumers.broker.librdkafka.writing import Writer


@pytest.fixture
def client():
    return "librdkafka"


def test_a_lost_admin_request_can_be_retried(cluster, monkeypatch):
    lost = SimpleNamespace(list_offsets=lambda specs, **_: dict.fromkeys(specs, Future()))
    monkeypatch.setattr(adapter, "_LONGEST_WAIT", 0)
    monkeypatch.setattr(cluster, "_admin", lost)
    with pytest.raises(Interrupted, match="no answer"):
        cluster.offsets([("events", 0)], "end")


def test_a_writer_that_will_not_close_is_abandoned(monkeypatch):
    released, finished = threading.Event(), threading.Event()
    stuck = SimpleNamespace(purge=lambda **_: (released.wait(30), finished.set()))
    monkeypatch.setattr(closing, "_PATIENCE", 0.05)
    Writer(lambda _: stuck, None).close()
    assert not finished.is_set()
    released.set()
