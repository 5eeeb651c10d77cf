import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support import broker as kafka

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    for item in items:
        if "needs_kafka" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.kafka)


@pytest.fixture(scope="session")
def needs_kafka():
    if not kafka.is_available():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(kafka.NEEDS)


@pytest.fixture(scope="session")
def broker(needs_kafka, tmp_path_factory):
    with kafka.Broker(tmp_path_factory.mktemp("kafka")) as running:
        yield running


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path
