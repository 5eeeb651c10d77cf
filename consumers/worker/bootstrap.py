"""Creates a group, by writing its first checkpoint, or joins one that exists."""

from contextlib import closing

from streamnb import Model, NaiveBayes

from ..errors import StreamError
from ..kafka.interface import (
    OFFSET_METADATA,
    Message,
    TopicPartition,
)
from ..model_choice import ModelFactory, chosen
from .chunks import CHECKPOINT, VERSION, KeepAlive, to_chunks
from .group_config import check_matches_group, new_config, origin_of, upgraded
from .migration import migrate
from .model_log import Checkpoint
from .replica import Replica
from .topics import GroupTopics

_BOOTSTRAP_SECONDS = 120


def join_group(
    group: GroupTopics, replica: Replica, model: Model | ModelFactory | None, keep_alive: KeepAlive
) -> None:
    """Restore `replica`, creating the group if it is new, and refuse a worker that differs."""
    cluster, name, origin = (
        group.cluster,
        group.deployment.group,
        origin_of(group.deployment, model),
    )
    if not replica.restore():
        # Workers that start together share this transactional id, so each new producer fences the
        # others, and only one first checkpoint can commit.
        with closing(cluster.producer(f"{name}-genesis", _BOOTSTRAP_SECONDS)) as producer:
            committed = cluster.group_offsets(name, group.partitions(group.inputs))
            if not replica.restore():
                positions = _first_positions(group, committed, origin)
                messages = _first_messages(group, model, origin, positions, keep_alive)
                producer.begin()
                producer.send(messages)
                producer.commit()
        replica.await_first_checkpoint()
    check_matches_group(group, replica, model, origin)
    if replica.config.version < VERSION:
        _upgrade(group, replica)


def _upgrade(group: GroupTopics, replica: Replica) -> None:
    """Write a checkpoint in this format, before joining the consumer group.

    A worker reads the model log to its end after every rebalance, and stops at a newer format.
    So no older worker commits anything once this one has partitions.
    """
    checkpoint = None
    while checkpoint is None:
        replica.catch_up()
        replica.config = upgraded(replica.config, group)
        checkpoint = replica.checkpoint()
    with closing(group.cluster.producer()) as producer:
        producer.send(to_chunks(replica.partition, CHECKPOINT, checkpoint.encode())[1])
        producer.commit()


def _first_positions(
    group: GroupTopics, committed: dict[TopicPartition, tuple[int, str]], origin: str | None
) -> dict[TopicPartition, int]:
    """Where a new group starts. Offsets that another program committed outrank --start."""
    if origin is None and any(mark == OFFSET_METADATA for _, mark in committed.values()):
        raise StreamError(
            f"group {group.deployment.group!r} has run before, but topic {group.model_log!r} is "
            "empty: go on with --load from a saved model, or start a new group"
        )
    is_earliest = group.deployment.start == "earliest"
    positions = group.cluster.offsets(group.partitions(), "stable")
    if is_earliest:
        positions |= group.cluster.offsets(group.partitions(group.inputs), "start")
    return positions | {partition: offset for partition, (offset, _) in committed.items()}


def _first_messages(
    group: GroupTopics,
    model: Model | ModelFactory | None,
    origin: str | None,
    positions: dict[TopicPartition, int],
    keep_alive: KeepAlive,
) -> list[Message]:
    waiting: list[Message] = []
    if (old := group.deployment.from_group) is not None:
        model, carried, waiting = migrate(group, old, model, keep_alive)
        positions = {partition: carried.get(partition, at) for partition, at in positions.items()}
    # A group that only predicts needs some model for its checkpoints, and never uses it.
    model = chosen(model, None) if group.deployment.learn else NaiveBayes()
    config = new_config(group, model, origin)
    places = [(*partition, offset) for partition, offset in sorted(positions.items())]
    checkpoint = Checkpoint(0, config, places, 0, model.to_bytes())
    return waiting + to_chunks((group.model_log, 0), CHECKPOINT, checkpoint.encode())[1]
