import os
import shutil
from functools import cache

import pytest

from deploy.bundle import build
from tests.bench.bundle_site import Installation, bare_python


@pytest.fixture(scope="session")
def bundle(tmp_path_factory):
    """Gives the folder of a built artifact, by name."""
    folder = tmp_path_factory.mktemp("bundles")
    return cache(lambda artifact: build(artifact, folder / artifact))


@pytest.fixture(scope="session")
def python_bin(tmp_path_factory):
    folder = tmp_path_factory.mktemp("python")
    bare_python(folder)
    return folder / "bin"


@pytest.fixture
def install(bundle, python_bin, tmp_path):
    return lambda artifact, **settings: Installation(bundle(artifact), tmp_path, python_bin, **settings)


@pytest.fixture
def need():
    """What a developer's machine may lack, CI must have."""

    def check(condition, what):
        if not condition:
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"This test needs {what}.")

    return check


@pytest.fixture
def program(need):
    def find(name):
        need(path := shutil.which(name), name)
        return path

    return find
