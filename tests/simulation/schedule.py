"""Runs real workers over the in-memory Kafka, with faults drawn from a seed.

`python -m tests.simulation.schedule SEED` runs one schedule again and prints its faults.
"""

import heapq
import json
import logging
import math
import random
import shutil
import sys
import tempfile
import threading
from collections import Counter
from functools import partial
from itertools import count
from pathlib import Path
from unittest import mock

from greenlet import getcurrent, greenlet

from streamnb_consumers import Deployment, Options, Worker
from streamnb_consumers.formats import state_file
from streamnb_consumers.kafka.interface import Message, RetriableError
from streamnb_consumers.processing import entry_store, join_buffer
from streamnb_consumers.processing.joining import step_for
from streamnb_consumers.records import Records
from streamnb_consumers.worker import checkpoints, chunks, worker
from streamnb_consumers.worker.replica import current_model
from tests.simulation.memory_kafka import Client, Kafka
from tests.support.models import MODELS, assert_same_counts
from tests.support.streams import events

STORMY_SECONDS, LONGEST_RUN = 4.0, 60.0
START = 1_800_000_000_000
COMMIT_STEPS = [
    f"{when} {step}"
    for step in ("begin", "send", "offsets", "commit")
    for when in ("before", "after")
]


def run_time(seconds):
    return START + round(seconds * 1000)


class Crash(BaseException):
    pass


class Process:
    def __init__(self, run):
        self.run, self.random, self.is_alive = run, run.random, True
        self.stop, self.silence = threading.Event(), (math.inf, math.inf)
        self.folder = run.state_folder()
        deployment = Deployment("events", "group", state_dir=self.folder)
        self.worker = Worker(
            Client(run.kafka, self), deployment, MODELS[run.model](), run.options, clock=self
        )
        self.greenlet = greenlet(self.main)

    def main(self):
        try:
            self.worker.run(self.stop)
        except Crash:
            self.run.after(self.random.uniform(0, 1), self.run.start_worker)
        except (
            RetriableError
        ):  # a broker that fails at the start is an error, and the worker is restarted
            self.run.after(0.1, self.run.start_worker)
        self.is_alive = False

    def monotonic(self):
        return self.run.kafka.now

    def time(self):
        return run_time(self.run.kafka.now) / 1000

    def sleep(self, seconds):
        self.run.after(seconds, self.greenlet.switch)
        getcurrent().parent.switch()

    def silent_since(self):
        start, stop = self.silence
        return start if start <= self.monotonic() < stop else math.inf

    def call(self, step, seconds=0):
        if not self.is_alive:
            raise Crash
        self.sleep(seconds + self.random.uniform(0.001, 0.01))
        chance = 0.04 if " " in step else 0.003
        if self.monotonic() > STORMY_SECONDS or self.random.random() > chance:
            return
        fault = self.random.choice(["crash", "freeze", "lost reply"])
        self.run.faults.append((fault, step))
        if fault == "crash":
            self.is_alive, self.silence = False, (self.monotonic(), math.inf)
            raise Crash
        if fault == "lost reply":
            raise RetriableError("no answer")
        pause = self.random.uniform(0.3, 1.5)
        self.silence = (self.monotonic(), self.monotonic() + pause)
        self.sleep(pause)

    def repeats_a_lesson(self):
        return self.monotonic() < STORMY_SECONDS and self.random.random() < 0.05


class Bystander:
    """A process that nothing goes wrong for."""

    random = random.Random(0)

    def call(self, step, seconds=0):
        pass


