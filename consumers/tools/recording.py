"""Saves topics to a log, without joining a group."""

from collections.abc import Sequence
from contextlib import closing
from typing import IO, NamedTuple

from ..formats.recordings import to_line
from ..kafka.interface import Cluster, TopicPartition, existing_topics, partitions_of


class Bounds(NamedTuple):
    """Each start is included and each end is not. Times are in milliseconds."""

    from_offset: int | None = None
    to_offset: int | None = None
    since: int | None = None
    until: int | None = None


def record(cluster: Cluster, topics: Sequence[str], bounds: Bounds, file: IO[bytes]) -> int:
    """Write what is committed now, and return how many records that was."""
    found = existing_topics(cluster, topics)
    ranges = _ranges(
        cluster, [p for name in found for p in partitions_of(name, found[name])], bounds
    )
    since, until = bounds.since or 0, float("inf") if bounds.until is None else bounds.until
    written = 0
    with closing(cluster.consumer(list(ranges))) as consumer:
        for partition, (start, _) in ranges.items():
            consumer.seek(partition, start)
        while len(
            done := [p for p, (_, stop) in ranges.items() if consumer.position(p) >= stop]
        ) < len(ranges):
            consumer.pause(done)
            if not (fetched := consumer.poll(0.2, 10_000)):
                cluster.topics(topics)  # raises if the broker has gone
            for partition, records in fetched.items():
                lines = [
                    to_line(one)
                    for one in records.each()
                    if one.offset < ranges[partition][1] and since <= (one.timestamp or 0) < until
                ]
                file.writelines(lines)
                written += len(lines)
    return written


def _ranges(
    cluster: Cluster, partitions: list[TopicPartition], bounds: Bounds
) -> dict[TopicPartition, tuple[int, int]]:
    """Timestamps needn't rise, so `until` ends no range: it only filters."""
    starts, ends = cluster.offsets(partitions, "start"), cluster.offsets(partitions, "stable")
    if bounds.since is not None:
        starts = ends | cluster.offsets(partitions, bounds.since)
    ranges = {}
    for partition, end in ends.items():
        stop = end if bounds.to_offset is None else min(end, bounds.to_offset)
        ranges[partition] = min(max(starts[partition], bounds.from_offset or 0), end), stop
    return ranges
