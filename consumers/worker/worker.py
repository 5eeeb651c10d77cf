"""A worker's life: start, work, retry after failures, and stop."""

import logging
import math
import random
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from typing import Any, TypeVar

from streamnb import Model
from streamnb.records import Learner

from ..errors import StreamError, UsageError
from ..evaluation.unknown_fields import UnknownFieldWatch
from ..formats.state_file import DamagedStateError
from ..kafka.connection import Connection
from ..kafka.interface import Cluster, OutOfRangeError, RetriableError
from ..model_choice import ModelFactory, chosen
from ..options import Options
from ..processing.joining import check_joining, step_for
from .batcher import WallClock
from .bootstrap import join_group
from .changelog import Changelogs
from .checkpoints import Checkpointer
from .deployment import Deployment
from .group_config import options_following
from .monitor import Monitor
from .recovery import Recovery, State
from .replica import Replica, open_replica
from .task import Context, Task
from .topics import GroupTopics, MissingTopicError

T = TypeVar("T")
log = logging.getLogger("streamnb")
RETRY_TIMEOUTS = {RetriableError: 600.0, MissingTopicError: 10.0, DamagedStateError: 10.0}
"""How many seconds a worker goes on retrying after each kind of error, with no success."""
HOUSEKEEPING_EVERY = 2.0
_GRACE = 3.0
"""Seconds that a running worker gets, once told to stop, to commit and write a checkpoint."""


class _Stopping(Exception):
    """Ends a long wait when the worker has been told to stop."""


class _Rebalanced(Exception):
    """Ends a takeover that a newer assignment has overtaken."""


