"""Under a real server, no task pays for another's excess."""

import os
import signal

import pytest

from qinglong.control import runs
from qinglong.model.errors import QinglongError
from tests.support.patching import patched
from tests.support.waiting import pids_in, wait_for

HANGS = 'run = "echo $$ >> pids; exec sleep 600"'
SHORT_TIMES = """
    from qinglong.engine import slots
    slots.LONG_JOB_SECONDS, slots._SETTLE_SECONDS, slots._NO_ROOM_SECONDS = 0.3, 0.1, 0.1
"""


def start_daemons(site, *flags, patch=""):
    site.apply("".join(f"tasks.d{number}.{HANGS}\n" for number in range(4)) + 'tasks.other.run = "true"')
    site.serve("--headless", "--profile", "edge", *flags, env=patched(site, SHORT_TIMES + patch))
    daemons = [site.start(f"d{number}") for number in range(4)]
    pids_in(site.root / "pids", 4)
    return daemons


def test_four_jobs_that_never_end_stop_no_other_while_there_is_room(site):
    full, asked = site.write("full", ""), site.root / "asked"
    probe = f"""
    import os
    from qinglong.process import resources

    def has_room(real=resources.has_room_for_a_job):
        open({str(asked)!r}, "w").close()
        return real() and not os.path.exists({str(full)!r})

    resources.has_room_for_a_job = has_room
    """
    daemons = start_daemons(site, patch=probe)
    run_id = site.start("other")
    wait_for(asked.exists)
    assert site.run(run_id)["status"] == "queued"
    full.unlink()
    assert site.wait(run_id)["status"] == "succeeded"
    assert {site.run(each)["status"] for each in daemons} == {"running"}


def test_a_limit_that_the_user_set_is_never_passed(site):
    daemons = start_daemons(site, "--max-jobs", "4", "--wait-alert", "1s")
    run_id = site.start("other")
    wait_for(lambda: site.store.rows("SELECT 1 FROM runs WHERE id = ? AND wait_alerted = 1", (run_id,)))
    site.cancel(daemons[0])
    assert site.wait(run_id)["startedAtMs"] >= site.run(daemons[0])["finishedAtMs"]


@pytest.mark.parametrize("flags", [(), ("--max-jobs", "4")], ids=["default", "fixed"])
@pytest.mark.parametrize("excess", ['overlap = "allow"', f"parallel = 40\nfor_each = {list(range(40))}"])
def test_a_backlog_of_slow_jobs_delays_no_other_task(site, flags, excess):
    site.apply(f'[tasks.hog]\nrun = "echo $$ >> pids; read line < gate"\n{excess}\n[tasks.other]\nrun = "true"')
    os.mkfifo(site.root / "gate")
    for _ in range(40):
        site.start("hog")
    site.serve("--headless", "--profile", "edge", *flags, env=patched(site, SHORT_TIMES))
    first = pids_in(site.root / "pids", 4)[0]
    run_id = site.start("other")
    if flags:
        os.kill(first, signal.SIGKILL)
    assert site.wait(run_id)["status"] == "succeeded"
    assert len(pids_in(site.root / "pids")) <= 4 + bool(flags)


def test_at_the_limit_only_the_task_with_the_backlog_is_refused(stepper):
    site = stepper.site
    site.apply('tasks.hog.run = "x"\ntasks.other = { run = "x", schedule = "* * * * *" }')
    first = site.start("hog")
    site.change(
        lambda tx: tx.execute(
            f"""INSERT INTO runs (id, project_id, task_id, revision, origin, status, version, event_sequence,
                created_at_ms, updated_at_ms, held)
            WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < {runs.WAITING_RUNS})
            SELECT id || i, project_id, task_id, 1, origin, status, 1, 2, created_at_ms, updated_at_ms, 1
            FROM runs, n"""
        )
    )
    with pytest.raises(QinglongError, match="10,000 waiting runs is reached, and task hog"):
        site.start("hog")
    stepper.fire_at(stepper.now + 60_000)
    for _ in range(9):
        site.start("other")
    assert len(site.runs(task_id="other")) == 10
    with pytest.raises(QinglongError, match="task other has a backlog"):
        site.start("other")
    assert site.run(first)["status"] == "queued"
