"""The programs that users run today: `python -m benchmarks.peers.loops NAME ARGUMENT...`."""

import json
import sys
import tempfile

from benchmarks.peers.river_model import Mixed


def replay(out, log):
    model = Mixed()
    with open(log) as events, open(out, "w") as predictions:
        predictions.writelines(json.dumps(model.answer(json.loads(line))) + "\n" for line in events)


def copy(address, topic, group, size, transform=lambda value: value):
    """At least once, with no transaction."""
    from kafka import KafkaConsumer, KafkaProducer

    common = {"bootstrap_servers": address, "metrics_enabled": False}
    consumer = KafkaConsumer(
        topic, group_id=group, auto_offset_reset="earliest", max_poll_records=5000, **common
    )
    producer, left = KafkaProducer(linger_ms=50, batch_size=1 << 18, **common), int(size)
    while left:
        for records in consumer.poll(1000, min(left, 5000)).values():
            left -= len(records)
            for record in records:
                producer.send(f"{group}.predictions", transform(record.value), record.key)
    producer.close()
    consumer.close()


def river(*arguments):
    model = Mixed()
    copy(*arguments, lambda value: json.dumps(model.answer(json.loads(value))).encode())


def quix(address, topic, group, size):
    from quixstreams import Application

    with tempfile.TemporaryDirectory() as state:
        settings = {
            "auto_offset_reset": "earliest",
            "processing_guarantee": "exactly-once",
            "state_dir": state,
        }
        application = Application(address, consumer_group=group, loglevel="ERROR", **settings)
        stream = application.dataframe(application.topic(topic))
        stream.apply(Mixed().answer).to_topic(application.topic(f"{group}.predictions"))
        application.run(count=int(size), collect=False)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
