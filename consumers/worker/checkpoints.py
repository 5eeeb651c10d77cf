"""Writes checkpoints, and trims the model log behind them."""

import logging
import re
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from streamnb.records import replacing

from ..kafka.interface import Cluster
from .chunks import CHECKPOINT, to_chunks
from .deployment import Deployment
from .replica import Replica

log = logging.getLogger("streamnb")
# A checkpoint is due early when a restore would spend about a second on the lessons after it.
MOST_LESSONS, MOST_ROWS, MOST_BYTES = 1000, 500_000, 64 << 20
KEPT_FILES = 3


class Checkpointer:
    def __init__(
        self, cluster: Cluster, replica: Replica, deployment: Deployment, clock: Callable[[], float]
    ) -> None:
        self._cluster, self._replica, self._deployment, self._clock = (
            cluster,
            replica,
            deployment,
            clock,
        )
        self._written_at = clock()
        self._written = self._trimmed = 0

    def maybe_checkpoint(self, closing_down: bool = False) -> None:
        """Call between transactions, in the owner of partition 0. A zombie's call is harmless."""
        replica, backlog = self._replica, self._replica.backlog
        rows = replica.model.n_learnt - backlog.n_learnt
        is_due = (
            closing_down
            or self._clock() - self._written_at >= self._deployment.checkpoint_every
            or backlog.lessons >= MOST_LESSONS
            or backlog.bytes >= MOST_BYTES
            or rows >= MOST_ROWS
        )
        # Until the last checkpoint has been read back, the backlog still counts what it covers.
        if (
            is_due
            and backlog.lessons + rows
            and (closing_down or replica.checkpoints[-1] >= self._written)
        ):
            self._write()
        if len(replica.checkpoints) > 1 and replica.checkpoints[0] > self._trimmed:
            self._trimmed = replica.checkpoints[0]
            self._cluster.delete_before(replica.partition, self._trimmed)

    def _write(self) -> None:
        self._replica.read_back()
        if (checkpoint := self._replica.checkpoint()) is None:
            return
        # Outside any transaction, which would hide later lessons until it ended.
        with closing(self._cluster.producer()) as producer:
            producer.send(to_chunks(self._replica.partition, CHECKPOINT, checkpoint.encode())[1])
            producer.commit()
        self._written, self._written_at = checkpoint.position, self._clock()
        if self._deployment.checkpoint_dir is not None:
            try:
                self._keep_file(
                    Path(self._deployment.checkpoint_dir), checkpoint.position, checkpoint.model
                )
            except OSError as error:  # the log has it, so a full disk needn't stop the stream
                log.error("can't keep the checkpoint as a file: %s", error)

    def _keep_file(self, folder: Path, position: int, model: bytes) -> None:
        group = self._deployment.group
        folder.mkdir(parents=True, exist_ok=True)
        with replacing(folder / f"{group}-{position:012}.snb") as file:
            file.write(model)
        ours = re.compile(rf"{re.escape(group)}-\d{{12}}\.snb")
        files = [path for path in folder.iterdir() if ours.fullmatch(path.name)]
        for old in sorted(files, key=lambda path: (path.stat().st_mtime_ns, path.name))[
            :-KEPT_FILES
        ]:
            old.unlink(missing_ok=True)
