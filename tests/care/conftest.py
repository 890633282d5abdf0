import pytest

from tests.care.filled import fill


@pytest.fixture
def filled(site):
    """A stopped Local store with some of everything."""
    return fill(site)
