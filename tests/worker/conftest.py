from contextlib import closing

import pytest

from streamnb_consumers import Connection
from tests.support.site import Site


@pytest.fixture(params=["kafka-python", "librdkafka"])
def client(request):
    return request.param


@pytest.fixture
def site(broker, client, here):
    with closing(Site(broker.address, client)) as site:
        yield site


@pytest.fixture
def cluster(broker, client):
    with closing(Connection(broker.address, client=client).open()) as cluster:
        yield cluster
