"""What a new group takes over from a stopped one."""

from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

import msgspec

from streamnb import Model, storage
from streamnb.batches.packing import pack

from ..broker.interface import Cluster, Partition, existing_topics
from ..errors import StreamError, UsageError
from ..options import Options
from ..selection import Selection
from ..step.waiting import Changes
from .deployment import journal_of
from .journal import Journal
from .model_log import Charter
from .replica import open_replica


class Inheritance(NamedTuple):
    charter: Charter
    old_model: Model
    model: Model
    positions: dict[Partition, int]
    waiting: list[Changes]
    """For each partition."""


def inherit(
    cluster: Cluster,
    old: str,
    model: Model | None,
    options: Options,
    keep_alive: Callable[[], object],
) -> Inheritance:
    """`model` has the new parameters, if any. Fields that `options` leave out are left behind."""
    with closing(open_replica(cluster, old, keep_alive)) as replica:
        if cluster.has_members(old):
            raise StreamError(
                f"group {old!r} still has workers: stop them first, or events are learnt twice"
            )
        replica.catch_up()
    replica.refuse_unless_learning()
    selection = Selection(options, replica.model.engine.schema.limits.depth)
    try:
        heir = storage.carried_over(replica.model, model or replica.model, selection.keeps)
    except ValueError as error:
        raise UsageError(f"--from-group {old}: {error}") from None

    waiting = []
    if (labels_topic := replica.charter.options["labels_topic"]) is not None:
        journal = journal_of(old)
        for number in range(existing_topics(cluster, [journal])[journal].partitions):
            waiting.append(
                Journal(cluster, journal, number, options, keep_alive).waiting.everything()
            )
    events = [entry for changes in waiting for entry in changes.entries if entry.fields]
    if events and options.labels_topic is None:
        raise UsageError(
            f"{len(events):,} events of group {old!r} wait for labels: "
            f"pass --labels-topic {labels_topic} "
            "to keep them, or start from an export with --load to leave them"
        )
    for entry in events if options.only or options.ignore else ():
        entry.fields = pack(selection.apply(msgspec.msgpack.decode(entry.fields)))
    return Inheritance(
        replica.charter,
        replica.model,
        heir,
        replica.positions,
        waiting if options.labels_topic else [],
    )
