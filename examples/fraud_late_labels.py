"""Fraud scoring on Kafka, where only frauds are reported, and an hour late.

Run `make kafka-up`, then `python examples/fraud_late_labels.py 127.0.0.1:9092`.
"""

import json
import sys
import time

from kafka import KafkaAdminClient, KafkaProducer
from payments import payments

from streamnb import NaiveBayes
from streamnb_consumers import Connection, Deployment, Options, Worker

brokers, run = sys.argv[1], time.time_ns()
events, reports, group = f"payments-{run}", f"chargebacks-{run}", f"fraud-{run}"
MINUTE = 60_000

with KafkaAdminClient(bootstrap_servers=brokers) as admin:
    admin.create_topics(
        {topic: {"num_partitions": 2} for topic in (events, reports)}, wait_for_metadata=True
    )

# Four days of payments, one a minute.
with KafkaProducer(bootstrap_servers=brokers) as producer:
    for minutes, payment in enumerate(payments(5760)):
        at, key = run // 10**6 - (6000 - minutes) * MINUTE, payment["id"].encode()
        if payment.pop("label") == "fraud":
            report = {"id": payment["id"], "label": "fraud"}
            producer.send(reports, json.dumps(report).encode(), key, timestamp_ms=at + 60 * MINUTE)
        producer.send(events, json.dumps(payment).encode(), key, timestamp_ms=at)

# A payment that isn't reported within two hours is learnt as "ok".
options = Options(
    labels_topic=reports, label_window=2 * 3600, default_label="ok", positive="fraud", threshold=0.3
)
model = NaiveBayes(features={"zip": "categorical"})
worker = Worker(Connection(brokers), Deployment(events, group, exit_at_end=True), model, options)
worker.run()

print("learnt:", dict(worker.model.class_counts))
print("fraud:", worker.monitor.rolling().summary()["classes"]["fraud"])
