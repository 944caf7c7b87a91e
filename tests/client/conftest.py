import pytest

from faultledger.client import Client


@pytest.fixture
def client(cluster):
    with Client(cluster.service.api_url, cluster.service.token, cluster=cluster.name) as connected:
        yield connected
