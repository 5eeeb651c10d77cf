"""The worker against the loops that it replaces, on a real broker on the same machine."""

import json
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import confluent_kafka
import numpy as np
import psutil

from benchmarks import shapes
from benchmarks.replay import LOOPS
from benchmarks.timing import STREAMNB, Row, per_event, run
from streamnb_consumers import Connection
from streamnb_consumers.worker.replica import current_model
from tests.support import topics
from tests.support.broker import Broker

SIZE, SLOW_SIZE, FEW = 300_000, 60_000, 100
CLIENTS = ("kafka-python", "librdkafka")


class Bench:
    def __init__(self, address, events):
        self.address, self.events = address, events
        self.producer = confluent_kafka.Producer(
            {
                "bootstrap.servers": address,
                "partitioner": "murmur2",
                "queue.buffering.max.messages": 0,
            }
        )
        self.few, self.many = self.topic(events[:FEW]), self.topic(events)

    def topic(self, events, partitions=1):
        name, start = (
            topics.create(self.address, topics.unique("in"), partitions),
            int(time.time() * 1000) - 10**6,
        )
        for event in events:
            self.producer.produce(
                name,
                json.dumps(event),
                str(event["id"]),
                timestamp=start + event["id"] + 1000 * (len(event) == 2),
            )
        self.producer.flush()
        return name

    def worker(self, topic, group, *flags):
        place = ["-b", self.address, "--topic", topic, "--group", group]
        return [*STREAMNB, "worker", "--model", "naive", *place, *flags]  # as the peers are

    def checked(self, command, size):
        group = topics.unique("group")
        cost = run(command(group))
        assert sum(topics.ends(self.address, f"{group}.predictions").values()) >= size
        return cost

    def ours(self, *flags, topic=None, more=()):
        def cost(topic, size, *more):
            return self.checked(
                lambda group: self.worker(topic, group, "--exit-at-end", *flags, *more), size
            )

        few = min(cost(self.few, FEW) for _ in range(2))
        return per_event(cost(topic or self.many, SIZE, *more), few, SIZE - FEW)

    def peer(self, name, size):
        few, many = (
            self.checked(lambda group, n=n: [*LOOPS, name, self.address, self.many, group, n], n)
            for n in (FEW, size)
        )
        return per_event(many, few, size - FEW)

    @contextmanager
    def running(self, topic, group, *flags):
        with subprocess.Popen(self.worker(topic, group, *flags), stderr=subprocess.PIPE) as process:
            while not process.stderr.readline().startswith(b"partitions"):
                assert process.poll() is None
            try:
                yield process
            finally:
                process.terminate()


def throughput(bench, name):
    river, copy, quix = (
        bench.peer("river", SLOW_SIZE),
        bench.peer("copy", SIZE),
        bench.peer("quix", SLOW_SIZE),
    )
    python, native = (bench.ours("--client", client) for client in CLIENTS)
    for measure in ("cpu", "elapsed"):
        shape = f"{name}, {measure.replace('cpu', 'CPU')}"
        for path, ours, peer, theirs, target in (
            ("worker", python, "kafka-python + River loop", river, 4),
            ("worker", python, "a loop that only copies", copy, 0.75),
            ("worker, librdkafka", native, "kafka-python + River loop", river, 10),
            ("worker, librdkafka", native, "Quix Streams + River", quix, 10),
        ):
            yield Row(path, shape, getattr(ours, measure), peer, getattr(theirs, measure), target)
    unlabelled = bench.topic([event | {"label": None} for event in bench.events])
    labels = bench.topic([{"id": event["id"], "label": event["label"]} for event in bench.events])
    late = bench.ours(topic=unlabelled, more=["--labels-topic", labels])
    yield Row(
        "worker",
        f"{name}, each label in a record of its own, CPU",
        late.cpu,
        "its own inline labels",
        python.cpu,
        1 / 3,
    )


