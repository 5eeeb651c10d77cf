"""A worker's work on one assignment of partitions, until a rebalance or a failure ends it."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from streamnb.records import Labels, Learner, Rows

from ..errors import StreamError
from ..kafka.interface import Assignment, GroupConsumer, Message, Producer, TopicPartition
from ..processing.joining import JoiningStep, step_for
from ..processing.outcome import Outcome
from ..records import Records
from .batcher import Batcher, MergingBatcher, WallClock
from .changelog import Changelogs
from .chunks import LESSON, to_chunks
from .join import Join
from .model_log import Lesson, OffsetRange
from .monitor import Monitor
from .recovery import Recovery
from .replica import Replica
from .serialization import prediction_messages, reject_message
from .topics import GroupTopics

log = logging.getLogger("streamnb")
_FIRST_EVENTS, _MOST_EVENTS, _MOST_PROBABILITIES = 100, 20_000, 1_000_000
_BATCH_SECONDS = 1.0
_TRANSACTION_SECONDS, _MESSAGES_IN_THAT_TIME = 10, 100_000
_MESSAGES_A_BLOCK = 100
"""How many predictions take as long to send as one chunk of a block."""


@dataclass(frozen=True)
class Context:
    """The parts of a worker that last from one task to the next."""

    group: GroupTopics
    consumer: GroupConsumer
    replica: Replica
    changelogs: Changelogs
    monitor: Monitor
    recovery: Recovery
    learner: Callable[[], Learner]
    """Gives the model that predicts: the replica's, another group's, or a file's."""
    clock: Callable[[], float]
    wall_clock: WallClock


