import pytest

from tests.cluster.nodes import Cluster
from tests.support.postgres import start_server


@pytest.fixture
def cluster(cluster_site):
    cluster = Cluster(cluster_site)
    yield cluster
    assert not [server.log for server in cluster_site.servers if "Unexpected" in server.log]


@pytest.fixture
def own_postgres():
    """A server that the test may kill."""
    server = start_server()
    yield server
    server.stop()
