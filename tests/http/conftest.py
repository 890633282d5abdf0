import pytest

from tests.http.fixtures import any_api, api
from tests.http.wire import Wire

__all__ = ["any_api", "api"]


@pytest.fixture
def connect():
    opened = []

    def make(server, **options):
        opened.append(Wire(server.address, **options))
        return opened[-1]

    yield make
    for wire in opened:
        wire.close()
