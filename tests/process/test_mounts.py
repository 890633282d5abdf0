"""A file system that hangs stalls only the jobs that use it. Each is mounted in the server's own mount namespace."""

import json
import os
import sys

import pytest

from tests.support.waiting import wait_for

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
OWN_MOUNTS = ["unshare", "--mount", "--propagation", "private"]
# Nobody reads the descriptor, as if the daemon had been stopped.
HANG = "exec 9<>/dev/fuse; mount -i -t fuse -o fd=9,rootmode=40000,user_id=0,group_id=0,allow_other hung hung"


@pytest.mark.skipif(not os.path.exists("/dev/fuse"), reason="needs FUSE")
def test_jobs_on_a_hung_mount_time_out_and_nothing_else_notices(site):
    hung = site.root / "hung"
    hung.mkdir()
    (site.root / "link").symlink_to("hung/folder")
    site.write("interpreted", f"#!{hung}/python\n").chmod(0o755)
    site.write("fine.sh", "echo fine")
    site.apply(f"""
        tasks.mount.run = "{HANG} && touch mounted && exec sleep 600"
        tasks.fine.run = "sh fine.sh"
        [tasks.stuck]
        timeout = "1s"
        steps.workdir = {{ run = "true", workdir = "hung" }}
        steps.link = {{ run = "true", workdir = "link" }}
        steps.program.run = ["{hung}/program"]
        steps.search = {{ run = ["true"], env.PATH = "{hung}:/bin" }}
        steps.interpreter.run = ["./interpreted"]
        steps.script.run = "sh hung/x.sh"
        steps.user = {{ run = "true", workdir = "hung", user = "nobody" }}
        steps.sandbox = {{ run = "true", workdir = "@project", sandbox.read = ["{hung}/folder"] }}
        [tasks.endless]
        run = "true"
        workdir = "hung"
    """)
    server = site.serve("--headless", "--max-jobs", 16, "--grace", "0s", prefix=OWN_MOUNTS)
    site.start("mount")
    wait_for((site.root / "mounted").exists)
    endless, stuck = site.start("endless"), site.start("stuck")
    site.wait(endless, "running")
    assert site.log(site.execute("fine")) == "fine\n"
    site.wait(stuck)
    codes = {key: step["resultCode"] for key, step in site.steps(stuck).items()}
    # Another user cannot enter the test's folder, so it does not get as far as the mount.
    assert codes == {**dict.fromkeys(codes, "timeout"), "user": "missing_workdir"}
    assert len(os.listdir(f"/proc/{server.pid}/task")) == 2
    assert server.stop() == 0
    assert site.steps(endless)["main"]["resultCode"] == "lost"


def test_on_a_mount_that_could_hang_but_does_not_a_job_starts_as_on_any_other(site):
    for name in ("lower", "upper", "work", "other", "lower/boxed"):
        (site.root / name).mkdir()
    site.write("lower/crlf.sh", "").write_bytes(b"exit 3\r\n")
    options = ",".join(f"{name}dir={site.root}/{name}" for name in ("lower", "upper", "work"))
    mount = f'mount -t overlay -o {options} overlay {site.root}/other && exec "$@"'
    state = "umask; grep -E 'Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd; grep locks /proc/self/limits | wc -w"
    site.apply(f"""
        [tasks.t]
        workdir = "other"
        steps.usual = {{ run = "{state}", workdir = "/" }}
        steps.state.run = "{state}"
        steps.missing.run = ["no-such-program"]
        steps.folder = {{ run = "true", workdir = "gone" }}
        steps.crlf.run = "sh crlf.sh"
        steps.program.run = {json.dumps([sys.executable, "-c", "print('ran')"])}
        [tasks.boxed]
        run = "echo 'echo ran' > x; chmod +x x; ./x"
        workdir = "other/boxed"
        sandbox = true
        user = "nobody"
    """)
    site.serve("--headless", prefix=[*OWN_MOUNTS, "sh", "-c", mount, "sh"])
    run_id = site.execute("t")
    attempts = {each["stepKey"]: each for each in site.attempts(run_id)}
    assert site.log(run_id, "state") == site.log(run_id, "usual")
    assert site.log(run_id, "program") == site.log(site.execute("boxed")) == "ran\n"
    assert [attempts[key]["resultCode"] for key in ("missing", "folder")] == ["command_not_found", "missing_workdir"]
    assert "CRLF" in attempts["crlf"]["detail"]
