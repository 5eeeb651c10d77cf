"""Three workers on six partitions of a real broker, while things go wrong. `make chaos` runs it.

One group joins late labels. Another has its labels inline, and so can be given more partitions.
"""

import argparse
import os
import random
import shutil
import signal
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

from streamnb import load
from tests.support import topics
from tests.support.broker import Broker
from tests.support.commands import spawn, succeed
from tests.support.models import assert_same_counts
from tests.support.site import Site
from tests.support.streams import events

FAULTS = ["SIGKILL", "SIGSTOP", "broker restart", "add a worker", "remove a worker"]


def await_exit(worker):
    try:
        worker.wait(60)
    except subprocess.TimeoutExpired:
        worker.send_signal(signal.SIGABRT)  # so that it logs where it is stuck
        worker.wait()
        print(Path("workers.log").read_text()[-5000:])
        raise


class Storm:
    def __init__(self, broker, clients, late, seed):
        self.broker, self.clients, self.random = broker, clients, random.Random(seed)
        self.site, self.workers, self.held = Site(broker.address).create(6), [], []
        self.labels = topics.create(broker.address, topics.unique("labels"), 6) if late else None
        # Only naive's counts don't depend on the order in which partitions are learnt.
        self.options = ["--model", "naive", *(["--labels-topic", self.labels] if late else [])]
        self.sent = Counter()

    def add_worker(self):
        command = self.site.worker_command(
            *self.options, "--checkpoint-every", "5s", "--client", self.random.choice(self.clients)
        )
        with open("workers.log", "ab") as log:
            self.workers.append(
                spawn(*command, stderr=log, env=os.environ | {"PYTHONFAULTHANDLER": "1"})
            )
        self.site.processes.append(self.workers[-1])

    def feed(self, size):
        """One record in 500 is bad. Some labels come early, half come a round late, some twice."""
        stream = list(events(size, self.random.random(), first=self.sent["events"]))
        labels = (
            [{"id": event["id"], "label": event.pop("label")} for event in stream]
            if self.labels
            else []
        )
        bad = [b"{broken"] * (size // 500)
        self.send_labels(self.held + labels[: size // 10])
        self.site.send(stream + bad)
        self.send_labels(labels[size // 20 : size // 2])
        self.held = labels[size // 2 :]
        self.sent += Counter(events=size, bad=len(bad))

    def send_labels(self, labels):
        if labels:
            topics.send(self.broker.address, self.labels, labels)

    def inflict(self, fault):
        victim = self.random.choice(self.workers)
        if fault == "SIGSTOP":
            victim.send_signal(signal.SIGSTOP)
            time.sleep(self.random.uniform(2.5, 4))  # the session times out after 2 s
            victim.send_signal(signal.SIGCONT)
        elif fault == "broker restart":
            self.broker.restart()
        elif fault == "add partitions":
            with topics.admin(self.broker.address) as admin:
                admin.create_partitions(
                    {self.site.topic: len(topics.ends(self.broker.address, self.site.topic)) + 1}
                )
        elif fault == "add a worker" and len(self.workers) < 4:
            self.add_worker()
        else:
            victim.send_signal(signal.SIGKILL if fault == "SIGKILL" else signal.SIGTERM)
            await_exit(victim)
            self.workers.remove(victim)
        for worker in [worker for worker in self.workers if worker.poll() is not None]:
            # Only one that found no broker as it started may have given up.
            assert fault == "broker restart" or self.just_restarted, "a worker died by itself"
            self.workers.remove(worker)
        self.just_restarted = fault == "broker restart"
        while len(self.workers) < (2 if fault == "remove a worker" else 3):
            self.add_worker()

    just_restarted = False

    def run(self, size, faults):
        kinds = FAULTS + ["add partitions"] * (not self.labels)
        plan = [kinds[index % len(kinds)] for index in range(faults)]
        self.random.shuffle(plan)
        for _ in range(3):
            self.add_worker()
        for index, fault in enumerate(plan):
            self.feed(size * (index + 1) // faults - self.sent["events"])
            time.sleep(self.random.uniform(0, 0.5))
            print(f"{self.sent['events']:>9,} events sent; {fault}", flush=True)
            self.inflict(fault)
            time.sleep(1.5)
        self.send_labels(self.held)
        for worker in self.workers:
            worker.terminate()
            await_exit(worker)
        self.site.drain(*self.options)

    def check(self):
        site = self.site

        def record(name, *names):
            succeed(
                "record",
                *site.connection,
                *(f"--topic={topic}" for topic in names if topic),
                "-o",
                name,
            )
            return name

        predicted = Counter(p["id"] for p in site.predictions())
        assert predicted == Counter(f"e{index}" for index in range(self.sent["events"])), (
            "one prediction an event"
        )
        assert len(site.rejects()) == self.sent["bad"], "one reject a bad record"
        succeed(
            "replay",
            record("input.jsonl", site.topic, self.labels),
            *self.options,
            "--save",
            "replayed.snb",
        )
        model = site.model()
        assert model.n_learnt == self.sent["events"], "each label is learnt once"
        assert_same_counts(model, load("replayed.snb"))
        print(
            f"{len(predicted):,} predictions, {self.sent['bad']:,} rejects "
            f"and {model.n_learnt:,} labels learnt, as in replay"
        )


def chaos(size, faults, clients, seed=0):
    """Runs in the working folder, where it leaves the workers' log."""
    with Broker(os.path.abspath("kafka")) as broker:
        for late, share in ((True, 0.6), (False, 0.4)):
            storm = Storm(broker, clients, late, seed)
            with closing(storm.site):
                storm.run(round(size * share), max(round(faults * share), 5 if late else 6))
                storm.check()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--faults", type=int, default=50)
    parser.add_argument("--client", action="append", help="each worker takes one of these")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    folder = tempfile.mkdtemp(prefix="streamnb-chaos-")
    print(f"working in {folder}")
    os.chdir(folder)
    chaos(
        arguments.events,
        arguments.faults,
        arguments.client or ["kafka-python", "librdkafka"],
        arguments.seed,
    )
    shutil.rmtree(folder)
