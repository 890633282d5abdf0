"""A disk that fills, and one that is read-only."""

import base64
import json

import pytest

from qinglong.model.limits import MIB
from qinglong.model.states import ENDED_RUN
from tests.support.disk import Disk
from tests.support.waiting import is_running, pids_in, wait_for

TASKS = """
tasks.quick.run = "echo $QINGLONG_RUN_ID >> ran; echo fine"
tasks.loud.run = "seq 140000; echo last words; exit 3"
tasks.gated.run = "echo $$ >> pids; until [ -e go ]; do sleep 0.02; done"

[tasks.fills.steps]
fill.run = "cat /dev/zero > disk/filler; echo the disk is full now"
after = {needs = ["fill"], run = "echo after"}

[tasks.passes.steps]
tell.run = 'echo $$ >> pids; until [ -e go ]; do sleep 0.02; done; echo WORD=hello >> "$QINGLONG_OUTPUT"; true'
hear = {needs = ["tell"], run = 'test "$WORD" = hello'}
"""


class Service:
    def __init__(self, disk):
        disk.cli("apply", disk.site.write("tasks.toml", TASKS))
        self.token = disk.cli("token", "create", "--role", "admin").split()[0]
        self.server = disk.serve()

    def get(self, path):
        return self.server.get(path, self.token)

    def start(self, task_id):
        reply = self.server.post(f"tasks/{task_id}/runs", self.token)
        assert reply.status == 202, (reply, self.server.log)
        return reply.json["runId"]

    def status(self, run_id):
        return self.get(f"runs/{run_id}").json.get("run", {}).get("status")

    def wait(self, run_id):
        wait_for(lambda: self.status(run_id) in ENDED_RUN, lambda: f"the run's end: {self.server.log}", 20)
        return self.status(run_id)

    def log(self, run_id, offset=0):
        attempt = self.get(f"runs/{run_id}/attempts").json["attempts"][0]["id"]
        reply = self.get(f"runs/{run_id}/attempts/{attempt}/log?offset={offset}")
        return base64.b64decode(reply.json["content"]) if reply.status == 200 else reply.status

    def says(self, words):
        wait_for(lambda: words in self.server.log, lambda: f"{words!r} in {self.server.log}", 20)


@pytest.fixture
def disk(site, request):
    disk = Disk(site, getattr(request, "param", "-t tmpfs -o size=24m,nr_inodes=500"))
    yield disk
    site.close()
    disk.close()


def test_a_job_fills_the_disk(disk):
    service = Service(disk)
    earlier = service.start("quick")
    assert service.wait(earlier) == "succeeded"
    run_id = service.start("fills")
    service.says("is full")

    def steps():
        return {step["stepKey"]: step["status"] for step in service.get(f"runs/{run_id}/steps").json["steps"]}

    wait_for(lambda: steps() == {"fill": "succeeded", "after": "ready"}, steps)
    assert service.log(earlier) == b"fine\n"
    assert service.server.get("/readyz").status == 503
    assert "disk" in disk.cli("why", run_id)
    assert "no job starts" in disk.cli("doctor", code=1)
    disk.cli("backup", disk.site.root / "b.tgz")
    disk.fill(leaving=16384)
    assert "room" in disk.cli("backup", disk.mount_point / "b.tgz", code=1)
    assert sorted(path.name for path in disk.path.iterdir()) == ["data", "filler"]

    disk.empty()
    assert service.wait(run_id) == "succeeded"
    service.says("has room again")
    assert service.server.get("/readyz").status == 200
    wait_for((disk.path / "data/reserve").exists, "the reserve's return", 10)
    disk.cli("doctor")


def exhaust(disk, service):
    """Takes the reserve too, as it is given up, until not even an audit record fits."""

    def refused():
        for _ in range(200):
            disk.fill()
            if (reply := service.get("runs?limit=1")).status != 200:
                return reply
        return None

    assert wait_for(refused).json["code"] == "security_audit_unavailable"


