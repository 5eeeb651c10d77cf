"""What the adapter works round. If one of these fails, a newer kafka-python may need less."""

import re
import signal
import socket
import threading
from contextlib import closing, contextmanager
from pathlib import Path

import kafka
import pytest
from kafka import TopicPartition
from kafka.record.default_records import DefaultRecordBatch
from kafka.structs import OffsetAndMetadata

from streamnb_consumers import Connection
from streamnb_consumers.kafka.kafka_python import internals
from tests.support import topics


@pytest.fixture
def topic(broker):
    return topics.create(broker.address, topics.unique("t"), 2)


@contextmanager
def frozen(broker):
    broker.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        broker.process.send_signal(signal.SIGCONT)


def assigned(consumer):
    topics.wait_for(lambda: consumer.poll(500) or consumer.assignment())


def test_an_aborted_transactions_offsets_ride_along_with_the_next(broker, topic):
    def send(partition, generation):
        producer.begin_transaction()
        producer.send_offsets_to_transaction(
            {TopicPartition(topic, partition): OffsetAndMetadata(5)}, generation
        )

    with (
        kafka.KafkaConsumer(
            topic,
            bootstrap_servers=broker.address,
            group_id=topic,
            enable_auto_commit=False,
            isolation_level="read_committed",
        ) as consumer,
        kafka.KafkaProducer(bootstrap_servers=broker.address, transactional_id=topic) as producer,
    ):
        assigned(consumer)
        producer.init_transactions()
        with pytest.raises(kafka.errors.KafkaError):
            send(0, consumer.group_metadata()._replace(generation_id=99))
        producer.abort_transaction()
        send(1, consumer.group_metadata())
        producer.commit_transaction()
        assert consumer.committed(TopicPartition(topic, 0)) == 5


def test_rebalance_listeners_run_where_they_cannot_wait(broker, topic):
    class Listener(kafka.ConsumerRebalanceListener):
        def on_partitions_revoked(self, revoked):
            pass

        def on_partitions_assigned(self, partitions):
            with pytest.raises(RuntimeError, match="IO thread"):
                consumer.committed(TopicPartition(topic, 0))
            threads.append(threading.current_thread())

    threads = []
    with kafka.KafkaConsumer(bootstrap_servers=broker.address, group_id=topic) as consumer:
        consumer.subscribe([topic], listener=Listener())
        assigned(consumer)
    assert threads[0] is not threading.current_thread()


def test_the_adapter_gets_its_partitions_however_short_the_polls(broker, topic):
    with (
        closing(Connection(broker.address).open()) as cluster,
        closing(cluster.group_consumer(topic, [topic])) as member,
    ):
        topics.wait_for(lambda: member.poll(0, 1) or member.assignment)
        with topics.admin(broker.address) as admin:
            admin.create_partitions({topic: 3})
        topics.wait_for(
            lambda: (
                member.poll(0, 1) or (member.assignment and len(member.assignment.partitions) == 3)
            )
        )


def test_only_one_file_reaches_into_the_client():
    for path in Path(internals.__file__).parent.glob("*.py"):
        reaches = re.findall(r"(?<!self)\._[a-z]\w*", path.read_text())
        assert bool(reaches) == (path.name == "internals.py"), (path.name, reaches)


def test_tolerate_bad_header_names_is_still_needed(broker, topic, monkeypatch):
    topics.send(broker.address, topic, [b"x"], headers=[(topics.NotUtf8(), b"x")])
    monkeypatch.setattr(DefaultRecordBatch, "_read_msg", internals._read_record)
    with pytest.raises(kafka.errors.CorruptRecordError, match="UnicodeDecodeError"):
        topics.committed_records(broker.address, topic)


def test_forbid_topic_creation_is_still_needed(broker):
    absent = topics.unique("absent")
    with kafka.KafkaProducer(
        bootstrap_servers=broker.address, allow_auto_create_topics=False
    ) as producer:
        assert producer.partitions_for(absent)


def test_request_rejoin_is_still_needed(broker, topic):
    with kafka.KafkaConsumer(
        bootstrap_servers=broker.address,
        group_id=topic,
        enable_auto_commit=False,
        metadata_max_age_ms=200,
    ) as consumer:
        consumer.subscribe([topic])
        consumer.topics()
        assigned(consumer)
        with topics.admin(broker.address) as admin:
            admin.create_partitions({topic: 3})
        coordinator = consumer._coordinator
        topics.wait_for(coordinator.need_rejoin)
        # A frozen broker makes sure that the rejoin outlasts the poll that begins it.
        with frozen(broker):
            topics.wait_for(lambda: consumer.poll(10) or coordinator._join_task)
        topics.wait_for(lambda: coordinator._join_task.is_done)
        consumer.poll(500)
        assert len(consumer.assignment()) < 3
        assert not coordinator.need_rejoin()


def test_accumulator_append_is_still_needed():
    sending = [name for name in dir(kafka.KafkaProducer) if re.match("send|produce|.*batch", name)]
    assert sending == ["send", "send_offsets_to_transaction"]


def test_stop_sender_is_still_needed(broker, topic):
    producer = kafka.KafkaProducer(bootstrap_servers=broker.address)
    producer.send(topic, b"x", partition=0).get()
    with frozen(broker):
        producer.send(topic, b"x", partition=0)
        with pytest.raises(kafka.errors.KafkaTimeoutError):
            producer.close(timeout=0.1)
    producer.flush()
    assert producer._sender.is_alive()
    producer.close()


def test_first_connection_failure_is_still_needed():
    with socket.socket() as deaf, internals.first_connection_failure() as failure:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(kafka.errors.KafkaTimeoutError) as raised:
            kafka.KafkaAdminClient(bootstrap_servers=address, bootstrap_timeout_ms=1000)
    assert "refused" in failure.cause.lower()
    assert "refused" not in str(raised.value).lower()
