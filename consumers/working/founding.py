"""Sets up a group's topics and first checkpoint, and checks that a worker belongs in the group."""

import dataclasses
import hashlib
import logging
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any

from streamnb import Model, NaiveBayes, storage

from ..broker.interface import (
    MARK,
    Cluster,
    Message,
    Partition,
    Topic,
    existing_topics,
    partitions_of,
)
from ..errors import StreamError
from ..options import Options
from .deployment import Deployment, journal_of, model_log_of
from .inheriting import inherit
from .journal import block
from .model_log import Charter, Checkpoint
from .pieces import CHECKPOINT, cut
from .replica import Replica

log = logging.getLogger("streamnb")
_KEEP_EVERYTHING = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
# Predictions and rejects carry their event's timestamp, whatever it is.
_ANY_TIME = {"message.timestamp.after.max.ms": str(2**63 - 1)}
_READING = ("label", "id", "weight", "only", "ignore")
_WEEK_MS = 7 * 86_400_000
_GENESIS_SECONDS = 120


class Group:
    """A group's topics, as a worker with these settings finds or makes them."""

    def __init__(
        self,
        cluster: Cluster,
        deployment: Deployment,
        options: Options,
        keep_alive: Callable[[], object],
    ) -> None:
        self.cluster, self.deployment, self.options = cluster, deployment, options
        self._keep_alive = keep_alive
        self.inputs = [deployment.topic, *filter(None, [options.labels_topic])]
        self.has_late_labels = options.labels_topic is not None
        self.topics = existing_topics(cluster, self.inputs)
        size = self.topics[deployment.topic].partitions
        if (other := self.topics[self.inputs[-1]].partitions) != size:
            raise StreamError(
                f"topic {deployment.topic!r} has {size} partitions "
                f"and {self.inputs[-1]!r} has {other}: "
                "late labels need the same number, with both topics keyed by id"
            )
        self.model_log, self.journal = model_log_of(deployment.group), journal_of(deployment.group)
        for output in (deployment.predictions_topic, deployment.rejects_topic):
            self._ensure(output, size, _ANY_TIME | self._retention_of(deployment.topic))
        if deployment.follow is not None:
            self.topics |= existing_topics(cluster, [model_log_of(deployment.follow)])
        self._ensure_log(self.model_log, 1)
        if self.has_late_labels:
            self._ensure_log(self.journal, size)

    def _retention_of(self, topic: str) -> dict[str, str]:
        """Retention goes by those timestamps, so outputs must be kept as long as their events."""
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
        if (size := self._ensure(name, partitions, _KEEP_EVERYTHING).partitions) != partitions:
            raise StreamError(
                f"topic {name!r} has {size} partitions where this group needs {partitions}"
                + (
                    ": partitions can't be added to a group with late labels"
                    if name == self.journal
                    else ""
                )
            )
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
        for name, topic in self.topics.items():
            if name in now and now[name].id != topic.id:
                raise _recreated(name)
        if missing := self.topics.keys() - now.keys():
            raise MissingTopicError(f"topic {min(missing)!r} has been deleted")
        grown = [
            name for name in self.inputs if now[name].partitions != self.topics[name].partitions
        ]
        if grown and self.has_late_labels:
            raise StreamError(
                f"partitions were added to topic {grown[0]!r}, so late labels can no longer find "
                "their events: start a new group with --load from an export"
            )
        self.topics = now

    def partitions(self) -> list[Partition]:
        return [
            partition
            for name in self.inputs
            for partition in partitions_of(name, self.topics[name])
        ]

    def join(self, replica: Replica, model: Model | None) -> None:
        """Restore `replica`, founding the group if it is new, and refuse a worker that differs."""
        deployment, seed = self.deployment, None
        if deployment.from_group is not None:
            seed = f"group {deployment.from_group}"
        elif model is not None and model.n_learnt:
            seed = f"a file with SHA-256 {hashlib.sha256(storage.dumps(model)).hexdigest()[:16]}"
        if not replica.restore():
            # With one id for all, a founder fences its rivals before it looks again.
            with closing(
                self.cluster.writer(f"{deployment.group}-genesis", _GENESIS_SECONDS)
            ) as writer:
                committed = self.cluster.group_offsets(deployment.group, self.partitions())
                if not replica.restore():
                    messages = self._genesis(model, seed, committed)
                    writer.begin()
                    writer.send(messages)
                    writer.commit()
            replica.await_genesis()
        self._check(replica, model, seed)

    def _settings(self) -> dict[str, Any]:
        own = {"topic": self.deployment.topic, "learn": self.deployment.learn}
        return own | self.options.affecting_the_model()

    def _genesis(
        self, model: Model | None, seed: str | None, committed: dict[Partition, tuple[int, str]]
    ) -> list[Message]:
        group = self.deployment.group
        edge = "start" if self.deployment.start == "earliest" else "stable"
        positions = self.cluster.offsets(self.partitions(), edge)  # type: ignore[arg-type]
        # A group that another program ran goes on from where that one stopped.
        for partition, (offset, mark) in committed.items():
            if mark == MARK and seed is None:
                raise StreamError(
                    f"group {group!r} has run before, but topic {self.model_log!r} is empty: "
                    "go on with --load from a saved model, or start a new group"
                )
            positions[partition] = offset
        waiting: list[Message] = []
        if self.deployment.from_group is not None:
            model, waiting = self._inherit(self.deployment.from_group, model, positions)
        watched = [*self.inputs, *([self.journal] if self.has_late_labels else [])]
        ids = {name: self.topics[name].id for name in watched}
        checkpoint = Checkpoint(
            0,
            Charter(self._settings(), ids, seed),
            [(*partition, offset) for partition, offset in sorted(positions.items())],
            0,
            storage.dumps(model or NaiveBayes()),
        )
        return waiting + cut((self.model_log, 0), CHECKPOINT, checkpoint.encode())[1]

    def _inherit(
        self, old: str, model: Model | None, positions: dict[Partition, int]
    ) -> tuple[Model, list[Message]]:
        """The new model and journal. It updates `positions`."""
        legacy = inherit(self.cluster, old, model, self.options, self._keep_alive)
        for name, known in legacy.charter.topic_ids.items():
            if name in self.inputs and self.topics[name].id != known:
                raise _recreated(name)
        if legacy.waiting and len(legacy.waiting) != self.topics[self.journal].partitions:
            raise StreamError(f"group {old!r} has waiting events for another number of partitions")
        ours, theirs = (
            self._settings() | _flat_recipe(legacy.model),
            legacy.charter.options | _flat_recipe(legacy.old_model),
        )
        for difference in _differences(ours, theirs):
            log.warning("changed from group %r: %s", old, difference)
        positions |= {p: legacy.positions[p] for p in legacy.positions.keys() & positions.keys()}
        blocks = (
            block((self.journal, number), changes) for number, changes in enumerate(legacy.waiting)
        )
        return legacy.model, [message for messages in blocks for message in messages]

    def _check(self, replica: Replica, model: Model | None, seed: str | None) -> None:
        charter, group = replica.charter, self.deployment.group
        ours, theirs = self._settings(), dict(charter.options)
        if model is not None or charter.seed is None:
            ours |= _flat_recipe(model or NaiveBayes())
            theirs |= _flat_recipe(replica.model)
        if seed is not None:
            ours["seed"], theirs["seed"] = seed, charter.seed
        _refuse_differences(
            ours, theirs, group, f"; to change it, start a new group with --from-group {group}"
        )
        for name, known in charter.topic_ids.items():
            if self.topics[name].id != known:
                raise _recreated(name)


