"""A narrow interface to Kafka, its adapters, and the commands that only move records."""
