"""All that streamnb asks of a Kafka client. Every read is `read_committed`, of raw bytes.

Any call may raise `RetriableError`, or `StreamError` for a failure that no retry will fix.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from ..errors import StreamError
from ..records import Headers, Records

TopicPartition = tuple[str, int]
Edge = Literal["start", "stable", "end"]
"""A partition's first offset, its `read_committed` end, and its `read_uncommitted` end."""

OFFSET_METADATA = "streamnb"
"""Marks committed offsets as streamnb's, as opposed to another program's."""
LARGEST_MESSAGE = 1_000_000
"""What fits, with its framing, under a broker's default limit."""


class RetriableError(StreamError):
    """A broker is away, or a transaction failed or may have. Starting over is safe."""


class OutOfRangeError(StreamError):
    """A consumer's next offset is not in its partition. Consumers never reset by themselves."""

    def __init__(self, partition: TopicPartition, offset: int) -> None:
        super().__init__(f"{partition[0]} partition {partition[1]} no longer has offset {offset}")
        self.partition, self.offset = partition, offset


class Topic(NamedTuple):
    id: str
    partitions: int


class Message(NamedTuple):
    topic: str
    value: bytes | None
    key: bytes | None = None
    headers: Headers | None = None
    partition: int | None = None
    """None goes by the key's murmur2 hash, as Java's client does."""
    timestamp: int | None = None


@dataclass(eq=False)
class Assignment:
    """What one rebalance gave a member. The next makes a new one, even of the same partitions."""

    partitions: list[TopicPartition]
    generation: object
    """The client's proof of membership, by which the broker fences a zombie."""


class Consumer(Protocol):
    def seek(self, partition: TopicPartition, offset: int) -> None: ...
    def poll(self, timeout: float, most: int) -> dict[TopicPartition, Records]: ...
    def position(self, partition: TopicPartition) -> int: ...
    def pause(self, partitions: Collection[TopicPartition]) -> None:
        """Pause these partitions, and resume all others."""

    def close(self) -> None: ...


class GroupConsumer(Consumer, Protocol):
    assignment: Assignment | None
    """None during a rebalance. Newly assigned partitions are paused."""

    def has_stable_offsets(self, partitions: Collection[TopicPartition]) -> bool:
        """Whether no open transaction has sent offsets for them. It waits briefly for that."""


class Producer(Protocol):
    def begin(self) -> None: ...
    def send(self, messages: Sequence[tuple]) -> None:  # type: ignore[type-arg]
        """Each is a `Message`, or a plain tuple of the same fields."""

    def send_offsets(
        self, offsets: Mapping[TopicPartition, int], assignment: Assignment
    ) -> None: ...
    def commit(self) -> None:
        """End the transaction or, in a producer without them, wait until all is acknowledged."""

    def close(self) -> None: ...


class Cluster(Protocol):
    def topics(self, names: Collection[str]) -> dict[str, Topic]:
        """Those of `names` that exist."""

    def create_topic(self, name: str, partitions: int, config: Mapping[str, str]) -> None:
        """Does nothing if it exists."""

    def topic_config(self, name: str) -> dict[str, str]: ...
    def offsets(
        self, partitions: Collection[TopicPartition], at: Edge | int
    ) -> dict[TopicPartition, int]:
        """At an edge, or at a time in milliseconds. A time with no later record is left out."""

    def delete_before(self, partition: TopicPartition, offset: int) -> None: ...
    def group_offsets(
        self, group: str, partitions: Collection[TopicPartition]
    ) -> dict[TopicPartition, tuple[int, str]]:
        """Each committed offset, with its metadata."""

    def has_members(self, group: str) -> bool: ...
    def consumer(self, partitions: Collection[TopicPartition]) -> Consumer: ...
    def group_consumer(self, group: str, topics: Sequence[str]) -> GroupConsumer:
        """Partitions with the same number in `topics` are assigned together."""

    def producer(self, transactional_id: str | None = None, timeout: float = 10) -> Producer:
        """Fences any earlier producer with this id, and aborts its open transaction."""

    def close(self) -> None: ...


def partitions_of(name: str, topic: Topic) -> list[TopicPartition]:
    return [(name, number) for number in range(topic.partitions)]


def existing_topics(cluster: Cluster, names: Sequence[str]) -> dict[str, Topic]:
    topics = cluster.topics(names)
    for name in names:
        if name not in topics:
            raise StreamError(f"topic {name!r} does not exist")
    return topics
