"""Where the cluster is, and which client reaches it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Literal

from ..errors import UsageError
from .interface import Cluster
from .properties import Properties


@dataclass(frozen=True)
class Connection:
    brokers: str
    """host:port, separated by commas."""
    properties: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Client settings, in librdkafka's names."""
    client: Literal["kafka-python", "librdkafka"] = "kafka-python"

    def open(self) -> Cluster:
        properties = Properties(self.properties)
        if self.client == "kafka-python":
            from .kafka_python.cluster import KafkaPythonCluster

            return KafkaPythonCluster(self.brokers, properties)
        if find_spec("confluent_kafka") is None:
            raise UsageError(
                '--client librdkafka needs its extra: pip install ".[librdkafka]" in a clone'
            )
        from .librdkafka.cluster import LibrdkafkaCluster

        return LibrdkafkaCluster(self.brokers, properties)