class Run:
    """Random events and labels, which arrive as the faults go on."""

    def __init__(self, seed, folder):
        self.random, self.kafka, self.folder = random.Random(seed), Kafka(), Path(folder)
        self.queue, self.processes, self.faults, self.serial = [], [], [], 0
        self.memory_budget, self.most_closed = entry_store.MEMORY_BUDGET, join_buffer.MOST_CLOSED
        self.has_state_folders = False
        self.prepare(seed)
        for _ in range(self.random.randint(1, 3)):
            self.after(self.random.uniform(0, 0.3), self.start_worker)
        self.after(self.random.uniform(0, STORMY_SECONDS), self.replace_worker)

    def prepare(self, seed):
        self.partitions = self.random.choice([1, 2, 3])
        self.model = self.random.choice(["naive", "naive", "categorical", "adaptive"])
        late = {"labels_topic": "labels", "label_window": 1.0}
        # Which events a cap keeps depends on how the ids are partitioned.
        cap = {"max_waiting": 4} if self.partitions == 1 else {"learn_at": "window-end"}
        self.options = Options(
            **self.random.choice([{}, {}, late, late | {"default_label": "ok"}, late | cap])
        )
        self.kafka.create("events", self.partitions)
        self.kafka.create("labels", 1 if self.partitions == 1 else self.random.randint(1, 4))
        if self.partitions > 1:
            grown = self.random.choice(["events", self.options.labels_topic or "events"])
            self.after(self.random.uniform(0, 8), lambda: self.add_partition(grown))
            self.most_closed = self.random.choice([3, self.most_closed])
        if self.options.labels_topic and self.random.random() < 0.5:
            self.spill_to_disk(5000)
        self.schedule_input(seed)

    def add_partition(self, topic):
        if self.kafka.now < STORMY_SECONDS:
            self.kafka.add_partition(topic)

    def spill_to_disk(self, memory_budget):
        self.memory_budget, self.has_state_folders = memory_budget, self.random.random() < 0.7
        self.after(self.random.uniform(0, STORMY_SECONDS), self.delete_a_state_folder)

    def state_folder(self):
        """One that no living worker has, so a new worker often finds an old one's files."""
        if not self.has_state_folders:
            return None
        taken = {process.folder for process in self.processes if process.is_alive}
        return next(path for n in count() if (path := self.folder / str(n)) not in taken)

    def delete_a_state_folder(self):
        shutil.rmtree(self.folder / str(self.random.randrange(2)), ignore_errors=True)

    def after(self, seconds, action):
        self.serial += 1
        heapq.heappush(self.queue, (self.kafka.now + seconds, self.serial, action))

    def arrive(self, topic, key, value, at):
        def append():
            number = key % self.kafka.topics[topic].partitions
            self.kafka.append(Message(topic, raw, None, None, number, run_time(at)))

        raw = value if isinstance(value, bytes) else json.dumps(value).encode()
        self.after(at, append)

    def schedule_input(self, seed):
        """Every label is within its event's window, since whether a later one joins is chance."""
        free, rng = list(range(int(STORMY_SECONDS * 1000))), self.random

        def moment(near=None):
            times = free if near is None else [t for t in free if abs(t - 1000 * near) < 900]
            free.remove(time := rng.choice(times))
            return time / 1000

        for event in events(40, seed):
            at, label, is_junk = moment(), event["label"], rng.random() < 0.1
            if self.options.labels_topic:
                del event["label"]
                for _ in range(rng.choice([0, 1] if is_junk else [0, 1, 1, 1, 2, 3])):
                    late = {"id": event["id"], "label": rng.choice([label, label, "wrong"])}
                    self.arrive("labels", rng.randrange(12), late, moment(near=at))
            self.arrive("events", rng.randrange(12), b"junk" if is_junk else event, at)
        for _ in range(16 if self.options.labels_topic else 0):  # these close every window
            self.arrive("events", 0, {}, STORMY_SECONDS + 1.1)

    def start_worker(self):
        self.processes.append(Process(self))
        self.processes[-1].greenlet.switch()

    def replace_worker(self):
        if living := self.living():
            self.random.choice(living).stop.set()
        self.after(self.random.uniform(0, 1), self.start_worker)

    def living(self):
        return [
            process for process in self.processes if process.is_alive and not process.stop.is_set()
        ]

    def inputs(self, *more):
        topics = ("events", *filter(None, [self.options.labels_topic]), *more)
        return {
            partition: log for partition, log in self.kafka.logs.items() if partition[0] in topics
        }

    def is_done(self):
        return all(
            self.kafka.offsets.get(partition, 0) == len(log.slots)
            for partition, log in self.inputs("group.repartition").items()
        )

    def is_calm(self):
        """Whether all is committed, and every worker has its partitions and has read the log."""
        offsets = {partition: at for partition, at in self.kafka.offsets.items() if at}
        workers = [process.worker for process in self.living()]
        is_ready = all(
            one.monitor.is_ready and one._context.replica.positions.items() >= offsets.items()
            for one in workers
        )
        return self.is_done() and is_ready and not self.kafka.open

    def advance(self, until):
        while self.queue[0][0] < until:
            self.kafka.now, _, action = heapq.heappop(self.queue)
            self.kafka.expire()
            action()

    def play(self):
        """Until it is calm twice running: a new task starts by writing, even with no input."""
        until, calm = STORMY_SECONDS + 1.1, 0
        while until < LONGEST_RUN and calm < 2:
            self.advance(until := until + 0.7)
            calm = calm + 1 if self.is_calm() else 0

    def check(self):
        records = sorted(
            (r for log in self.inputs().values() for r in log.committed()),
            key=lambda r: r.timestamp,
        )
        replayed = MODELS[self.model]()
        with mock.patch.object(join_buffer, "MOST_CLOSED", math.inf):
            outcome = step_for(replayed, self.options).process(Records.of(records))
        predictions = [
            json.loads(record.value) for record in self.kafka.committed("group.predictions")
        ]
        assert Counter(p["id"] for p in predictions) == Counter(outcome.ids), (
            "one prediction an event"
        )
        rejects = Counter(record.value for record in self.kafka.committed("group.rejects"))
        assert rejects == Counter(reject.record.value for reject in outcome.rejects), (
            "one reject a bad record"
        )

        model = current_model(Client(self.kafka, Bystander()), "group")
        assert model.n_learnt == replayed.n_learnt, "each label is learnt once"
        if self.partitions == 1 or self.model != "adaptive":
            assert_same_counts(model, replayed)
        if self.partitions == 1:
            assert [p["proba"] for p in predictions] == [p.proba for p in outcome.predictions()]
        assert {process.worker.model.to_bytes() for process in self.living()} == {
            model.to_bytes()
        }, "replicas are identical"