class Worker:
    """One member of a group that learns one model, exactly once.

    `model` gives a new group its parameters and, if it has learnt anything, its first counts.
    Without one, a new group gets an `AdaptiveNB`, and an existing group keeps its own kind.
    """

    def __init__(
        self,
        connection: Connection,
        deployment: Deployment,
        model: Model | ModelFactory | None = None,
        options: Options = Options(),
        clock: Any = time,
    ) -> None:
        _check_call(deployment, model if isinstance(model, Model) else None, options)
        self._connection, self._deployment, self._initial_model = connection, deployment, model
        self._options, self._now, self._sleep = options, clock.monotonic, clock.sleep
        self._wall_clock = WallClock(clock.time)
        self.monitor = Monitor(self._now, options.positive)
        self._task: Task | None = None

    def run(self, stop: threading.Event | None = None) -> None:
        """Work until `stop` is set, from a signal handler or another thread, or until the end."""
        self._stop = stop or threading.Event()
        self._give_up_at, self._housekeeping_at, self._is_at_end = math.inf, self._now(), False
        self._failing_since: dict[type, float] = {}
        self._replicas: list[Replica] = []
        with closing(self._connection.open()) as cluster, ExitStack() as resources:
            with suppress(_Stopping):
                self._context = self._start(cluster, resources)
                resources.callback(self._end_task)
                while not (self._stop.is_set() or self._is_at_end):
                    self._attempt(self._iterate)
                self._finish()
            self.monitor.report(force=True)

    @property
    def model(self) -> Model:
        """The model that predicts."""
        return self._context.learner().model

    @property
    def _state(self) -> State:
        return State.UNASSIGNED if self._task is None else self._context.recovery.state

    def _start(self, cluster: Cluster, resources: ExitStack) -> Context:
        deployment, options, initial_model = self._deployment, self._options, self._initial_model
        if deployment.follow is not None:
            followed = open_replica(cluster, deployment.follow, self._wait)
            self._replicas.append(resources.enter_context(closing(followed)))
            self._retry(followed.catch_up)
            options = options_following(followed, options, deployment.follow)
        group = self._retry(lambda: GroupTopics(cluster, deployment, options))
        replica = self._retry(lambda: Replica(cluster, group.model_log, self._wait))
        self._replicas.append(resources.enter_context(closing(replica)))
        own_model = initial_model if deployment.learn else None
        self._retry(lambda: join_group(group, replica, own_model, self._wait))
        scores_a_file = not (deployment.learn or deployment.follow)
        from_file = Learner(chosen(initial_model, None)) if scores_a_file else None

        def learner() -> Learner:
            return from_file or self._replicas[0].learner

        step = step_for(learner().model, options)  # raises if the model and options clash
        self._unknown_fields = UnknownFieldWatch(options, learner().model, step.reader.peek)
        self._checkpointer = Checkpointer(cluster, replica, deployment, self._now)
        consumer = self._retry(lambda: cluster.group_consumer(deployment.group, group.subscribed))
        resources.enter_context(closing(consumer))
        changelogs = resources.enter_context(closing(Changelogs(group, self._wait)))
        recovery = Recovery(replica, self.monitor)
        parts = group, consumer, replica, changelogs, self.monitor, recovery
        return Context(*parts, learner, self._now, self._wall_clock)

    def _iterate(self) -> None:
        task = self._task
        if task is None or task.assignment is not self._context.consumer.assignment:
            return self._take_over()
        try:
            records, ranges = task.next_batch()
        except OutOfRangeError:
            return self._end_task()  # the next takeover finds the gap
        for replica in self._replicas:
            replica.follow()
        if ranges:
            task.commit(records, ranges)
            self._unknown_fields.see(records, self.model)
            self.monitor.diagnostics.watch(self.model)
        if 0 in task.numbers:
            self._checkpointer.maybe_checkpoint()
        if self._now() - self._housekeeping_at >= HOUSEKEEPING_EVERY:
            self._housekeeping(task)
        self._failing_since.clear()
        self._is_at_end = self._deployment.exit_at_end and task.is_at_end()
        return None

    def _take_over(self) -> None:
        self._end_task()
        consumer = self._context.consumer
        if consumer.assignment is None:
            consumer.poll(0.1, 1)
        if consumer.assignment is None:
            self._context.group.verify()  # raises if the broker is away
            return
        self._task = task = Task(self._context, consumer.assignment)
        with suppress(_Rebalanced):
            task.take_over(self._wait)
            learnt = f"{self.model.n_learnt:,}"
            log.info("partitions %s; the model has learnt %s events", task.numbers, learnt)

    def _end_task(self) -> None:
        task, self._task = self._task, None
        if task is not None:
            task.close()

    def _housekeeping(self, task: Task) -> None:
        context, self._housekeeping_at = self._context, self._now()
        context.group.verify()
        task.trim()
        waiting = list(context.changelogs.buffers().values())
        self.monitor.measure(self.model, context.replica, task.lag(), waiting)
        self.monitor.diagnostics.watch(self.model)
        self.monitor.report()

    def _finish(self) -> None:
        self._unknown_fields.warn(self.model)
        self.monitor.diagnostics.watch(self.model, last=True)
        if self._task is not None and self._state is State.RUNNING:
            with suppress(RetriableError):  # all is committed: this only shortens the next restore
                self._housekeeping(self._task)
                if 0 in self._task.numbers:
                    self._context.replica.catch_up()
                    self._checkpointer.maybe_checkpoint(closing_down=True)

    def _attempt(self, action: Callable[[], object]) -> bool:
        """Whether `action` succeeded. A retriable error ends the task, and the next restores."""
        self.monitor.last_beat = self._now()
        try:
            action()
        except (RetriableError, MissingTopicError, DamagedStateError) as error:
            if type(error) not in self._failing_since:
                self._failing_since[type(error)] = self._now()
                log.warning("%s; retrying", error)
            if self._now() - self._failing_since[type(error)] > RETRY_TIMEOUTS[type(error)]:
                raise StreamError(str(error)) from None
            self._end_task()
            self._sleep(random.uniform(0.05, 0.3))
            return False
        return True

    def _retry(self, action: Callable[[], T]) -> T:
        results: list[T] = []
        while not self._attempt(lambda: results.append(action())):
            self._wait()
        self._failing_since.clear()
        return results[0]

    def _wait(self) -> None:
        """Called during long reads, to notice a stop and to keep polling the group."""
        task, self.monitor.last_beat = self._task, self._now()
        if self._stop.is_set() or self._is_at_end:
            grace = _GRACE if self._state is State.RUNNING else 0
            self._give_up_at = min(self._give_up_at, self._now() + grace)
            if self._now() >= self._give_up_at:
                raise _Stopping
        if task is not None and self._state is State.RESTORING:
            self._context.consumer.poll(0, 1)
            if self._context.consumer.assignment is not task.assignment:
                raise _Rebalanced


def _check_call(deployment: Deployment, model: Model | None, options: Options) -> None:
    is_trained = model is not None and model.n_learnt > 0
    if not deployment.learn and is_trained == (deployment.follow is not None):
        raise UsageError("--no-learn scores from one of --follow GROUP and --load FILE")
    if not deployment.learn and deployment.checkpoint_dir is not None:
        raise UsageError("--checkpoint-dir needs a worker that learns")
    if is_trained and deployment.from_group is not None:
        raise UsageError("a new group starts from one of --from-group and --load")
    check_joining(model, options)
    if options.labels_topic == deployment.topic:
        raise UsageError("--labels-topic must differ from --topic")
