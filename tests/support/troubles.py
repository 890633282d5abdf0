"""Histories made through the real transitions, on a clock that the test sets."""

import os

from qinglong.control import attempts
from qinglong.model.states import Outcome
from qinglong.model.units import HOUR, MINUTE, SECOND
from qinglong.store.logs.files import LogFiles
from tests.support.stepper import Stepper

OK = Outcome("succeeded", cpu_ms=7, peak_bytes=1000)
FAILED = Outcome("failed", "exit_nonzero", exit_code=3)
TIMED_OUT = Outcome("timed_out", "timeout")


class History(Stepper):
    def run(self, task_id, *outcomes, takes=SECOND, log=b"", **params):
        """Its attempts end with these outcomes in turn, and any further ones succeed. Returns the run's id."""
        run_id, outcomes = self.site.start(task_id, **params), list(outcomes)
        while self.site.run(run_id).get("finishedAtMs") is None:
            if claim := self.claim():
                self.now += takes
                self._end(claim, outcomes.pop(0) if outcomes else OK, log)
            else:
                self.now += MINUTE
        return run_id

    def _end(self, claim, outcome, log):
        site = self.site
        with site.store.transaction() as tx:
            if log:
                os.makedirs(site.folder.logs, exist_ok=True)
                files = LogFiles(site.folder.logs)
                with open(files.head_path(claim.id), "wb") as file:
                    file.write(log)
                if site.store.logs.ships:
                    site.store.logs.load(tx, files, claim.id)
            attempts.finish(tx, site.keys, attempts.Result(claim.place, claim.number, outcome), len(log))


PLANTED = """
[tasks.backup]
name = "夜间备份"
run = "./backup.sh"
env.HOST = "%s"

[tasks.report]
run = "./report.sh"
timeout = "1m"

[tasks.publish.steps]
site = { run = "make" }
purge = { needs = ["site"], run = "purge-cdn", required = false }

[tasks.fetch]
run = "curl example.com"
retries = 2

[tasks.ping]
run = "ping -c1 nas"

[tasks.index]
run = "./index.sh"

[tasks.mended]
run = "true"

[tasks.jittery]
run = "true"

[tasks.soon]
schedule = "*/30 * * * *"
run = "true"

[tasks.hourly]
schedule = "@hourly"
run = "true"

[tasks.off]
schedule = "* * * * *"
enabled = false
run = "true"
"""
HEALTHY = [f"healthy-{number}" for number in range(39)]


def plant(site, now):
    """50 tasks, with last night's troubles and some things that only look like trouble."""
    history = History(site)
    history.now = now - 72 * HOUR
    healthy = "".join(f'[tasks.{task_id}]\nrun = "true"\nschedule = "0 0 29 2 *"\n' for task_id in HEALTHY)
    site.apply((PLANTED % "old").replace("schedule", "description") + healthy)
    for task_id in ("backup", "report", "publish", "fetch", "ping", "index", "mended", "jittery") * 4:
        history.run(task_id, takes=100 if task_id == "jittery" else SECOND)
    history.run("mended", FAILED)
    history.run("mended")
    history.now = now - 8 * HOUR
    site.apply((PLANTED % "new").replace("schedule", "description"))
    for _ in range(3):
        history.run("backup", FAILED, log=b"packing\nssh: Could not resolve hostname new\n")
    history.run("report", TIMED_OUT, takes=MINUTE)
    history.run("publish", OK, FAILED)
    history.run("fetch", FAILED, OK)
    for outcome in (FAILED, OK, FAILED, OK):
        history.run("ping", outcome)
    history.run("index", takes=9 * SECOND)
    history.run("jittery", takes=SECOND)
    for task_id in HEALTHY:
        history.run(task_id)
    history.now = now
    site.apply(PLANTED % "new")
    return history
