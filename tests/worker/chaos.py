"""Three workers on six partitions of a real broker, while things go wrong. `make chaos` runs it.

One group has its labels inline. Another joins late labels, from a topic with other keys and
another number of partitions, in so little memory that the waiting events spill to disk.
"""

import argparse
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from itertools import count
from pathlib import Path

from streamnb import load
from tests.support import topics
from tests.support.broker import Broker
from tests.support.commands import succeed
from tests.support.models import assert_same_counts
from tests.support.site import Site
from tests.support.streams import events

FAULTS = ["SIGKILL", "SIGSTOP", "broker restart", "add a worker", "remove a worker"]
FAULTS += ["add partitions"]
LATE_FAULTS = ["delete a state folder"]
IN_LITTLE_MEMORY = """
from streamnb_consumers.processing import entry_store
entry_store.MEMORY_BUDGET = 1 << 20
import streamnb_consumers.__main__
"""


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
        self.labels = topics.create(broker.address, topics.unique("labels"), 4) if late else None
        # Only naive's counts don't depend on the order in which partitions are learnt.
        self.options = ["--model", "naive", *(["--labels-topic", self.labels] if late else [])]
        self.sent, self.folders = Counter(), {}

    def add_worker(self):
        command = self.site.worker_command(
            *self.options, "--checkpoint-every", "5s", "--client", self.random.choice(self.clients)
        )
        # A new worker finds the folder that an earlier one left.
        taken = {self.folders[worker] for worker in self.workers}
        folder = next(name for n in count() if (name := f"state-{n}") not in taken)
        python = [sys.executable, "-X", "faulthandler", "-c", IN_LITTLE_MEMORY]
        with open("workers.log", "ab") as log:
            worker = subprocess.Popen([*python, *command, "--state-dir", folder], stderr=log)
        self.folders[worker] = folder
        self.workers.append(worker)
        self.site.processes.append(worker)

    def feed(self, size):
        """One record in 500 is bad. Some labels come early, half a round late, and some twice."""
        stream = list(events(size, self.random.random(), first=self.sent["events"]))
        labels = (
            [{"id": event["id"], "label": event.pop("label")} for event in stream]
            if self.labels
            else []
        )
        bad = [b"{broken"] * (size // 500)
        mistakes = [label | {"label": "mistake"} for label in labels[::100]]
        self.send_labels(self.held + mistakes + labels[: size // 10])
        self.site.send(stream + bad)
        self.send_labels(labels[size // 20 : size // 2])
        self.held = labels[size // 2 :]
        self.sent += Counter(events=size, bad=len(bad))

    def send_labels(self, labels):
        if labels:
            topics.send(self.broker.address, self.labels, labels, key_of=lambda id_: id_[::-1])

    def inflict(self, fault):
        victim = self.random.choice(self.workers)
        if fault == "SIGSTOP":
            victim.send_signal(signal.SIGSTOP)
            time.sleep(self.random.uniform(2.5, 4))  # the session times out after 2 s
            victim.send_signal(signal.SIGCONT)
        elif fault == "broker restart":
            self.broker.restart()
        elif fault == "add partitions":
            topic = self.random.choice([self.site.topic, self.labels or self.site.topic])
            with topics.admin(self.broker.address) as admin:
                admin.create_partitions({topic: len(topics.ends(self.broker.address, topic)) + 1})
        elif fault == "delete a state folder":  # under a worker that goes on running
            shutil.rmtree(self.folders[victim], ignore_errors=True)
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
        kinds = FAULTS + LATE_FAULTS * bool(self.labels)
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
        assert not model.class_counts.get("mistake"), "each correction replaces its label"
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
                storm.run(round(size * share), max(round(faults * share), 7 if late else 6))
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
