import pytest

from tests.support.receiver import receiving


@pytest.fixture
def receiver():
    with receiving() as server:
        yield server
