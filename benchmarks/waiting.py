"""Twenty million events that wait for their labels: memory, a restart, and a cold takeover.

`python -m benchmarks.waiting [EVENTS]` needs about 10 GB in TMPDIR.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from hashlib import blake2b
from pathlib import Path

import confluent_kafka

from benchmarks.timing import STREAMNB, Row
from streamnb_consumers import Connection
from streamnb_consumers.worker.replica import current_model
from tests.support import topics
from tests.support.broker import Broker
from tests.support.streams import events

SIZE, LABELS = 20_000_000, 1000


def name_of(index):
    """In no order, which is the hardest case for an index on disk."""
    return blake2b(b"%d" % index, digest_size=8).hexdigest()


class Bench:
    def __init__(self, address, folder):
        self.address, self.state = address, Path(folder, "state")
        self.producer = confluent_kafka.Producer(
            {"bootstrap.servers": address, "compression.type": "lz4", "linger.ms": 50}
        )
        self.command = [*STREAMNB, "worker", "-b", address, "--client", "librdkafka"]
        self.command += ["--topic", "events", "--labels-topic", "labels", "--group", "group"]
        self.command += ["--model", "naive", "--label-window", "30d", "--exit-at-end"]
        self.command += ["--state-dir", str(self.state)]
        for topic in ("events", "labels"):
            topics.create(address, topic)

    def send_events(self, first, size):
        fields = [
            json.dumps({f: v for f, v in event.items() if f not in ("id", "label")})[1:]
            for event in events(10_000)
        ]
        for index in range(first, first + size):
            self.producer.produce("events", f'{{"id": "{name_of(index)}", {fields[index % 10_000]}')
            if index % 50_000 == 0:
                self.producer.flush()
        self.producer.flush()

    def send_labels(self, indices):
        for index in indices:
            self.producer.produce("labels", json.dumps({"id": name_of(index), "label": index % 3}))
        self.producer.flush()

    def run_worker(self):
        """Seconds to its first committed prediction, its CPU seconds, and its peak memory in MB."""
        end = sum(topics.ends(self.address, "group.predictions").values())
        consumer = confluent_kafka.Consumer(
            {"bootstrap.servers": self.address, "group.id": "watcher", "fetch.wait.max.ms": 20}
        )
        with closing(consumer):
            consumer.assign([confluent_kafka.TopicPartition("group.predictions", 0, end)])
            start, process = time.perf_counter(), subprocess.Popen(self.command)
            while consumer.poll(1) is None:
                assert (
                    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None
                )
            first = time.perf_counter() - start
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        return first, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024

    def n_learnt(self):
        with closing(Connection(self.address).open()) as cluster:
            return current_model(cluster, "group").n_learnt


def rows(_data, size=SIZE):
    shape = f"{size:,} waiting events"
    with tempfile.TemporaryDirectory() as folder, Broker(folder) as broker:
        bench = Bench(broker.address, folder)
        topics.create(broker.address, "group.predictions")
        bench.send_events(0, size)
        _, cpu, memory = bench.run_worker()
        on_disk = sum(path.stat().st_size for path in bench.state.iterdir())
        yield Row("late labels", f"{shape}, peak memory", memory, target=1000, unit="MB")
        yield Row("late labels", f"{shape}, the state folder", on_disk / 2**20, unit="MB")
        yield Row("late labels", f"{shape}, CPU an event", cpu / size * 1e6)
        for turn, (start, target) in enumerate([("restart", 5), ("cold takeover", None)]):
            bench.send_events(size + turn, 1)
            bench.send_labels(range(turn, size, size // LABELS)[:LABELS])
            first, _, memory = bench.run_worker()
            assert bench.n_learnt() == LABELS * (turn + 1)
            yield Row("late labels", f"{shape}, {start}", first, target=target, unit="s")
            yield Row(
                "late labels", f"{shape}, {start}, peak memory", memory, target=1000, unit="MB"
            )
            shutil.rmtree(bench.state)
        del bench.producer  # or it reports the broker's going


if __name__ == "__main__":
    for row in rows(None, *map(int, sys.argv[1:])):
        print(f"{row.shape}: {row.ours:,.1f} {row.unit}", flush=True)