class CaseRun(Run):
    """One of `late_labels.CASES`, as a backlog or arriving as the faults go on."""

    def __init__(self, seed, folder, case):
        self.case = case(150, START)
        super().__init__(seed, folder)

    def prepare(self, seed):
        self.model, self.options, records = "naive", self.case.options, self.case.records()
        for topic, size in self.case.partitions.items():
            self.kafka.create(topic, size)
        self.spill_to_disk(20_000)
        seconds = STORMY_SECONDS * (seed % 2)
        for index, (topic, number, time, value) in enumerate(records):
            message = Message(topic, value, None, None, number, time)
            self.after(seconds * index / len(records), partial(self.kafka.append, message))

    def check(self):
        predictions = self.kafka.committed("group.predictions")
        assert len(predictions) == len(self.case.of("events")), "one prediction an event"
        model = current_model(Client(self.kafka, Bystander()), "group")
        self.case.check(model, len(self.kafka.committed("group.rejects")))


def simulate(seed, case=None):
    """Raises if a promise is broken, and returns the faults that were injected."""
    random.seed(seed)
    with tempfile.TemporaryDirectory() as folder:
        run = CaseRun(seed, folder, case) if case else Run(seed, folder)
        with (
            mock.patch.object(chunks, "CHUNK_BYTES", 300),
            mock.patch.object(checkpoints, "MOST_LESSONS", 4),
            mock.patch.object(worker, "HOUSEKEEPING_EVERY", 0.5),
            mock.patch.object(entry_store, "MEMORY_BUDGET", run.memory_budget),
            mock.patch.object(join_buffer, "MOST_CLOSED", run.most_closed),
            # Only processes crash here, so nothing need wait for the disk.
            mock.patch.object(state_file, "_LASTING", state_file._LASTING.replace("NORMAL", "OFF")),
            mock.patch.object(logging.getLogger("streamnb"), "disabled", True),
        ):
            try:
                run.play()
                run.check()
                assert run.is_done(), "the group's offsets reach the end"
            finally:
                for process in run.processes:
                    process.is_alive = False
                    process.greenlet.throw(Crash) if process.greenlet else None
    return run.faults


if __name__ == "__main__":
    print(*simulate(int(sys.argv[1])), sep="\n")
