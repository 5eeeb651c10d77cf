"""A group's topics: finds or makes them, and notices when one changes."""

from contextlib import suppress

from ..errors import StreamError
from ..kafka.interface import Cluster, Topic, TopicPartition, existing_topics, partitions_of
from ..options import Options
from .deployment import Deployment, changelog_of, model_log_of, repartition_of

_KEEP_EVERYTHING = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
# Predictions and rejects carry their event's timestamp, whatever it is.
_ANY_TIME = {"message.timestamp.after.max.ms": str(2**63 - 1)}
_WEEK_MS = 7 * 86_400_000


class GroupTopics:
    """A group's topics, as a worker with these settings finds or makes them."""

    def __init__(self, cluster: Cluster, deployment: Deployment, options: Options) -> None:
        self.cluster, self.deployment, self.options = cluster, deployment, options
        self.inputs = [deployment.topic, *filter(None, [options.labels_topic])]
        self.topics = existing_topics(cluster, self.inputs)
        size = self.topics[deployment.topic].partitions
        self.model_log = model_log_of(deployment.group)
        self.changelog = changelog_of(deployment.group)
        self.repartition = repartition_of(deployment.group)
        self.subscribed = [*self.inputs, *[self.repartition] * options.has_late_labels]
        for output in (deployment.predictions_topic, deployment.rejects_topic):
            self._ensure(output, size, _ANY_TIME | self._retention_of(deployment.topic))
        if deployment.follow is not None:
            self.topics |= existing_topics(cluster, [model_log_of(deployment.follow)])
        self._ensure_log(self.model_log, 1)
        if self.options.has_late_labels:
            # An id's partition never changes, however many partitions the inputs get later.
            size = self._ensure(self.changelog, size, _KEEP_EVERYTHING).partitions
            self._ensure_log(self.changelog, size)
            self._ensure_log(self.repartition, size)

    def _retention_of(self, topic: str) -> dict[str, str]:
        """Outputs carry their events' timestamps, so need at least the events' retention."""
        with suppress(StreamError):  # a worker needn't be allowed to read its input's settings
            retention = self.cluster.topic_config(topic).get("retention.ms", "0")
            if not 0 <= int(retention) <= _WEEK_MS:
                return {"retention.ms": retention}
        return {}

    def _ensure(self, name: str, partitions: int, config: dict[str, str]) -> Topic:
        if name not in self.cluster.topics([name]):
            self.cluster.create_topic(name, partitions, config)
        self.topics |= existing_topics(self.cluster, [name])
        return self.topics[name]

    def _ensure_log(self, name: str, partitions: int) -> None:
        _check_size(name, self._ensure(name, partitions, _KEEP_EVERYTHING), partitions)
        config = self.cluster.topic_config(name)
        for setting, needed in _KEEP_EVERYTHING.items():
            if config.get(setting) != needed:
                raise StreamError(
                    f"topic {name!r} has {setting}={config.get(setting)}, which would lose records "
                    f"that the model needs: set it to {needed}"
                )

    def verify(self) -> None:
        """Stop if a topic has been deleted or replaced, and note any added partitions."""
        now = self.cluster.topics(list(self.topics))
        self.check_ids({name: topic.id for name, topic in now.items()})
        if missing := self.topics.keys() - now.keys():
            raise MissingTopicError(f"topic {min(missing)!r} has been deleted")
        for name in {self.changelog, self.repartition} & now.keys():
            _check_size(name, now[name], self.topics[name].partitions)
        self.topics = now

    def check_ids(self, ids: dict[str, str]) -> None:
        for name, known in ids.items():
            if name in self.topics and self.topics[name].id != known:
                raise StreamError(
                    f"topic {name!r} was deleted and created again, so the group's positions mean "
                    "nothing: start a new group, with --load from an export to keep the model"
                )

    def partitions(self, names: list[str] | None = None) -> list[TopicPartition]:
        """Of the topics with these `names`, or of all that the group's members share out."""
        return [
            partition
            for name in names or self.subscribed
            for partition in partitions_of(name, self.topics[name])
        ]


def _check_size(name: str, topic: Topic, partitions: int) -> None:
    if topic.partitions != partitions:
        raise StreamError(
            f"topic {name!r} has {topic.partitions} partitions where this group needs {partitions}"
        )


class MissingTopicError(StreamError):
    """Retried briefly: a broker that has just restarted may not know all its topics yet."""
