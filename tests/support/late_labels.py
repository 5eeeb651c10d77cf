"""Ordinary troubles with late labels, each with the counts that a model should end with.

Replay, the simulation and the real broker are all put through them.
"""

import json
import random
import zlib
from collections import Counter
from dataclasses import dataclass, field

from kafka.partitioner.default import murmur2

from streamnb_consumers import Options

MINUTE, DAY = 60_000, 86_400_000
WINDOW = 10 * MINUTE


def as_java_does(event):
    return murmur2(event["id"].encode()) & 0x7FFFFFFF


def as_librdkafka_does(event):
    return zlib.crc32(event["id"].encode())


def by_customer(event):
    return event["customer"]


@dataclass
class Case:
    """Payments over some time, of which only the frauds are reported, five minutes later."""

    size: int
    now: int
    span: int = 60 * MINUTE
    partitions: dict = field(default_factory=lambda: {"events": 3, "labels": 3})
    event_key: object = as_java_does
    label_key: object = as_java_does
    warning: str | None = None

    def __post_init__(self):
        rng, start = random.Random(self.size), self.now - self.span - 120 * MINUTE
        self.options = Options(labels_topic="labels", label_window=600, default_label="ok")
        self.sent, self.truth = [], {}
        for index in range(self.size):
            event = {"id": f"p{index}", "customer": rng.randrange(50), "shop": f"s{index % 7}"}
            time = start + self.span * index // self.size
            self.truth[event["id"]] = event, "fraud" if rng.random() < 0.2 else "ok"
            self.sent.append(["events", self.event_key(event), time, event])
            if self.truth[event["id"]][1] == "fraud":
                self.report(event, "fraud", time + 5 * MINUTE)
        # Later traffic closes the last windows. It has no ids, so is never learnt.
        self.sent += [["events", 0, start + self.span + 30 * MINUTE, {}] for _ in range(20)]
        self.sent.sort(key=lambda record: record[2])

    def report(self, event, label, time):
        self.sent.append(
            ["labels", self.label_key(event), time, {"id": event["id"], "label": label}]
        )

    def of(self, topic):
        return [record for record in self.sent if record[0] == topic]

    def records(self):
        """Each record's topic, partition, timestamp and value, in the order of sending."""
        return [
            (topic, key % self.partitions[topic], time, json.dumps(value).encode())
            for topic, key, time, value in self.sent
        ]

    def check(self, model, n_rejects):
        counts = Counter((event["shop"], label) for event, label in self.truth.values())
        learnt = model.feature_counts["shop"]
        assert {(s, c): n for s in learnt for c, n in learnt[s].items() if n} == counts
        assert (model.n_learnt, n_rejects) == (self.size, 0)


class Capped(Case):
    def check(self, model, n_rejects):
        frauds = sum(label == "fraud" for _, label in self.truth.values()) / self.size
        spread = (frauds * (1 - frauds) / model.n_learnt) ** 0.5
        assert self.size / 20 < model.n_learnt < 0.8 * self.size
        assert abs(model.class_counts["fraud"] / model.n_learnt - frauds) < 3 * spread
        assert n_rejects == 0


def more_than_memory_holds(size, now):
    """The tests shrink the memory budget to suit."""
    return Case(size, now, span=WINDOW // 2)


def more_than_max_waiting(size, now):
    case = Capped(size, now, span=3 * WINDOW, warning="evicted")
    case.options = Options(**vars(case.options) | {"max_waiting": size // 16})
    return case


def two_partitioners(size, now):
    return Case(size, now, label_key=as_librdkafka_does)


def labels_59_minutes_ahead(size, now):
    case = Case(size, now)
    for label in case.of("labels")[3:5]:
        label[2] += 59 * MINUTE
    return case


def a_backlog_with_one_label_stamped_now(size, now):
    case = Case(size, now, span=3 * DAY)
    case.of("labels")[size // 20][2] = now
    return case


def an_event_in_microseconds(size, now):
    case = Case(size, now, warning="is in microseconds")
    case.of("events")[size // 3][2] *= 1000
    return case


def labels_in_seconds(size, now):
    case = Case(size, now, warning="is in seconds")
    for label in case.of("labels"):
        label[2] //= 1000
    return case


def other_keys_and_sizes(size, now):
    return Case(size, now, partitions={"events": 4, "labels": 2}, event_key=by_customer)


def corrections(size, now):
    case = Case(size, now, label_key=as_librdkafka_does)
    case.options = Options(labels_topic="labels", label_window=600)
    for _, _, time, event in case.of("events")[:size]:
        case.report(event, "ok", time + MINUTE)
    case.sent.sort(key=lambda record: record[2])
    return case


CASES = [
    more_than_memory_holds,
    more_than_max_waiting,
    two_partitioners,
    labels_59_minutes_ahead,
    a_backlog_with_one_label_stamped_now,
    an_event_in_microseconds,
    labels_in_seconds,
    other_keys_and_sizes,
    corrections,
]
