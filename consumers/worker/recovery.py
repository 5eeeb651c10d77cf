"""A worker's recovery state, which changes here and nowhere else.

             assigned            restored           batch_started          commit_started
    UNASSIGNED ---> RESTORING -----------> RUNNING ------------> PROCESSING ----------> COMMITTING
                                              ^                                             |
                                              +----------------- committed -----------------+

`ended` leads from any state back to UNASSIGNED, after a rebalance, a failure or a stop.
"""

from enum import Enum, auto

from .monitor import Monitor
from .replica import Replica


class State(Enum):
    UNASSIGNED = auto()
    RESTORING = auto()
    """The worker has partitions, and is reading the model log and their changelogs."""
    RUNNING = auto()
    """Memory holds exactly what is committed."""
    PROCESSING = auto()
    """Memory holds a batch that is not committed."""
    COMMITTING = auto()
    """Memory holds a batch that may or may not be committed."""


class Recovery:
    def __init__(self, replica: Replica, monitor: Monitor) -> None:
        self._replica, self._monitor = replica, monitor
        self._state, self._batch_changes_model = State.UNASSIGNED, False

    @property
    def state(self) -> State:
        return self._state

    def assigned(self) -> None:
        self._move(State.UNASSIGNED, State.RESTORING)

    def restored(self) -> None:
        self._move(State.RESTORING, State.RUNNING)
        self._monitor.is_ready = True

    def batch_started(self, changes_model: bool) -> None:
        self._move(State.RUNNING, State.PROCESSING)
        self._batch_changes_model = changes_model

    def commit_started(self) -> None:
        self._move(State.PROCESSING, State.COMMITTING)

    def committed(self) -> None:
        self._move(State.COMMITTING, State.RUNNING)

    def ended(self) -> None:
        """Discard a model that an unfinished batch changed. Join buffers are always read again."""
        if self._state in (State.PROCESSING, State.COMMITTING) and self._batch_changes_model:
            self._replica.discard()
        if self._state is State.COMMITTING:
            self._monitor.counters["aborted"] += 1
        self._state, self._monitor.is_ready = State.UNASSIGNED, False

    def _move(self, source: State, target: State) -> None:
        if self._state is not source:
            raise RuntimeError(f"a worker can't go from {self._state.name} to {target.name}")
        self._state = target
