"""What a new group takes over from a stopped one."""

import logging
from contextlib import closing

import msgspec

from streamnb import Model
from streamnb.records import carried_over, pack

from ..errors import StreamError, UsageError
from ..kafka.interface import Message, TopicPartition, existing_topics
from ..model_choice import ModelFactory, chosen
from ..selection import Selection
from .changelog import Changelog, block
from .chunks import KeepAlive
from .deployment import changelog_of
from .group_config import differences, flat_recipe, settings_of, stored_settings
from .replica import open_replica
from .topics import GroupTopics

log = logging.getLogger("streamnb")


def migrate(
    group: GroupTopics, old: str, model: Model | ModelFactory | None, keep_alive: KeepAlive
) -> tuple[Model, dict[TopicPartition, int], list[Message]]:
    """The new group's model, positions and changelog. `model` has its parameters, if any."""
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
    changelog = _changelog(
        group, old, stored_settings(config)["labels_topic"], selection, keep_alive
    )
    group.check_ids({n: known for n, known in config.topic_ids.items() if n in group.inputs})
    ours, theirs = (
        settings_of(group.deployment, group.options) | flat_recipe(migrated),
        stored_settings(config) | flat_recipe(replica.model),
    )
    for difference in differences(ours, theirs):
        log.warning("changed from group %r: %s", old, difference)
    return migrated, replica.positions, changelog


def _changelog(
    group: GroupTopics,
    old: str,
    labels_topic: str | None,
    selection: Selection,
    keep_alive: KeepAlive,
) -> list[Message]:
    """The old group's waiting events, less the fields that the new one leaves out."""
    if labels_topic is None:
        return []
    cluster, options, topic = group.cluster, group.options, changelog_of(old)
    waiting = [
        Changelog(cluster, topic, number, options, keep_alive).waiting.everything()
        for number in range(existing_topics(cluster, [topic])[topic].partitions)
    ]
    events = [entry for changes in waiting for entry in changes.entries if entry.fields]
    if not options.has_late_labels:
        if events:
            raise UsageError(
                f"{len(events):,} events of group {old!r} wait for labels: pass --labels-topic "
                f"{labels_topic} to keep them, or start from an export with --load to leave them"
            )
        return []
    if len(waiting) != group.topics[group.changelog].partitions:
        raise StreamError(f"group {old!r} has waiting events for another number of partitions")
    for entry in events if options.only or options.ignore else ():
        entry.fields = pack(selection.apply(msgspec.msgpack.decode(entry.fields)))
    blocks = (block((group.changelog, number), changes) for number, changes in enumerate(waiting))
    return [message for messages in blocks for message in messages]
