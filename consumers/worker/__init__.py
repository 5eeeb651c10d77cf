"""The Kafka worker, and the model log through which a group shares one model."""
