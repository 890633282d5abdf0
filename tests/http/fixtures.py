import pytest

from tests.http.api import Api


@pytest.fixture
def api(site):
    return Api(site)


@pytest.fixture
def any_api(any_site):
    return Api(any_site)