class MissingTopicError(StreamError):
    """A broker that has just restarted may say so of a topic that exists."""


def options_following(followed: Replica, options: Options, group: str) -> Options:
    """A follower must read events as its group does. It takes on the options it wasn't given."""
    followed.refuse_unless_learning()
    ours, theirs = options.affecting_the_model(), followed.charter.options
    defaults = Options().affecting_the_model()
    adopted = {name: theirs[name] for name in _READING if ours[name] == defaults[name]}
    wanted = {name: adopted.get(name, ours[name]) for name in (*_READING, "decoder")}
    _refuse_differences(wanted, {name: theirs[name] for name in wanted}, group)
    return dataclasses.replace(options, **adopted)


def _flat_recipe(model: Model) -> dict[str, Any]:
    recipe = storage.recipe(model)
    limits = {f"limit {name}": limit for name, limit in recipe.pop("limits").items()}
    return recipe | limits | {"features": dict(model.engine.schema.declared)}


def _refuse_differences(
    ours: dict[str, Any], theirs: dict[str, Any], group: str, advice: str = ""
) -> None:
    if differences := "; ".join(_differences(ours, theirs)):
        raise StreamError(f"this worker differs from group {group!r}: {differences}{advice}")


def _differences(ours: dict[str, Any], theirs: dict[str, Any]) -> list[str]:
    names = [name for name in ours | theirs if ours.get(name) != theirs.get(name)]
    return [
        f"{name.replace('_', '-')} is {ours.get(name)!r} here and {theirs.get(name)!r} there"
        for name in (["model"] if "model" in names else names)
    ]


def _recreated(name: str) -> StreamError:
    return StreamError(
        f"topic {name!r} was deleted and created again, so the group's positions mean nothing: "
        "start a new group, with --load from an export to keep the model"
    )
