"""A worker's hold on its partitions, from one takeover until a rebalance or a failure."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from streamnb.batches.labels import Labels

from ..broker.interface import Assignment, Member, Partition, Writer
from ..errors import StreamError
from ..records import Records
from ..step.rows import Rows, Runner
from ..step.step import Outcome, Step
from .founding import Group
from .intake import Intake, MergingIntake
from .journal import Journals
from .model_log import Lesson, Span
from .monitor import Monitor
from .outgoing import prediction_messages, reject_message
from .pieces import LESSON, cut
from .replica import Replica

log = logging.getLogger("streamnb")
_FIRST_EVENTS, _MOST_EVENTS, _MOST_PROBABILITIES = 100, 20_000, 1_000_000
_BATCH_SECONDS = 1.0
_TRANSACTION_SECONDS, _MESSAGES_IN_THAT_TIME = 10, 100_000


@dataclass(frozen=True)
class Post:
    """What outlasts a tenure."""

    group: Group
    member: Member
    replica: Replica
    journals: Journals
    monitor: Monitor
    runner: Callable[[], Runner]
    """Gives the model that predicts: the replica's, another group's, or a file's."""
    clock: Callable[[], float]


class Tenure:
    def __init__(self, post: Post, assignment: Assignment) -> None:
        self.assignment, self._post = assignment, post
        self.numbers = sorted({number for _, number in assignment.partitions})
        self.is_open = False
        self._writer: tuple[int, Writer] | None = None
        self._is_committing, self._room = False, _FIRST_EVENTS

    def take_over(self, wait: Callable[[], None]) -> None:
        """Make the model, the waiting events and the positions just what the logs say they are."""
        post, group, partitions = self._post, self._post.group, self.assignment.partitions
        post.member.pause(partitions)
        wait()
        group.verify()
        if partitions:
            self._writer_for(0)  # aborts what the last owner left open
        while not post.member.is_settled(partitions):
            group.verify()
            wait()
        post.replica.catch_up()
        post.journals.open(self.numbers, post.replica.positions)
        self._step = Step(post.runner().model, group.options, late=group.has_late_labels)
        self._step.waiting = post.journals.waiting()
        self._learns_at_once = group.deployment.learn and set(partitions) >= set(group.partitions())
        self._ends = group.cluster.offsets(partitions, "stable")
        self._intake, self.is_open = self._open_intake(), True

    def next_batch(self) -> tuple[Records, list[Span]]:
        classes = len(self._post.runner().model.engine.store.class_index)
        return self._intake.batch(min(self._room, _MOST_PROBABILITIES // max(classes, 1)))

    def commit(self, records: Records, spans: list[Span]) -> None:
        """One transaction writes all that a batch gave, or none of it."""
        post, replica, started = self._post, self._post.replica, self._post.clock()
        # 1. Make sure that the records came from the topics that the group was founded on.
        post.group.verify()
        # 2. Predict. Until the commit is known, what this changes in memory is ahead of the logs.
        replica.is_stale, self._step.runner = self._learns_at_once, post.runner()
        post.journals.stand_at({})
        outcome = self._step.process(records, learn=self._learns_at_once)
        self._resize(records.size, post.clock() - started)
        rows = outcome.lesson() if post.group.deployment.learn else Rows([], Labels.of([]))
        name, lesson = cut(replica.partition, LESSON, Lesson.of(spans, rows).encode())
        messages = self._answers(outcome) + post.journals.messages() + lesson
        # 3. Write.
        writer, self._is_committing = self._writer_for(len(messages)), True
        writer.begin()
        writer.send(messages)
        # 4. Send the offsets. The broker refuses them from a worker that has lost its partitions.
        writer.send_offsets({span[:2]: span.stop for span in spans}, self.assignment)
        # 5. Commit.
        writer.commit()
        self._is_committing = False
        post.journals.stand_at(self._intake.positions)
        if self._learns_at_once:
            replica.learnt_already(name, spans, outcome.tally["conflicts"])
        post.monitor.committed(outcome)

    def is_at_end(self) -> bool:
        """Whether all that was there at the takeover is done."""
        return not self._behind(self._ends)

    def lag(self) -> int:
        return self._behind(self._post.group.cluster.offsets(self.assignment.partitions, "stable"))

    def close(self) -> None:
        """The writer goes too: kafka-python would send an aborted transaction's offsets again."""
        self._post.monitor.tally["aborted"] += self._is_committing
        if self._writer is not None:
            self._writer[1].close()

    def _resize(self, size: int, seconds: float) -> None:
        """Batches grow gradually, since a young model changes fast and a shared one learns a batch
        late. They stay short, or with a slow decoder the group would rebalance for ever."""
        grown = self._room + (size if self._learns_at_once else size // 4)
        in_time = size * _BATCH_SECONDS / seconds if seconds > _BATCH_SECONDS / 10 else _MOST_EVENTS
        self._room = max(min(grown, int(in_time), _MOST_EVENTS), 4)

    def _behind(self, ends: dict[Partition, int]) -> int:
        return sum(max(end - self._intake.positions[p], 0) for p, end in ends.items())

    def _open_intake(self) -> Intake:
        post, group, partitions = self._post, self._post.group, self.assignment.partitions
        starts = group.cluster.offsets(partitions, "start")
        ends = group.cluster.offsets(partitions, "end")
        positions = {p: post.replica.positions.get(p, start) for p, start in starts.items()}
        reading = (post.member, self.assignment, positions, post.clock)
        intake = MergingIntake(*reading, group) if group.has_late_labels else Intake(*reading)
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
                intake.skip_to(partition, start)
        return intake

    def _answers(self, outcome: Outcome) -> list[Any]:
        topics, deployment = self._post.group.topics, self._post.group.deployment
        predictions, rejects = deployment.predictions_topic, deployment.rejects_topic
        return [
            *prediction_messages(outcome, predictions, topics[predictions].partitions),
            *(reject_message(one, rejects, topics[rejects].partitions) for one in outcome.rejects),
        ]

    def _writer_for(self, messages: int) -> Writer:
        """Named for its first partition, so a new owner needn't wait for an old transaction."""
        group = self._post.group
        seconds = _TRANSACTION_SECONDS * (1 + messages // _MESSAGES_IN_THAT_TIME)
        if self._writer is not None and self._writer[0] != seconds:
            (_, earlier), self._writer = self._writer, None
            earlier.close()
        if self._writer is None:
            name = f"{group.deployment.group}-{self.numbers[0]}"
            self._writer = seconds, group.cluster.writer(name, seconds)
        return self._writer[1]
