"""Kafka's logs, transactions and groups in memory, behind streamnb's interface.

Every call yields to a scheduler, which may delay it, fail it, or crash its caller.
"""

from dataclasses import dataclass, field

from streamnb_consumers.kafka.interface import (
    OFFSET_METADATA,
    Assignment,
    Message,
    OutOfRangeError,
    RetriableError,
    Topic,
)
from streamnb_consumers.records import Record, Records

SESSION_TIMEOUT, TRANSACTION_TIMEOUT = 0.6, 1.0


@dataclass(eq=False)
class Transaction:
    began: float
    state: str = "open"
    partitions: set = field(default_factory=set)
    offsets: dict = field(default_factory=dict)


@dataclass
class Log:
    start: int = 0
    slots: list = field(default_factory=list)
    """A record and its transaction, if any. A marker has no record."""

    def stable(self):
        unsettled = (at for at, (_, t) in enumerate(self.slots) if t and t.state == "open")
        return max(next(unsettled, len(self.slots)), self.start)

    def committed(self, start=0, stop=None):
        return [r for r, t in self.slots[start:stop] if r and (t is None or t.state == "committed")]


class Kafka:
    def __init__(self):
        self.now = 0.0
        self.logs, self.topics, self.configs = {}, {}, {}
        self.open, self.owners = [], {}
        self.members, self.generation, self.offsets = [], 0, {}

    def create(self, name, partitions, config=()):
        if name not in self.topics:
            self.topics[name], self.configs[name] = Topic(name, partitions), dict(config)
            self.logs |= {(name, number): Log() for number in range(partitions)}

    def add_partition(self, name):
        topic = self.topics[name]
        self.logs[name, topic.partitions] = Log()
        self.topics[name] = topic._replace(partitions=topic.partitions + 1)
        self.generation += 1

    def append(self, message, transaction=None):
        topic, value, key, headers, number, timestamp = Message(*message)
        slots = self.logs[topic, number].slots
        slots.append(
            (Record(topic, number, len(slots), timestamp, key, value, headers or ()), transaction)
        )
        if transaction:
            transaction.partitions.add((topic, number))

    def end(self, transaction, state):
        if transaction and transaction.state == "open":
            transaction.state = state
            self.open.remove(transaction)
            self.offsets |= transaction.offsets if state == "committed" else {}
            for partition in transaction.partitions:
                self.logs[partition].slots.append((None, None))

    def committed(self, topic):
        return [
            record
            for (name, _), log in self.logs.items()
            if name == topic
            for record in log.committed()
        ]

    def expire(self):
        for transaction in [t for t in self.open if self.now > t.began + TRANSACTION_TIMEOUT]:
            self.end(transaction, "aborted")
        for member in [
            m for m in self.members if self.now > m.process.silent_since() + SESSION_TIMEOUT
        ]:
            self.leave(member)

    def leave(self, member):
        if member in self.members:
            self.members.remove(member)
            self.generation += 1


class Client:
    """One process's view. `process.call(name, seconds)` is where the scheduler takes over."""

    def __init__(self, kafka, process):
        self.kafka, self.process = kafka, process

    def open(self):
        return self

    def topics(self, names):
        self.process.call("topics")
        return {name: self.kafka.topics[name] for name in names if name in self.kafka.topics}

    def create_topic(self, name, partitions, config):
        self.kafka.create(name, partitions, config)

    def topic_config(self, name):
        return self.kafka.configs[name]

    def offsets(self, partitions, at):
        self.process.call("offsets")
        edge = {
            "start": lambda log: log.start,
            "stable": Log.stable,
            "end": lambda log: len(log.slots),
        }[at]
        return {partition: edge(self.kafka.logs[partition]) for partition in partitions}

    def delete_before(self, partition, offset):
        self.process.call("delete")
        self.kafka.logs[partition].start = max(self.kafka.logs[partition].start, offset)

    def group_offsets(self, group, partitions):
        return {
            p: (offset, OFFSET_METADATA)
            for p, offset in self.kafka.offsets.items()
            if p in partitions
        }

    def has_members(self, group):
        return bool(self.kafka.members)

    def consumer(self, partitions):
        return Consumer(self.kafka, self.process)

    def group_consumer(self, group, topics):
        return GroupConsumer(self.kafka, self.process, topics)

    def producer(self, transactional_id=None, timeout=10):
        return Producer(self.kafka, self.process, transactional_id)

    def close(self):
        pass