def test_with_no_room_at_all_results_are_held_until_they_commit(disk):
    service = Service(disk)
    run_id = service.start("gated")
    (pid,) = pids_in(disk.site.root / "pids")
    exhaust(disk, service)
    (disk.site.root / "go").touch()
    wait_for(lambda: not is_running(pid))
    service.says("results are held")
    assert service.server.post("tasks/quick/runs", service.token).status == 503
    assert "is full" in disk.cli("secret", "set", "WORD", input="value", code=1)
    assert "running" in disk.cli("runs")

    disk.empty()
    assert service.wait(run_id) == "succeeded"
    assert service.wait(service.start("quick")) == "succeeded"
    assert len(service.get("runs").json["runs"]) == 2
    assert pids_in(disk.site.root / "pids") == [pid]
    disk.cli("doctor")


def test_outputs_are_not_lost_in_silence(disk):
    service = Service(disk)
    run_id = service.start("passes")
    pids_in(disk.site.root / "pids")
    exhaust(disk, service)
    (disk.site.root / "go").touch()
    service.says("results are held")
    disk.empty()
    assert service.wait(run_id) == "failed"
    assert "The disk was full" in disk.cli("why", run_id)


def test_a_server_starts_on_a_full_disk_and_resumes(disk):
    service = Service(disk)
    assert service.wait(service.start("quick")) == "succeeded"
    service.server.stop()
    disk.fill()
    assert "succeeded" in disk.cli("runs")
    service.server = disk.serve()
    run_id = service.start("quick")
    service.says("is full")
    assert service.status(run_id) == "queued"
    disk.empty()
    assert service.wait(run_id) == "succeeded"


def test_the_owner_can_read_and_back_up_with_no_room_and_no_reserve(disk):
    disk.cli("apply", disk.site.write("tasks.toml", TASKS))
    disk.cli("run", "quick")
    (disk.path / "data/reserve").unlink()
    disk.fill()
    assert "fine" in disk.cli("logs", "quick")
    disk.cli("backup", disk.site.root / "b.tgz")
    assert "is full" in disk.cli("disable", "quick", code=1)
    assert "is full" in disk.cli("serve", "--headless", code=1)


def test_a_disk_with_no_inodes_left_counts_as_full(disk):
    service = Service(disk)
    disk.run("sh", "-c", f"mkdir {disk.mount_point}/many; cd {disk.mount_point}/many; seq 500 | xargs touch; true")
    run_id = service.start("quick")
    service.says("is full")
    disk.run("rm", "-r", disk.mount_point / "many")
    assert service.wait(run_id) == "succeeded"
    assert service.log(run_id) == b"fine\n"


@pytest.mark.parametrize("disk", ["-t ramfs"], indirect=True)
def test_a_filesystem_that_reports_no_size_is_not_full(disk):
    service = Service(disk)
    run_id = service.start("quick")
    assert (service.wait(run_id), service.log(run_id)) == ("succeeded", b"fine\n")
    assert "reports no size" in disk.cli("doctor")


def test_logs_give_way_before_the_database(disk):
    service = Service(disk)
    disk.fill(leaving=6 * MIB)
    runs = []
    for _ in range(8):
        runs.append(service.start("loud"))
        assert service.wait(runs[-1]) == "failed"
        assert disk.free_bytes() > 2 * MIB
    wait_for(lambda: service.log(runs[0]) == 410)
    assert "last words" in disk.cli("why", runs[-1])
    assert service.wait(service.start("quick")) == "succeeded"
    assert "is full" not in service.server.log


@pytest.mark.parametrize("stop", ["kill", "stop"])
def test_a_read_only_store_can_be_read_and_backed_up_and_says_why_it_takes_no_change(disk, stop):
    tasks, backup = disk.site.write("tasks.toml", TASKS), disk.site.root / "b.tgz"
    disk.cli("apply", tasks)
    server = disk.serve("--headless")
    disk.cli("run", "quick")
    getattr(server, stop)()
    disk.run("mount", "-o", "remount,bind,ro", disk.mount_point)
    assert json.loads(disk.cli("runs", "--json"))["runs"][0]["status"] == "succeeded"
    assert "fine" in disk.cli("logs", "quick")
    disk.cli("backup", backup)
    for words in (("serve", "--headless"), ("run", "quick"), ("disable", "quick"), ("restore", backup, "--replace")):
        assert "read-only" in disk.cli(*words, code=1).lower()
    assert "not writable" in disk.cli("doctor", code=1)
    assert (disk.site.root / "ran").read_text().count("\n") == 1

    disk.run("mount", "-o", "remount,bind,rw", disk.mount_point)
    disk.cli("run", "quick")
