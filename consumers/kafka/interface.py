"""All that streamnb asks of a Kafka client. Every read is `read_committed`, of raw bytes.

Any call may raise `Interrupted`, or `StreamError` for what no retry will mend.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from ..errors import StreamError
from ..records import Headers, Records

Partition = tuple[str, int]
Edge = Literal["start", "stable", "end"]
"""A partition's first offset, its `read_committed` end, and its `read_uncommitted` end."""

MARK = "streamnb"
"""The metadata of the offsets that a writer sends."""
LARGEST_MESSAGE = 1_000_000
"""What fits, with its framing, under a broker's default limit."""


class Interrupted(StreamError):
    """A broker is away, or a transaction failed or may have. Starting over is safe."""


class OutOfRangeError(StreamError):
    """A reader's next offset is not in its partition. Readers never reset by themselves."""

    def __init__(self, partition: Partition, offset: int) -> None:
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

    partitions: list[Partition]
    generation: object
    """The client's proof of membership, by which the broker fences a zombie."""


class Reader(Protocol):
    def seek(self, partition: Partition, offset: int) -> None: ...
    def poll(self, timeout: float, most: int) -> dict[Partition, Records]: ...
    def position(self, partition: Partition) -> int: ...
    def pause(self, partitions: Collection[Partition]) -> None:
        """Pause these partitions, and resume all others."""

    def close(self) -> None: ...


class Member(Reader, Protocol):
    assignment: Assignment | None
    """None during a rebalance. Newly assigned partitions are paused."""

    def is_settled(self, partitions: Collection[Partition]) -> bool:
        """Whether no open transaction holds an offset of theirs, after waiting a moment."""


class Writer(Protocol):
    def begin(self) -> None: ...
    def send(self, messages: Sequence[tuple]) -> None:  # type: ignore[type-arg]
        """Each is a `Message`, or a plain tuple of the same fields."""

    def send_offsets(self, offsets: Mapping[Partition, int], assignment: Assignment) -> None: ...
    def commit(self) -> None:
        """End the transaction or, in a writer without them, wait until all is acknowledged."""

    def close(self) -> None: ...


class Cluster(Protocol):
    def topics(self, names: Collection[str]) -> dict[str, Topic]:
        """Those of `names` that exist."""

    def create_topic(self, name: str, partitions: int, config: Mapping[str, str]) -> None:
        """Does nothing if it exists."""

    def topic_config(self, name: str) -> dict[str, str]: ...
    def offsets(self, partitions: Collection[Partition], at: Edge | int) -> dict[Partition, int]:
        """At an edge, or at a time in milliseconds. A time with no later record is left out."""

    def delete_before(self, partition: Partition, offset: int) -> None: ...
    def group_offsets(
        self, group: str, partitions: Collection[Partition]
    ) -> dict[Partition, tuple[int, str]]:
        """Each committed offset, with its metadata."""

    def has_members(self, group: str) -> bool: ...
    def reader(self, partitions: Collection[Partition]) -> Reader: ...
    def member(self, group: str, topics: Sequence[str]) -> Member:
        """Partitions with the same number in `topics` are assigned together."""

    def writer(self, transactional_id: str | None = None, timeout: float = 10) -> Writer:
        """Making one aborts what an earlier writer with its id left open, and fences it."""

    def close(self) -> None: ...


def partitions_of(name: str, topic: Topic) -> list[Partition]:
    return [(name, number) for number in range(topic.partitions)]


def existing_topics(cluster: Cluster, names: Sequence[str]) -> dict[str, Topic]:
    topics = cluster.topics(names)
    for name in names:
        if name not in topics:
            raise StreamError(f"topic {name!r} does not exist")
    return topics
