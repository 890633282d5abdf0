import pytest

from tests.support.stepper import Stepper


@pytest.fixture
def stepper(any_site):
    return Stepper(any_site)
