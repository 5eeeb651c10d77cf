"""A group's model, which is the result of learning the lessons in its model log, in order."""

import logging
from collections import deque
from contextlib import closing, suppress
from dataclasses import dataclass

from streamnb import Model
from streamnb.records import (
    Fault,
    Labels,
    Learner,
    loads,
)

from ..errors import StreamError
from ..kafka.interface import Cluster, OutOfRangeError, RetriableError, TopicPartition
from .chunks import (
    CHECKPOINT,
    CHUNKS_A_POLL,
    POLL_SECONDS,
    Assembler,
    KeepAlive,
    LogEntry,
    decoding,
    place_of,
    read_entries,
)
from .deployment import model_log_of
from .model_log import Checkpoint, GroupConfig, Lesson, OffsetRange

log = logging.getLogger("streamnb")
_RETRIES = 3


@dataclass
class Backlog:
    """What a restore would have to learn after the newest checkpoint."""

    lessons: int = 0
    bytes: int = 0
    n_learnt: int = 0
    """The model's `n_learnt` at that checkpoint."""


class Replica:
    config: GroupConfig
    learner: Learner

    def __init__(self, cluster: Cluster, topic: str, keep_alive: KeepAlive = lambda: None) -> None:
        self.partition: TopicPartition = (topic, 0)
        self.positions: dict[TopicPartition, int] = {}
        """The next offset of each input partition."""
        self.conflicts = 0
        """Fields that were learnt as missing, and rows dropped as malformed or over a limit."""
        self.checkpoints: list[int] = []
        """The log positions of the newest two complete checkpoints."""
        self.backlog = Backlog()
        self._is_stale = True
        """Whether the model may differ from what the log gives, and so must be restored."""
        self._cluster, self._keep_alive = cluster, keep_alive
        self._consumer = cluster.consumer([self.partition])
        self._assembler = Assembler()
        self._ahead: deque[bytes] = deque()
        """The names of this worker's own lessons, learnt but not yet read back from the log."""

    @property
    def model(self) -> Model:
        return self.learner.model

    def restore(self) -> bool:
        """Go back to the newest checkpoint. False if the group has none yet."""
        self._is_stale = True
        start = self._offset("start")
        newest, positions, has_entries = None, set(), False
        entries = read_entries(
            self._consumer, self.partition, start, self._offset("stable"), self._keep_alive
        )
        for entry in entries:
            has_entries = True
            if entry.kind == CHECKPOINT:
                checkpoint = self._decode_checkpoint(entry)
                positions.add(checkpoint.position)
                if newest is None or checkpoint.position > newest.position:
                    newest, source = checkpoint, entry
        if newest is None and not (start or has_entries):
            return False
        if newest is None or newest.position < start:
            raise StreamError(
                f"topic {self.partition[0]!r} has lost records that the model needs: "
                "start a new group with --load from a saved model"
            )
        with decoding(self.partition, source, "checkpoint"):
            self.learner = Learner(loads(newest.model))
        self.config, self.conflicts = newest.config, newest.conflicts
        self.positions = {(topic, number): offset for topic, number, offset in newest.positions}
        self.checkpoints, self.backlog = (
            sorted(positions)[-2:],
            Backlog(n_learnt=self.model.n_learnt),
        )
        self._consumer.seek(self.partition, newest.position)
        self._assembler, self._ahead, self._is_stale = Assembler(), deque(), False
        return True

    def await_first_checkpoint(self) -> None:
        """A committed transaction takes a moment to become visible to consumers."""
        while not self.restore():
            self._keep_alive()

    def catch_up(self) -> None:
        """Learn every lesson whose transaction has begun, waiting for those still open.

        The `read_committed` end would not do: it hides committed lessons behind an open one.
        """
        if self._is_stale and not self.restore():
            raise StreamError(f"topic {self.partition[0]!r} holds no model yet")
        end = self._offset("end")
        while self._consumer.position(self.partition) < end:
            self._read(POLL_SECONDS)
            self._keep_alive()

    def follow(self) -> None:
        """Learn the lessons that have arrived, without waiting for more."""
        if self._is_stale:
            self.catch_up()
        while self._read(0):
            self._keep_alive()

    def learnt_already(self, name: bytes, ranges: list[OffsetRange], conflicts: int) -> None:
        """Note a committed lesson that the model learnt as it predicted."""
        self._ahead.append(name)
        self.conflicts += conflicts
        self._advance(ranges)

    def discard(self) -> None:
        """The model has learnt a batch that may not be committed, so must be restored."""
        self._is_stale = True

    def read_back(self) -> None:
        """Read up to this worker's last lesson, so that the model is at an exact log position."""
        while self._ahead:
            self._read(POLL_SECONDS)
            self._keep_alive()

    def checkpoint(self) -> Checkpoint | None:
        """The model as it stands, unless that is at no exact position in the log."""
        if self._is_stale or self._ahead or self._assembler.is_within_lesson:
            return None
        positions = [(*partition, offset) for partition, offset in sorted(self.positions.items())]
        position, model = self._consumer.position(self.partition), self.model.to_bytes()
        return Checkpoint(position, self.config, positions, self.conflicts, model)

    def refuse_unless_learning(self) -> None:
        if not self.config.options.get("learn", True):
            raise StreamError(
                f"topic {self.partition[0]!r} holds no model: its group only predicts"
            )

    def close(self) -> None:
        self._consumer.close()

    def _offset(self, edge: str) -> int:
        return self._cluster.offsets([self.partition], edge)[self.partition]  # type: ignore[arg-type]

    def _read(self, timeout: float) -> bool:
        self._is_stale = True  # until all that is fetched has been learnt
        try:
            fetched = self._consumer.poll(timeout, CHUNKS_A_POLL)
        except OutOfRangeError:
            raise RetriableError("the model log was trimmed past this replica") from None
        for records in fetched.values():
            for entry in self._assembler.entries(records):
                (self._note_checkpoint if entry.kind == CHECKPOINT else self._learn)(entry)
        self._is_stale = False
        return bool(fetched)

    def _decode_checkpoint(self, entry: LogEntry) -> Checkpoint:
        with decoding(self.partition, entry, "checkpoint"):
            checkpoint = Checkpoint.decode(entry.data)
            if not 0 <= checkpoint.position <= entry.offset:
                raise ValueError(f"it claims to be the model at offset {checkpoint.position}")
        return checkpoint

    def _note_checkpoint(self, entry: LogEntry) -> None:
        position = self._decode_checkpoint(entry).position
        if position > self.checkpoints[-1]:
            self.checkpoints = [self.checkpoints[-1], position]
            self.backlog = Backlog(n_learnt=self.model.n_learnt)

    def _learn(self, entry: LogEntry) -> None:
        self.backlog.lessons += 1
        self.backlog.bytes += len(entry.data)
        if self._ahead:
            if self._ahead.popleft() != entry.name:
                raise RetriableError("another worker's lesson came before this one's own")
            return
        with decoding(self.partition, entry, "lesson"):
            lesson = Lesson.decode(entry.data)
        if self._is_new(lesson.ranges):
            if lesson.labels:
                self._learn_rows(lesson, entry)
            self._advance(lesson.ranges)

    def _learn_rows(self, lesson: Lesson, entry: LogEntry) -> None:
        """Every replica refuses the same rows, so a malformed lesson needn't stop the group."""
        faults: list[Fault] = []
        labels = Labels.of(lesson.labels)
        self.learner.learn(
            lesson.rows,
            labels,
            lesson.weights,
            lambda _, why: faults.append(why),
            entry.version,
            lesson.corrections,
        )
        self.conflicts += len(faults)
        if malformed := next((fault for fault in faults if fault.code == "malformed"), None):
            place = place_of(self.partition, entry)
            log.warning("%s: skipping a malformed lesson: %s", place, malformed)

    def _is_new(self, ranges: list[OffsetRange]) -> bool:
        known = [self.positions.get(offsets[:2], offsets.start) for offsets in ranges]
        if all(offsets.stop <= position for offsets, position in zip(ranges, known, strict=True)):
            return False
        for offsets, position in zip(ranges, known, strict=True):
            if offsets.start != position and not (offsets.after_gap and offsets.start > position):
                raise StreamError(
                    f"topic {self.partition[0]!r} has a gap: "
                    f"{offsets.topic} partition {offsets.partition} "
                    f"was learnt up to offset {position}, "
                    f"but the next lesson starts at {offsets.start}"
                )
        return True

    def _advance(self, ranges: list[OffsetRange]) -> None:
        self.positions |= {(offsets.topic, offsets.partition): offsets.stop for offsets in ranges}


def open_replica(cluster: Cluster, group: str, keep_alive: KeepAlive = lambda: None) -> Replica:
    """A replica of a group that this process is no member of."""
    if not cluster.topics([model_log_of(group)]):
        raise StreamError(
            f"group {group!r} has no model: topic {model_log_of(group)!r} does not exist"
        )
    return Replica(cluster, model_log_of(group), keep_alive)


def current_model(cluster: Cluster, group: str) -> Model:
    """A group's model after every lesson that has been committed."""
    with closing(open_replica(cluster, group)) as replica:
        for _ in range(_RETRIES):
            with suppress(RetriableError):  # a busy group may trim its log meanwhile
                replica.catch_up()
                break
        else:
            replica.catch_up()
        replica.refuse_unless_learning()
        return replica.model
