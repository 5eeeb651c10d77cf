"""What the adapter works round. If one of these fails, a newer kafka-python may need less."""

import threading
from contextlib import closing

import kafka
import pytest
from kafka import TopicPartition
from kafka.structs import OffsetAndMetadata

from streamnb_consumers import Connection
from tests.support import topics


@pytest.fixture
def topic(broker):
    return topics.create(broker.address, topics.unique("t"), 2)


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