class Consumer(Client):
    def __init__(self, kafka, process):
        super().__init__(kafka, process)
        self.positions, self.paused = {}, set()

    def seek(self, partition, offset):
        self.positions[partition] = offset

    def position(self, partition):
        return self.positions[partition]

    def pause(self, partitions):
        self.paused = set(partitions)

    def poll(self, timeout, most):
        readable = [p for p in self.positions if p not in self.paused]
        is_idle = all(self.positions[p] >= self.kafka.logs[p].stable() for p in readable)
        self.process.call("poll", max(timeout, 0.1) if is_idle and timeout else 0)
        self.rebalance()
        fetched = {}
        for partition, position in self.positions.items():
            log = self.kafka.logs[partition]
            if partition in self.paused:
                continue
            if position < log.start:
                raise OutOfRangeError(partition, position)
            stop = max(
                position, min(log.stable(), position + self.process.random.choice(self.fetch_sizes))
            )
            fetched[partition] = (stop, log.committed(position, stop))
        self.positions |= {partition: stop for partition, (stop, _) in fetched.items()}
        return {
            partition: Records.of(records) for partition, (_, records) in fetched.items() if records
        }

    fetch_sizes = (0, 2, 9, 50)

    def rebalance(self):
        pass


class GroupConsumer(Consumer):
    """Rebalances don't wait for members, so every slow one is a zombie."""

    fetch_sizes = (0, 0, 1, 3)

    def __init__(self, kafka, process, topics):
        super().__init__(kafka, process)
        self.subscribed, self.assignment = topics, None

    def rebalance(self):
        kafka = self.kafka
        if self not in kafka.members:
            kafka.members.append(self)
            kafka.generation += 1
        if self.assignment is None or self.assignment.generation != kafka.generation:
            # As Kafka's range assignor does, with the members in a new order each time.
            rank = (kafka.members.index(self) + kafka.generation) % len(kafka.members)
            partitions = []
            for topic in self.subscribed:
                share, extra = divmod(kafka.topics[topic].partitions, len(kafka.members))
                first = rank * share + min(rank, extra)
                partitions += [(topic, first + n) for n in range(share + (rank < extra))]
            self.assignment = Assignment(partitions, kafka.generation)
            self.positions = dict.fromkeys(self.assignment.partitions, 0)
            self.pause(self.positions)

    def has_stable_offsets(self, partitions):
        def is_pending():
            return any(transaction.offsets.keys() & partitions for transaction in self.kafka.open)

        self.process.call("settled", 0.1 * is_pending())
        return not is_pending()

    def close(self):
        if self.process.is_alive:
            self.kafka.leave(self)


class Producer(Client):
    def __init__(self, kafka, process, name):
        super().__init__(kafka, process)
        self.name, self.transaction = name, None
        process.call("producer")
        if name is not None:
            kafka.end(kafka.owners.get(name, self).transaction, "aborted")
            kafka.owners[name] = self

    def step(self, name):
        self.process.call(name)
        is_over = self.transaction and self.transaction.state != "open"
        if self.name is not None and (self.kafka.owners[self.name] is not self or is_over):
            raise RetriableError("fenced")

    def begin(self):
        self.transaction = None
        self.step("before begin")
        self.transaction = Transaction(self.kafka.now)
        self.kafka.open.append(self.transaction)
        self.process.call("after begin")

    def send(self, messages):
        cut = self.process.random.randint(0, len(messages))
        for name, part in (("before send", messages[:cut]), ("within send", messages[cut:])):
            self.step(name)
            for message in part:
                self.kafka.append(message, self.transaction)
        self.sent = messages
        self.process.call("after send")

    def send_offsets(self, offsets, assignment):
        self.step("before offsets")
        self.check_generation(assignment)
        self.transaction.offsets = dict(offsets)
        self.process.call("after offsets")

    def check_generation(self, assignment):
        if assignment.generation != self.kafka.generation:
            raise RetriableError("illegal generation")

    def commit(self):
        self.step("before commit")
        self.kafka.end(self.transaction, "committed")
        if self.process.repeats_a_lesson():
            for message in self.sent:
                if message[0].endswith("model-log"):
                    self.kafka.append(message)
        self.process.call("after commit")

    def close(self):
        if self.process.is_alive and self.process.random.random() < 0.7:
            self.kafka.end(self.transaction, "aborted")