def scaling(bench, name):
    topic = bench.topic(bench.events * 2, partitions=6)

    def elapsed(workers):
        command = bench.worker(topic, group := topics.unique("group"), "--exit-at-end")
        with ThreadPoolExecutor() as pool:
            return max(cost.elapsed for cost in pool.map(run, [command] * workers)) / (
                2 * SIZE
            ) * 1e6, group

    (one, _), (two, _) = elapsed(1), elapsed(2)
    yield Row("two workers", f"{name}, 6 partitions, elapsed with start-up", two, "one worker", one)

    # A replica that reads a log with no later checkpoint does just what a follower does.
    group = topics.unique("group")
    with (
        bench.running(bench.many, group) as process,
        closing(Connection(bench.address).open()) as cluster,
    ):
        topics.wait_for(lambda: current_model(cluster, group).n_learnt == SIZE)
        process.kill()
        start = time.process_time()
        current_model(cluster, group)
        yield Row(
            "following a lesson",
            f"{name}, CPU a labelled event",
            (time.process_time() - start) / SIZE * 1e6,
        )


def latency(bench, client, seconds=8):
    topic, group, delays = bench.topic([]), topics.unique("group"), []
    consumer = confluent_kafka.Consumer(
        {"bootstrap.servers": bench.address, "group.id": group, "fetch.wait.max.ms": 10}
    )
    with bench.running(topic, group, "--client", client) as process, closing(consumer):
        consumer.assign([confluent_kafka.TopicPartition(f"{group}.predictions", 0, 0)])
        start, sent = time.monotonic(), 0
        while len(delays) < 1000 * seconds:
            while sent < min(time.monotonic() - start, seconds) * 1000:
                bench.producer.produce(topic, json.dumps(bench.events[sent]))
                sent += 1
            delays += [
                time.time() * 1000 - message.timestamp()[1]
                for message in consumer.consume(1000, 0.002)
            ]
        shape = f"{client}, 1,000 events a second, 99th percentile after the first 2 s"
        yield Row(
            "event to committed prediction",
            shape,
            float(np.percentile(delays[2000:], 99)),
            target=150,
            unit="ms",
        )
        yield Row(
            "idle worker",
            client,
            psutil.Process(process.pid).cpu_percent(20),
            target=2,
            unit="% of a core",
        )


def sharing(bench):
    """Each of two workers has one partition: one gets a label, and the other is probed."""
    topic, group, lags = bench.topic([], partitions=2), topics.unique("group"), []
    consumer = confluent_kafka.Consumer(
        {"bootstrap.servers": bench.address, "group.id": group, "fetch.wait.max.ms": 10}
    )
    with bench.running(topic, group), bench.running(topic, group), closing(consumer):
        consumer.assign([confluent_kafka.TopicPartition(f"{group}.predictions", 1, 0)])
        time.sleep(2)
        for learnt in range(1, 11):
            start, known = time.monotonic(), 0
            bench.producer.produce(topic, json.dumps(bench.events[learnt]), partition=0)
            while known < learnt:
                bench.producer.produce(topic, "{}", partition=1)
                known = json.loads(consumer.poll().value())["n_learnt"]
            lags.append(time.monotonic() - start)
        bench.producer.flush()
    yield Row(
        "sharing",
        "from one worker's label to another's prediction, the worst of 10",
        max(lags),
        target=1,
        unit="s",
    )


def restore(bench):
    stream = shapes.as_events(shapes.categorical(72_000, values=10**8))
    command = bench.worker(bench.topic(stream), topics.unique("group"), "--exit-at-end")
    run(command)
    yield Row(
        "restore",
        "a million categories, a worker's whole run",
        run(command).elapsed,
        target=5,
        unit="s",
    )


def rows(folder):
    name, events = shapes.log_events(folder, SIZE)
    with tempfile.TemporaryDirectory() as scratch, Broker(scratch) as broker:
        bench = Bench(broker.address, events)
        yield from throughput(bench, name)
        yield from scaling(bench, name)
        for client in CLIENTS:
            yield from latency(bench, client)
        yield from sharing(bench)
        yield from restore(bench)
        del bench.producer  # or it reports the broker's going
