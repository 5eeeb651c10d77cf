"""Runs real workers over the in-memory Kafka, with faults drawn from a seed.

`python -m tests.simulation.schedule SEED` runs one schedule again and prints its faults.
"""

import heapq
import json
import logging
import math
import random
import sys
import threading
from collections import Counter
from unittest import mock

from greenlet import getcurrent, greenlet

from streamnb_consumers import Deployment, Options, Worker
from streamnb_consumers.kafka.interface import Message, RetriableError
from streamnb_consumers.processing.joining import step_for
from streamnb_consumers.records import Records
from streamnb_consumers.worker import checkpoints, chunks, worker
from streamnb_consumers.worker.replica import current_model
from tests.simulation.memory_kafka import Client, Kafka
from tests.support.models import MODELS, assert_same_counts
from tests.support.streams import events

STORMY_SECONDS, LONGEST_RUN = 4.0, 60.0
COMMIT_STEPS = [
    f"{when} {step}"
    for step in ("begin", "send", "offsets", "commit")
    for when in ("before", "after")
]


class Crash(BaseException):
    pass


class Process:
    def __init__(self, run):
        self.run, self.random, self.is_alive = run, run.random, True
        self.stop, self.silence = threading.Event(), (math.inf, math.inf)
        deployment = Deployment("events", "group")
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
    def __init__(self, seed):
        self.random, self.kafka = random.Random(seed), Kafka()
        self.queue, self.processes, self.faults, self.serial = [], [], [], 0
        self.partitions = self.random.choice([1, 2, 3])
        self.model = self.random.choice(
            ["naive", "naive", "categorical", *{"adaptive"} & MODELS.keys()]
        )
        late = {"labels_topic": "labels", "label_window": 1.0}
        self.options = Options(
            **self.random.choice(
                [{}, {}, late, late | {"default_label": "ok"}, late | {"max_waiting": 4}]
            )
        )
        for topic in ("events", "labels"):
            self.kafka.create(topic, self.partitions)
        self.schedule_input(seed)
        for _ in range(self.random.randint(1, 3)):
            self.after(self.random.uniform(0, 0.3), self.start_worker)
        self.after(self.random.uniform(0, STORMY_SECONDS), self.replace_worker)

    def after(self, seconds, action):
        self.serial += 1
        heapq.heappush(self.queue, (self.kafka.now + seconds, self.serial, action))

    def schedule_input(self, seed):
        def arrive(topic, number, value, at):
            raw = value if isinstance(value, bytes) else json.dumps(value).encode()
            self.after(
                at,
                lambda: self.kafka.append(
                    Message(topic, raw, None, None, number, int(at * 1e6) // 1000 + 1)
                ),
            )

        times = iter(self.random.sample(range(int(STORMY_SECONDS * 1000)), 200))
        for event in events(40, seed):
            number, label = self.random.randrange(self.partitions), event["label"]
            if self.options.labels_topic:
                del event["label"]
                for _ in range(self.random.choice([0, 1, 1, 1, 2])):
                    arrive(
                        "labels",
                        number,
                        {"id": event["id"], "label": label},
                        next(times) / 1000 + 1e-5,
                    )
            arrive(
                "events",
                number,
                b"junk" if self.random.random() < 0.1 else event,
                next(times) / 1000 + 1e-5,
            )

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

    def inputs(self):
        topics = ("events", *filter(None, [self.options.labels_topic]))
        return {
            partition: log for partition, log in self.kafka.logs.items() if partition[0] in topics
        }

    def is_done(self):
        return all(
            self.kafka.offsets.get(partition, 0) == len(log.slots)
            for partition, log in self.inputs().items()
        )

    def is_calm(self):
        is_ready = all(process.worker.monitor.is_ready for process in self.living())
        return self.is_done() and is_ready and not self.kafka.open

    def advance(self, until):
        while self.queue[0][0] < until:
            self.kafka.now, _, action = heapq.heappop(self.queue)
            self.kafka.expire()
            action()

    def play(self):
        until = STORMY_SECONDS + 1.6
        self.advance(until)
        while until < LONGEST_RUN and not self.is_calm():
            self.advance(until := until + 0.5)
        self.advance(until + 1)

    def check(self):
        records = sorted(
            (r for log in self.inputs().values() for r in log.committed()),
            key=lambda r: r.timestamp,
        )
        replayed = MODELS[self.model]()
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


def simulate(seed):
    """Raises if a promise is broken, and returns the faults that were injected."""
    random.seed(seed)
    run = Run(seed)
    with (
        mock.patch.object(chunks, "CHUNK_BYTES", 300),
        mock.patch.object(checkpoints, "MOST_LESSONS", 4),
        mock.patch.object(worker, "HOUSEKEEPING_EVERY", 0.5),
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
