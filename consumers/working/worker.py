"""Consume, predict, learn and emit, exactly once."""

import dataclasses
import logging
import math
import random
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from typing import Any

from streamnb import Model

from ..broker.connection import Connection
from ..broker.interface import Assignment, Interrupted, OutOfRangeError, Partition, Writer
from ..errors import StreamError, UsageError
from ..options import Options
from ..records import Records
from ..step.rows import Rows, Runner
from ..step.step import Step
from .checkpoints import Checkpointer
from .deployment import Deployment
from .founding import Group, MissingTopicError, refuse_differences
from .intake import Intake, MergingIntake
from .journal import Journal
from .model_log import Lesson, Span
from .monitor import Monitor
from .outgoing import prediction_messages, reject_message
from .pieces import LESSON, cut
from .replica import Replica, open_replica

log = logging.getLogger("streamnb")
PATIENCE = 600.0
"""Seconds of nothing but failures after which a worker gives up."""
_MISSING_PATIENCE, _GRACE = 10.0, 3.0
CHORES_EVERY = 2.0
_MOST_EVENTS, _MOST_PROBABILITIES = 20_000, 1_000_000
_TRANSACTION_SECONDS, _MESSAGES_IN_THAT_TIME = 10, 100_000


class _Stopping(Exception):
    """Ends a long wait when the worker has been told to stop."""


class _Rebalanced(Exception):
    """Ends a takeover that a newer assignment has overtaken."""


