"""The interface, on confluent-kafka."""
