"""doctor, where a mount never answers."""

import json
import os
import subprocess
import sys

import pytest

# Runs doctor in a mount namespace of its own, with a FUSE mount that has no daemon behind it.
_DOCTOR = """
import ctypes, os, sys
from qinglong.cli.main import main
from qinglong.maintenance.doctor import mounts

options = f"fd={os.open('/dev/fuse', os.O_RDWR)},rootmode=40000,user_id=0,group_id=0"
assert ctypes.CDLL(None).mount(b"hung", os.fsencode(sys.argv[1]), b"fuse", 0, options.encode()) == 0
mounts.PATIENCE_SECONDS = 1.5
sys.argv[1:] = ["doctor", "--json", *sys.argv[2:]]
sys.exit(main())
"""
_UNSHARE = ["unshare", "--map-root-user", "--mount"]


@pytest.fixture
def hung(site):
    if not os.access("/dev/fuse", os.W_OK) or subprocess.run([*_UNSHARE, "true"], capture_output=True).returncode:
        pytest.skip("this needs /dev/fuse and a mount namespace")
    (site.root / "my nas").mkdir()
    return site.root / "my nas"


def problems(site, hung, *flags):
    command = [*_UNSHARE, sys.executable, "-c", _DOCTOR, hung, *flags]
    done = subprocess.run(command, env=site.env, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (1, "")
    return [each["message"] for each in json.loads(done.stdout)["findings"] if each["status"] == "problem"]


def test_it_names_the_mount_and_goes_on_with_other_tasks(site, hung):
    (site.root / "link").symlink_to("my nas/bin")
    site.apply(f"""
        tasks.a-link.run = "./link/tool"
        tasks.folder = {{run = "true", workdir = "my nas/work"}}
        tasks.fine.run = "true"
        tasks.path = {{run = "tool", env = {{PATH = "{hung}"}}}}
        tasks.script.run = ["sh", "{hung}/job.sh"]
        tasks.typo.run = "no-such-tool"
    """)
    assert problems(site, hung) == [
        f"The filesystem at {hung} did not answer within 1.5 s. Needed by: a-link, folder, path, script.",
        "The command no-such-tool is not on PATH. Needed by: typo.",
    ]


def test_the_store_itself_may_be_on_it(site, hung):
    assert problems(site, hung, "--data", hung / "data") == [f"The filesystem at {hung} did not answer within 1.5 s."]
