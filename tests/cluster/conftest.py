import pytest

from tests.cluster.nodes import Cluster
from tests.support.postgres import start_server


@pytest.fixture
def cluster(cluster_site):
    return Cluster(cluster_site)


@pytest.fixture
def own_postgres():
    """A server that the test may kill."""
    server = start_server()
    yield server
    server.stop()
