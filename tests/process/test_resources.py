import os
import subprocess
import sys

import pytest

from qinglong.model.limits import MIB
from tests.deploy.sandbox import Cgroups

ASK = "from qinglong.process.resources import has_room_for_a_job; print(has_room_for_a_job())"


@pytest.mark.parametrize(("memory_mib", "pids", "has_room"), [(128, 64, True), (32, 64, False), (128, 12, False)])
def test_room_for_a_job_follows_the_cgroups_limits(site, memory_mib, pids, has_room):
    try:
        limits = Cgroups(memory_mib * MIB, pids)
    except OSError as error:
        pytest.skip(f"needs cgroups of its own, as user {os.geteuid()}: {error}")
    try:
        said = subprocess.run([*limits.prefix(), sys.executable, "-c", ASK], env=site.env, capture_output=True).stdout
    finally:
        limits.remove()
    assert said.decode().strip() == str(has_room)