class Worker:
    """One member of a group that learns one model.

    `model` gives a new group its parameters and, if it has learnt anything, its first counts.
    """

    def __init__(
        self,
        connection: Connection,
        deployment: Deployment,
        model: Model | None = None,
        options: Options = Options(),
        clock: Any = time,
    ) -> None:
        _check_call(deployment, model, options)
        self._connection, self._deployment, self._seed = connection, deployment, model
        self._options, self._now, self._sleep = options, clock.monotonic, clock.sleep
        self.monitor = Monitor(self._now, options.positive)
        self._stop = threading.Event()
        self._give_up_at = math.inf
        self._intake: Intake | None = None
        self._writer: tuple[object, Writer] | None = None
        self._followed: Replica | None = None
        self._joining: Assignment | None = None
        self._is_committing = False
        self._failing_since: dict[type, float] = {}
        self._journals: dict[int, Journal] = {}
        self._journals_at: dict[Partition, int] = {}
        """The input positions at which the journals in memory equal those in their topic."""

    def run(self, stop: threading.Event | None = None) -> None:
        """Work until `stop` is set, from a signal handler or another thread, or until the end."""
        self._stop, self._is_at_end = stop or self._stop, False
        with ExitStack() as resources:
            self._cluster = resources.enter_context(closing(self._connection.open()))
            resources.callback(self._drop_writer)
            with suppress(_Stopping):
                self._start(resources)
                while not (self._stop.is_set() or self._is_at_end):
                    self._attempt(self._turn)
                self._finish()
            self.monitor.report(now_or_never=True)

    @property
    def model(self) -> Model:
        """The model that predicts."""
        return self._runner().model

    def _start(self, resources: ExitStack) -> None:
        cluster, deployment = self._cluster, self._deployment
        if deployment.follow is not None:
            self._followed = resources.enter_context(
                closing(open_replica(cluster, deployment.follow, self._wait))
            )
            self._insist(self._followed.catch_up)
            self._followed.refuse_unless_learning()
            self._options = _options_following(self._followed, self._options, deployment.follow)
        self._fixed = (
            Runner(self._seed)
            if self._seed and not (deployment.learn or deployment.follow)
            else None
        )
        self._group = group = Group(cluster, deployment, self._options, self._wait)
        self._replica = resources.enter_context(
            closing(Replica(cluster, group.model_log, self._wait))
        )
        self._insist(lambda: group.join(self._replica, self._seed if deployment.learn else None))
        Step(
            self.model, self._options, late=len(group.inputs) > 1
        )  # refuses what can't go together
        self._checkpointer = Checkpointer(cluster, self._replica, deployment, self._now)
        self._member = resources.enter_context(
            closing(cluster.member(deployment.group, group.inputs))
        )
        self._chores_at = self._now()

    def _turn(self) -> None:
        intake = self._intake
        if intake is None or intake.assignment is not self._member.assignment:
            with suppress(_Rebalanced):
                self._take_over()
            return
        try:
            records, spans = intake.batch(self._batch_size())
        except OutOfRangeError:
            self._intake = None  # taking over again finds the gap
            return
        for replica in filter(None, (self._replica, self._followed)):
            replica.follow()
        if spans:
            self._commit(records, spans, intake)
        if self._leads:
            self._checkpointer.tend()
        if self._now() - self._chores_at >= CHORES_EVERY:
            self._chores(intake)
        self._failing_since.clear()
        if self._deployment.exit_at_end:
            self._is_at_end = all(intake.positions[p] >= end for p, end in self._ends.items())

    def _take_over(self) -> None:
        """Make the model, the waiting events and the positions just what the logs say they are."""
        self._intake, self.monitor.is_ready = None, False
        member, cluster, group = self._member, self._cluster, self._group
        if (assignment := member.assignment) is None:
            member.poll(0.1, 1)
            if member.assignment is None:
                group.verify()  # raises if the broker is away
            return
        member.pause(assignment.partitions)
        numbers = sorted({number for _, number in assignment.partitions})
        self._joining = assignment
        try:
            self._wait()
            group.verify()
            if assignment.partitions:
                self._writer_for(assignment, 0)  # aborts what the partition's last owner left open
            while not member.is_settled(assignment.partitions):
                group.verify()
                self._wait()
            self._replica.catch_up()
            late = numbers if len(group.inputs) > 1 else []
            self._journals = {number: self._journal(number) for number in late}
            self._journals_at = dict(self._replica.positions)
        finally:
            self._joining = None
        self._step = Step(self.model, self._options, late=len(group.inputs) > 1)
        self._step.waiting = {number: journal.waiting for number, journal in self._journals.items()}
        self._learns_at_once = self._deployment.learn and set(assignment.partitions) >= set(
            group.partitions()
        )
        self._leads = (self._deployment.topic, 0) in assignment.partitions
        self._ends = cluster.offsets(assignment.partitions, "stable")
        self._intake, self.monitor.is_ready = self._open_intake(assignment), True
        log.info(
            "partitions %s; the model has learnt %s events", numbers, f"{self.model.n_learnt:,}"
        )

    def _journal(self, number: int) -> Journal:
        """Reading a journal is slow, so one that no other worker has added to is kept."""
        group, known = self._group, self._replica.positions
        sides = [(topic, number) for topic in group.inputs]
        if number in self._journals and all(
            self._journals_at.get(side, -1) == known.get(side) for side in sides
        ):
            return self._journals[number]
        return Journal(self._cluster, group.journal, number, self._options, self._wait)

    def _open_intake(self, assignment: Assignment) -> Intake:
        starts, ends = (
            self._cluster.offsets(assignment.partitions, edge) for edge in ("start", "end")
        )
        positions = {p: self._replica.positions.get(p, start) for p, start in starts.items()}
        arguments = (self._member, assignment, positions, self._now)
        inputs = self._group.inputs
        intake = (
            MergingIntake(*arguments, self._cluster, inputs) if inputs[1:] else Intake(*arguments)
        )
        for partition, offset in list(positions.items()):
            place, start, end = (
                f"{partition[0]} partition {partition[1]}",
                starts[partition],
                ends[partition],
            )
            if offset > end:
                raise StreamError(
                    f"{place} has lost records: it ends at offset {end}, but {offset} were learnt"
                )
            if offset < start:
                gap = f"{place}: offsets {offset} to {start - 1} aged out before they were read"
                if not self._deployment.skip_gaps:
                    raise StreamError(f"{gap}: pass --skip-gaps to go on without them")
                log.warning("%s; skipping them", gap)
                intake.skip_to(partition, start)
        return intake

    def _commit(self, records: Records, spans: list[Span], intake: Intake) -> None:
        """One transaction writes all that a batch gave, or none of it."""
        assignment = intake.assignment
        deployment, replica, step = self._deployment, self._replica, self._step
        # 1. Make sure that the records came from the topics that the group was founded on.
        self._group.verify()
        # 2. Predict. A model that learns as it goes is ahead of the log until the commit is known.
        replica.is_stale, step.runner = self._learns_at_once, self._runner()
        self._journals_at = {}
        outcome = step.process(records, learn=self._learns_at_once)
        rows = outcome.lesson() if deployment.learn else Rows([], [])
        name, lesson = cut(replica.partition, LESSON, Lesson.of(spans, rows).encode())
        topics = self._group.topics
        predictions, rejects = deployment.predictions_topic, deployment.rejects_topic
        messages: list[Any] = prediction_messages(
            outcome, predictions, topics[predictions].partitions
        )
        messages += [
            reject_message(reject, rejects, topics[rejects].partitions)
            for reject in outcome.rejects
        ]
        messages += [
            message for journal in self._journals.values() for message in journal.messages()
        ]
        # 3. Write. The lesson goes last, since an open transaction holds up the log's readers.
        writer = self._writer_for(assignment, len(messages))
        self._is_committing = True
        writer.begin()
        writer.send(messages + lesson)
        # 4. Send the offsets. The broker refuses them from a worker that has lost its partitions.
        writer.send_offsets({(span.topic, span.partition): span.stop for span in spans}, assignment)
        # 5. Commit.
        writer.commit()
        self._is_committing, self._journals_at = False, dict(intake.positions)
        if self._learns_at_once:
            replica.learnt_already(name, spans)
            replica.conflicts += outcome.tally["conflicts"]
            replica.is_stale = False
        self.monitor.committed(outcome)
        self.monitor.advisor.watch(self.model)

    def _chores(self, intake: Intake) -> None:
        self._chores_at = self._now()
        self._group.verify()
        for journal in self._journals.values():
            journal.trim()
        ends = self._cluster.offsets(intake.positions, "stable")
        lag = sum(max(end - intake.positions[partition], 0) for partition, end in ends.items())
        self.monitor.measure(
            self.model, self._replica, lag, [j.waiting for j in self._journals.values()]
        )
        self.monitor.advisor.watch(self.model)
        self.monitor.report()

    def _finish(self) -> None:
        self.monitor.advisor.watch(self.model, last=True)
        with suppress(Interrupted):  # all is committed: this only shortens the next restore
            if self._intake is not None:
                self._chores(self._intake)
                if self._leads:
                    self._replica.catch_up()
                    self._checkpointer.tend(closing_down=True)

    def _attempt(self, action: Callable[[], object]) -> bool:
        """Run `action`. After a failure that may pass, forget all that isn't in the logs."""
        self.monitor.last_beat = self._now()
        try:
            action()
        except (Interrupted, MissingTopicError) as error:
            if type(error) not in self._failing_since:
                self._failing_since[type(error)] = self._now()
                log.warning("%s; retrying", error)
            patience = _MISSING_PATIENCE if isinstance(error, MissingTopicError) else PATIENCE
            if self._now() - self._failing_since[type(error)] > patience:
                raise StreamError(str(error)) from None
            self._intake, self.monitor.is_ready = None, False
            self.monitor.tally["aborted"] += self._is_committing
            self._is_committing = False
            # kafka-python would send an aborted transaction's offsets with the next one.
            self._drop_writer()
            self._sleep(random.uniform(0.05, 0.3))
            return False
        return True

    def _insist(self, action: Callable[[], object]) -> None:
        while not self._attempt(action):
            self._wait()
        self._failing_since.clear()

    def _wait(self) -> None:
        """Called during long reads of the logs, so that signals and the group are attended to."""
        self.monitor.last_beat = self._now()
        if self._stop.is_set() or self._is_at_end:
            # Work in hand gets a moment to finish.
            grace = _GRACE if self._intake else 0
            self._give_up_at = min(self._give_up_at, self._now() + grace)
            if self._now() >= self._give_up_at:
                raise _Stopping
        if self._joining is not None:
            self._member.poll(0, 1)
            if self._member.assignment is not self._joining:
                raise _Rebalanced

    def _runner(self) -> Runner:
        return self._fixed or (self._followed or self._replica).runner

    def _batch_size(self) -> int:
        classes = len(self.model.engine.store.class_index)
        # A young model changes fast. One that learns from the log must not fall far behind.
        so_far = 200 + self.monitor.tally["predicted"] // (1 if self._learns_at_once else 4)
        return min(_MOST_EVENTS, _MOST_PROBABILITIES // max(classes, 1), so_far)

    def _writer_for(self, assignment: Assignment, messages: int) -> Writer:
        """Named for its first partition, so a new owner needn't wait for an old transaction."""
        name = f"{self._deployment.group}-{min(number for _, number in assignment.partitions)}"
        seconds = _TRANSACTION_SECONDS * (1 + messages // _MESSAGES_IN_THAT_TIME)
        if self._writer is None or self._writer[0] != (assignment, seconds):
            self._drop_writer()
            self._writer = (assignment, seconds), self._cluster.writer(name, seconds)
        return self._writer[1]

    def _drop_writer(self) -> None:
        if self._writer is not None:
            (_, writer), self._writer = self._writer, None
            writer.close()


def _check_call(deployment: Deployment, model: Model | None, options: Options) -> None:
    is_trained = model is not None and model.n_learnt > 0
    if not deployment.learn and is_trained == (deployment.follow is not None):
        raise UsageError("--no-learn scores from one of --follow GROUP and --load FILE")
    if not deployment.learn and deployment.checkpoint_dir is not None:
        raise UsageError("--checkpoint-dir needs a worker that learns")
    if is_trained and deployment.from_group is not None:
        raise UsageError("a new group starts from one of --from-group and --load")
    if options.labels_topic is None and options.learn_at == "window-end":
        raise UsageError("--learn-at and --default-label need --labels-topic")
    if options.labels_topic == deployment.topic:
        raise UsageError("--labels-topic must differ from --topic")


def _options_following(followed: Replica, options: Options, group: str) -> Options:
    """A follower must read events as its group does. It takes on the options it wasn't given."""
    ours, defaults, theirs = (
        options.affecting_the_model(),
        Options().affecting_the_model(),
        followed.charter.options,
    )
    adopted = {name: theirs[name] for name in _READING if ours[name] == defaults[name]}
    wanted = {name: adopted.get(name, ours[name]) for name in (*_READING, "decoder")}
    refuse_differences(wanted, {name: theirs[name] for name in wanted}, group)
    return dataclasses.replace(options, **adopted)


_READING = ("label", "id", "weight", "only", "ignore")
