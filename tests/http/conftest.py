import pytest

from tests.http.wire import Wire


@pytest.fixture
def connect():
    opened = []

    def make(server, **options):
        opened.append(Wire(server.address, **options))
        return opened[-1]

    yield make
    for wire in opened:
        wire.close()
