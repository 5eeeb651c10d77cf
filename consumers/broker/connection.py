"""Where the cluster is, and which client reaches it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from .interface import Cluster


@dataclass(frozen=True)
class Connection:
    brokers: str
    """host:port, separated by commas."""
    properties: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Client settings, in librdkafka's names."""
    client: Literal["kafka-python", "librdkafka"] = "kafka-python"

    def open(self) -> Cluster:
        from .kafka_python import KafkaPythonCluster

        return KafkaPythonCluster(self.brokers, self.properties)