class Task:
    def __init__(self, context: Context, assignment: Assignment) -> None:
        self.assignment, self._context = assignment, context
        self.numbers = sorted({number for _, number in assignment.partitions})
        self._producer: tuple[int, Producer] | None = None
        self._batch_size = _FIRST_EVENTS
        self._join: Join | None = None
        context.recovery.assigned()

    def take_over(self, wait: Callable[[], None]) -> None:
        """Restore the model, the waiting events and the input positions from Kafka."""
        context, group, partitions = self._context, self._context.group, self.assignment.partitions
        context.consumer.pause(partitions)
        wait()
        group.verify()
        if partitions:
            self._producer_for(0)  # aborts the last owner's open transaction
        while not context.consumer.has_stable_offsets(partitions):
            group.verify()
            wait()
        # Asked first, or a later owner's trim of the repartition topic would look like a gap.
        starts = group.cluster.offsets(partitions, "start")
        context.replica.catch_up()
        self._step = step_for(context.learner().model, group.options)
        # With every partition, no other worker's lesson can come between this one's batches.
        self._learns_at_once = group.deployment.learn and set(partitions) >= set(group.partitions())
        context.changelogs.restore([n for topic, n in partitions if topic == group.repartition])
        self._ends = group.cluster.offsets(partitions, "stable")
        self._batcher = self._open_batcher(starts)
        if isinstance(self._step, JoiningStep) and isinstance(self._batcher, MergingBatcher):
            self._join = Join(group, context.changelogs, context.replica, self._step, self._batcher)
        context.recovery.restored()

    def next_batch(self) -> tuple[Records, list[OffsetRange]]:
        if self._join is not None and (ranges := self._join.announcement()):
            return Records.of([]), ranges
        classes = self._context.learner().model.size.classes
        return self._batcher.batch(min(self._batch_size, _MOST_PROBABILITIES // max(classes, 1)))

    def commit(self, records: Records, ranges: list[OffsetRange]) -> None:
        """One transaction writes all that a batch gave, or none of it."""
        context, replica, started = self._context, self._context.replica, self._context.clock()
        # 1. Make sure that no topic was deleted and created again while these were fetched.
        context.group.verify()
        # 2. Predict, join labels and, with every partition, learn.
        context.recovery.batch_started(changes_model=self._learns_at_once)
        self._step.learner = context.learner()
        if self._join is None:
            outcome, blocks = self._step.process(records, self._learns_at_once), list[Message]()
        else:
            outcome, blocks = self._join.process(records, ranges, self._learns_at_once)
        self._resize(records.size, context.clock() - started)
        rows = outcome.lesson() if context.group.deployment.learn else Rows([], Labels.of([]))
        name, lesson = to_chunks(replica.partition, LESSON, Lesson.of(ranges, rows).encode())
        messages = self._messages(outcome) + blocks + lesson
        # 3. Write the predictions, rejects, repartition and changelog blocks, and lesson.
        producer = self._producer_for(len(messages) + _MESSAGES_A_BLOCK * len(blocks))
        context.recovery.commit_started()
        producer.begin()
        producer.send(messages)
        # 4. Send the offsets. The broker refuses them from a worker that has lost its partitions.
        producer.send_offsets({offsets[:2]: offsets.stop for offsets in ranges}, self.assignment)
        # 5. Commit.
        producer.commit()
        context.recovery.committed()
        if self._learns_at_once:
            replica.learnt_already(name, ranges, outcome.counters["conflicts"])
        context.monitor.committed(outcome)
        if self._join is not None:
            self._join.committed()

    def is_at_end(self) -> bool:
        """Whether every record that was there when the task began has been processed."""
        return not self._behind(self._ends) and (self._join is None or self._join.is_at_end())

    def trim(self) -> None:
        if self._join is not None:
            self._join.trim()

    def lag(self) -> int:
        return self._behind(
            self._context.group.cluster.offsets(self.assignment.partitions, "stable")
        )

    def close(self) -> None:
        """No producer is reused: kafka-python would send an aborted transaction's offsets again."""
        self._context.recovery.ended()
        if self._producer is not None:
            self._producer[1].close()

    def _resize(self, size: int, seconds: float) -> None:
        """Choose the next batch's size, given the last one's size and duration.

        Batches start small, because a group of several workers learns each batch only after it has
        predicted all of it. They take about a second at most, so that polls keep up with the group.
        """
        grown = self._batch_size + (size if self._learns_at_once else size // 4)
        in_time = size * _BATCH_SECONDS / seconds if seconds > _BATCH_SECONDS / 10 else _MOST_EVENTS
        self._batch_size = max(min(grown, int(in_time), _MOST_EVENTS), 4)

    def _behind(self, ends: dict[TopicPartition, int]) -> int:
        return sum(max(end - self._batcher.positions[p], 0) for p, end in ends.items())

    def _open_batcher(self, starts: dict[TopicPartition, int]) -> Batcher:
        context, group, partitions = self._context, self._context.group, self.assignment.partitions
        ends = group.cluster.offsets(partitions, "end")
        positions = {p: context.replica.positions.get(p, start) for p, start in starts.items()}
        reading = (context.consumer, self.assignment, positions, context.clock)
        if group.options.has_late_labels:
            batcher: Batcher = MergingBatcher(*reading, group, context.wall_clock)
        else:
            batcher = Batcher(*reading)
        for partition, offset in list(positions.items()):
            place = f"{partition[0]} partition {partition[1]}"
            if offset > ends[partition]:
                lost = f"it ends at offset {ends[partition]}, but {offset} were learnt"
                raise StreamError(f"{place} has lost records: {lost}")
            if offset < (start := starts[partition]):
                gap = f"{place}: offsets {offset} to {start - 1} aged out before they were read"
                if not group.deployment.skip_gaps:
                    raise StreamError(f"{gap}: pass --skip-gaps to go on without them")
                log.warning("%s; skipping them", gap)
                batcher.skip_to(partition, start)
        return batcher

    def _messages(self, outcome: Outcome) -> list[Any]:
        topics, deployment = self._context.group.topics, self._context.group.deployment
        predictions, rejects = deployment.predictions_topic, deployment.rejects_topic
        return [
            *prediction_messages(outcome, predictions, topics[predictions].partitions),
            *(reject_message(one, rejects, topics[rejects].partitions) for one in outcome.rejects),
        ]

    def _producer_for(self, messages: int) -> Producer:
        """The transactional id has the lowest partition, so its next owner fences this producer."""
        group = self._context.group
        seconds = _TRANSACTION_SECONDS * (1 + messages // _MESSAGES_IN_THAT_TIME)
        if self._producer is not None and self._producer[0] != seconds:
            (_, earlier), self._producer = self._producer, None
            earlier.close()
        if self._producer is None:
            name = f"{group.deployment.group}-{self.numbers[0]}"
            self._producer = seconds, group.cluster.producer(name, seconds)
        return self._producer[1]
