import os
import subprocess
import sys

import pytest

from qinglong.model.limits import MIB
from qinglong.process.resources import KernelLog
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


def test_the_kernels_log_counts_only_the_kills_since_it_was_opened(tmp_path):
    kill = "3,901,5000,-;Out of memory: Killed process 77 (node) total-vm:90000kB\n"
    (path := tmp_path / "kmsg").write_text(kill)
    log = KernelLog(str(path))
    assert log.oom_kills() == 0
    with path.open("a") as file:
        file.write(f"4,900,4999,-;node invoked oom-killer\n{kill}")
    assert (log.oom_kills(), log.oom_kills()) == (1, 1)
    assert KernelLog(str(tmp_path / "absent")).oom_kills() == 0
