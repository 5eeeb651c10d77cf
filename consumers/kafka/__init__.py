"""A narrow interface to Kafka, and its two adapters."""
