"""Reads and writes a real broker with plain clients, apart from the code under test."""

import json
import time
import uuid
from contextlib import closing

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition


class NotUtf8(str):
    """A header name that goes to the broker as bytes that aren't UTF-8."""

    def encode(self, *_):
        return b"\xff\xfe"


def unique(name):
    return f"{name}-{uuid.uuid4().hex[:8]}"


def admin(address):
    return closing(KafkaAdminClient(bootstrap_servers=address))


def create(address, topic, partitions=1, **configs):
    configs = {name.replace("_", "."): str(value) for name, value in configs.items()}
    with admin(address) as client:
        client.create_topics(
            {topic: {"num_partitions": partitions, "configs": configs}}, wait_for_metadata=True
        )
    return topic


def send(address, topic, values, key_of=str, **options):
    """A dictionary goes as JSON, keyed by its id."""
    with closing(
        KafkaProducer(bootstrap_servers=address, linger_ms=20, max_request_size=4 << 20)
    ) as producer:
        sent = [
            producer.send(
                topic, json.dumps(value).encode(), key_of(value.get("id")).encode(), **options
            )
            if isinstance(value, dict)
            else producer.send(topic, value, b"key", **options)
            for value in values
        ]
        producer.flush()
        for future in sent:
            future.get()


def ends(address, topic, isolation_level="read_uncommitted"):
    with closing(
        KafkaConsumer(bootstrap_servers=address, isolation_level=isolation_level)
    ) as consumer:
        partitions = [
            TopicPartition(topic, number) for number in consumer.partitions_for_topic(topic)
        ]
        return consumer.end_offsets(partitions) if partitions else {}


def committed_records(address, topic):
    """Everything committed, waiting for transactions that are still open."""
    stop, records = ends(address, topic), []
    with closing(
        KafkaConsumer(
            bootstrap_servers=address, isolation_level="read_committed", max_poll_records=50_000
        )
    ) as consumer:
        consumer.assign(list(stop))
        for partition, start in consumer.beginning_offsets(list(stop)).items():
            consumer.seek(partition, start)
        while any(consumer.position(partition) < end for partition, end in stop.items()):
            records += [record for fetched in consumer.poll(100).values() for record in fetched]
    return records


def committed_json(address, topic):
    return [json.loads(record.value) for record in committed_records(address, topic)]


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return result
