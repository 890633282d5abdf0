import os
import signal
import sys
import tempfile

import pytest
from hypothesis import HealthCheck, settings

from tests.support.site import Site

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# Each test starts the product several times. Without cached bytecode, most of that time would go on compiling it.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
for name in [name for name in os.environ if name.startswith("QINGLONG_") and not name.startswith("QINGLONG_TEST_")]:
    del os.environ[name]
os.environ["QINGLONG_SETTINGS"] = os.devnull
# A shell starts a background job with SIGINT ignored, which the commands that we interrupt would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def postgres():
    from tests.support.postgres import start_server

    server = start_server()
    yield server
    server.stop()


@pytest.fixture
def make_site():
    """Makes sites that are cleaned up after the test. Their paths are short enough for a unix socket."""
    with tempfile.TemporaryDirectory(prefix="ql-", ignore_cleanup_errors=True) as root:
        made = []

        def make(database=None):
            made.append(Site(os.path.join(root, str(len(made))), database))
            return made[-1]

        yield make
        for each in made:
            each.close()


@pytest.fixture
def site(make_site):
    return make_site()


@pytest.fixture
def cluster_site(make_site, postgres):
    return make_site(postgres.new_database())


@pytest.fixture(params=["sqlite", "postgres"])
def any_site(request):
    return request.getfixturevalue("site" if request.param == "sqlite" else "cluster_site")


@pytest.fixture
def api(site):
    from tests.support.api import Api

    return Api(site)


@pytest.fixture
def any_api(any_site):
    from tests.support.api import Api

    return Api(any_site)


@pytest.fixture
def stepper(any_site):
    from tests.support.stepper import Stepper

    return Stepper(any_site)


@pytest.fixture
def filled(site):
    """A stopped Local store with some of everything."""
    from tests.support.filled import fill

    return fill(site)
