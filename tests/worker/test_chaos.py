from tests.worker.chaos import chaos


def test_a_short_storm_with_both_clients_in_one_group(needs_kafka, here):
    chaos(size=60_000, faults=11, clients=["kafka-python", "librdkafka"])
