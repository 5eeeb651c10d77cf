"""Late labels on the real broker."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from kafka import KafkaProducer

from streamnb import NaiveBayes
from streamnb_consumers import Connection, Deployment, Worker
from streamnb_consumers.processing import entry_store
from tests.support import late_labels, topics
from tests.support.site import Site
from tests.support.streams import events

CLIENTS = ["kafka-python", "librdkafka"]
QUICK = {"session.timeout.ms": "2000", "heartbeat.interval.ms": "200"}


@pytest.fixture
def site(broker, here):
    """With one client, which keeps these quick. Groups of two workers have one of each."""
    with closing(Site(broker.address)) as site:
        site.labels = topics.unique("labels")
        site.late = ["--labels-topic", site.labels, "--model", "naive"]
        yield site


def now():
    return int(time.time() * 1000)


def create(site, events, labels):
    site.create(events, message_timestamp_after_max_ms=2**63 - 1)
    topics.create(site.address, site.labels, labels)


def send(site, records):
    with closing(KafkaProducer(bootstrap_servers=site.address, linger_ms=20)) as producer:
        names = {"events": site.topic, "labels": site.labels}
        sent = [
            producer.send(names[topic], value, partition=number, timestamp_ms=stamp)
            for topic, number, stamp, value in records
        ]
        producer.flush()
        assert all(future.succeeded() for future in sent)


def drain(site, case, clients):
    def work(client):
        deployment = Deployment(site.topic, site.group, exit_at_end=True)
        options = replace(case.options, labels_topic=site.labels)
        Worker(Connection(site.address, QUICK, client), deployment, NaiveBayes(), options).run()

    with ThreadPoolExecutor() as pool:
        list(pool.map(work, clients))


def split(stream):
    stream = list(stream)
    labels = [{"id": event["id"], "label": event.pop("label")} for event in stream]
    return stream, labels


@pytest.mark.parametrize("case", late_labels.CASES)
def test_ordinary_troubles_give_the_true_counts(site, monkeypatch, caplog, case):
    monkeypatch.setattr(entry_store, "MEMORY_BUDGET", 100_000)
    client, case = CLIENTS[late_labels.CASES.index(case) % 2], case(3000, now())
    create(site, **case.partitions)
    send(site, case.records())
    caplog.set_level("INFO", "streamnb")
    drain(site, case, [client])
    case.check(site.model(), len(site.rejects()))
    assert case.warning is None or case.warning in caplog.text


def test_two_workers_drain_what_they_send_each_other_and_trim_it(site):
    case = late_labels.other_keys_and_sizes(6000, now())
    create(site, **case.partitions)
    send(site, case.records())
    drain(site, case, CLIENTS)
    case.check(site.model(), len(site.rejects()))
    assert len(site.predictions()) == len(case.of("events"))
    drain(site, case, CLIENTS[:1])
    assert topics.committed_records(site.address, f"{site.group}.repartition") == []


def test_a_burst_of_records_from_the_future_closes_no_window(site):
    (unlabelled, labels), options = split(events(50)), [*site.late, "--label-window", "30m"]
    create(site, 1, 1)
    site.send(unlabelled).send([{}] * 200, timestamp_ms=now() + 59 * 60_000).drain(*options)
    topics.send(site.address, site.labels, labels)
    site.drain(*options)
    assert site.model().n_learnt == 50


def test_partitions_may_be_added_to_either_topic_of_a_running_group(site):
    unlabelled, labels = split(events(400))
    create(site, 2, 1)
    worker = site.send(unlabelled[:200]).start(*site.late)
    site.await_predictions(200)
    with topics.admin(site.address) as admin:
        admin.create_partitions({site.topic: 3, site.labels: 5})
    topics.wait_for(lambda: len(topics.ends(site.address, site.labels)) == 5)
    topics.send(site.address, site.labels, labels)
    site.send(unlabelled[200:])
    topics.wait_for(lambda: site.model().n_learnt == 400)
    site.stop(worker)
    assert (len(site.predictions()), site.rejects()) == (400, [])


def test_a_state_folder_spares_reading_the_changelog_and_may_be_lost(site, monkeypatch):
    monkeypatch.setattr(entry_store, "MEMORY_BUDGET", 10_000)
    (unlabelled, labels), options = split(events(900)), [*site.late, "--state-dir", "state"]
    create(site, 1, 1)
    site.send(unlabelled).drain(*options)
    (file,) = Path("state").iterdir()
    with monkeypatch.context() as watched:
        put, restored = entry_store.EntryStore.put, []
        watched.setattr(entry_store.EntryStore, "put", lambda *a: (restored.append(a), put(*a)))
        site.drain(*options)
    assert len(restored) < 900
    for part, damage in enumerate([file.touch, file.unlink, lambda: file.write_text("junk" * 999)]):
        damage()
        topics.send(site.address, site.labels, labels[part::3])
        site.drain(*options)
    assert (site.model().n_learnt, site.rejects()) == (900, [])
    assert "--state-dir must name a writable" in site.refusal(*site.late, "--state-dir", file / "x")
