"""What a new group takes over from a stopped one."""

import logging
from collections.abc import Iterator
from contextlib import closing

import msgspec

from streamnb import Model
from streamnb.records import carried_over, pack

from ..errors import StreamError, UsageError
from ..formats.state_file import StateFile
from ..kafka.interface import Message, TopicPartition, existing_topics, partitions_of
from ..model_choice import ModelFactory, chosen
from ..processing.entries import Entry
from ..selection import Selection
from .changelog import Changelog
from .chunks import KeepAlive
from .deployment import changelog_of, repartition_of
from .group_config import differences, flat_recipe, settings_of, stored_settings
from .repartition import handed_over, in_transit
from .replica import Replica, open_replica
from .topics import GroupTopics

log = logging.getLogger("streamnb")


def migrate(
    group: GroupTopics, old: str, model: Model | ModelFactory | None, keep_alive: KeepAlive
) -> tuple[Model, dict[TopicPartition, int], list[Message]]:
    """The new group's model, positions and waiting events. `model` has its parameters, if any."""
    with closing(open_replica(group.cluster, old, keep_alive)) as replica:
        if group.cluster.has_members(old):
            raise StreamError(
                f"group {old!r} still has workers: stop them first, or events are learnt twice"
            )
        replica.catch_up()
    replica.refuse_unless_learning()
    config, selection = (
        replica.config,
        Selection(group.options, replica.model.schema.limits.depth),
    )
    wanted = replica.model if model is None else chosen(model, replica.model)
    try:
        migrated = carried_over(replica.model, wanted, selection.keeps)
    except ValueError as error:
        raise UsageError(f"--from-group {old}: {error}") from None
    waiting = _waiting(group, old, replica, selection, keep_alive)
    group.check_ids({n: known for n, known in config.topic_ids.items() if n in group.inputs})
    ours, theirs = (
        settings_of(group.deployment, group.options) | flat_recipe(migrated),
        stored_settings(config) | flat_recipe(replica.model),
    )
    for difference in differences(ours, theirs):
        log.warning("changed from group %r: %s", old, difference)
    return migrated, replica.positions, waiting


def _waiting(
    group: GroupTopics, old: str, replica: Replica, selection: Selection, keep_alive: KeepAlive
) -> list[Message]:
    """The old group's open windows, less the fields that the new one leaves out."""
    options, labels_topic = group.options, stored_settings(replica.config)["labels_topic"]
    if labels_topic is None:
        return []
    entries = _entries(group, old, replica, keep_alive)
    if not options.has_late_labels:
        if events := sum(bool(entry.fields) and entry.learnt is None for entry in entries):
            raise UsageError(
                f"{events:,} events of group {old!r} wait for labels: pass --labels-topic "
                f"{labels_topic} to keep them, or start from an export with --load to leave them"
            )
        return []
    if options.only or options.ignore:
        entries = (_selected(entry, selection) for entry in entries)
    return handed_over(group, entries)


def _entries(
    group: GroupTopics, old: str, replica: Replica, keep_alive: KeepAlive
) -> Iterator[Entry]:
    """Those in the changelog, and then those still in transit to it."""
    cluster, topic = group.cluster, changelog_of(old)
    for partition in partitions_of(topic, existing_topics(cluster, [topic])[topic]):
        with closing(Changelog(cluster, partition, group.options, StateFile())) as changelog:
            changelog.restore(keep_alive)
            yield from changelog.unrouted
            yield from changelog.buffer.store.close_all()
        if repartition_of(old) in replica.config.topic_ids:
            inbox = repartition_of(old), partition[1]
            yield from in_transit(cluster, inbox, replica.positions.get(inbox, 0), keep_alive)


def _selected(entry: Entry, selection: Selection) -> Entry:
    if entry.fields:
        entry.fields = pack(selection.apply(msgspec.msgpack.decode(entry.fields)))
    return entry
