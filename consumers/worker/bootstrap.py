"""Founds a group, by writing its first checkpoint, or joins one that exists."""

import hashlib
from contextlib import closing

from streamnb import Model, NaiveBayes

from ..errors import StreamError
from ..kafka.interface import (
    MARK,
    Message,
    Partition,
)
from .chunks import CHECKPOINT, KeepAlive, cut
from .deployment import Deployment
from .group_config import check_belonging, settings_of
from .migration import inherit
from .model_log import Charter, Checkpoint
from .replica import Replica
from .topics import Group

_GENESIS_SECONDS = 120


def join(group: Group, replica: Replica, model: Model | None, keep_alive: KeepAlive) -> None:
    """Restore `replica`, founding the group if it is new, and refuse a worker that differs."""
    cluster, name, seed = group.cluster, group.deployment.group, _seed(group.deployment, model)
    if not replica.restore():
        # With one id for all, a founder fences its rivals before it looks again.
        with closing(cluster.writer(f"{name}-genesis", _GENESIS_SECONDS)) as writer:
            committed = cluster.group_offsets(name, group.partitions())
            if not replica.restore():
                positions = _first_positions(group, committed, seed)
                messages = _genesis(group, model, seed, positions, keep_alive)
                writer.begin()
                writer.send(messages)
                writer.commit()
        replica.await_genesis()
    check_belonging(group, replica, model, seed)


def _seed(deployment: Deployment, model: Model | None) -> str | None:
    if deployment.from_group is not None:
        return f"group {deployment.from_group}"
    if model is not None and model.n_learnt:
        return f"a file with SHA-256 {hashlib.sha256(model.to_bytes()).hexdigest()[:16]}"
    return None


def _first_positions(
    group: Group, committed: dict[Partition, tuple[int, str]], seed: str | None
) -> dict[Partition, int]:
    """A group that another program ran goes on from where that one stopped."""
    if seed is None and any(mark == MARK for _, mark in committed.values()):
        raise StreamError(
            f"group {group.deployment.group!r} has run before, but topic {group.model_log!r} is "
            "empty: go on with --load from a saved model, or start a new group"
        )
    is_earliest = group.deployment.start == "earliest"
    positions = group.cluster.offsets(group.partitions(), "start" if is_earliest else "stable")
    return positions | {partition: offset for partition, (offset, _) in committed.items()}


def _genesis(
    group: Group,
    model: Model | None,
    seed: str | None,
    positions: dict[Partition, int],
    keep_alive: KeepAlive,
) -> list[Message]:
    journal: list[Message] = []
    if (old := group.deployment.from_group) is not None:
        model, inherited, journal = inherit(group, old, model, keep_alive)
        positions = {partition: inherited.get(partition, at) for partition, at in positions.items()}
    watched = [*group.inputs, *([group.journal] if group.options.has_late_labels else [])]
    charter = Charter(settings_of(group), {name: group.topics[name].id for name in watched}, seed)
    places = [(*partition, offset) for partition, offset in sorted(positions.items())]
    checkpoint = Checkpoint(0, charter, places, 0, (model or NaiveBayes()).to_bytes())
    return journal + cut((group.model_log, 0), CHECKPOINT, checkpoint.encode())[1]
