"""How soon a job starts, and how many run a second, beside the shell and beside Huey."""

import http.client
import importlib
import json
import os
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager

from qinglong.control import runs
from qinglong.store.wakeups import SCHEDULES
from qinglong.store.writes import tasks
from tests.bench.report import STAMP, bare_spawn_ms, figure, fsync_ms, heading, median_ms, proc_field, scratch_site

JOBS, ROUNDS = 1000, 5
# A real program behind a shell, as in a crontab. The floors run exactly the same.
TRIVIAL = "/bin/true"
TASKS = f"""
tasks.one = {{ run = "{TRIVIAL}", overlap = "allow" }}
tasks.fan = {{ run = "{TRIVIAL}", for_each = {[0] * JOBS}, parallel = 4 }}
"""


def starter(site, server):
    connection, headers = http.client.HTTPConnection(server.address), {"Authorization": f"Bearer {site.token()}"}

    def start(task_id):
        connection.request("POST", f"/api/v3/projects/default/tasks/{task_id}/runs", headers=headers)
        return json.load(connection.getresponse())["runId"]

    return start


def until(condition):
    while not condition():
        time.sleep(0.005)


def huey_jobs(site):
    os.environ["HUEY_FILE"] = str(site.root / "huey.db")
    return importlib.reload(importlib.import_module("tests.bench.huey_jobs"))


@contextmanager
def huey_consumer(site):
    command = [sys.executable, "-m", "huey.bin.huey_consumer", "tests.bench.huey_jobs.huey", "-w", "4", "-q"]
    with subprocess.Popen(command, env=site.env | {"HUEY_FILE": os.environ["HUEY_FILE"]}) as consumer:
        try:
            yield
        finally:
            consumer.terminate()


def first_instruction_ms(site, start, times):
    """`start` makes a job write STAMP to the FIFO."""
    samples = []
    with open(os.open(site.root / "stamps", os.O_RDWR)) as stamps:
        for _ in range(times):
            began = time.time_ns()
            start()
            samples.append((int(stamps.readline()) - began) / 1e6)
            # Each start is to find the service idle.
            time.sleep(0.02)
    return statistics.median(samples)


def latency():
    heading("Start request to the job's first instruction")
    with scratch_site() as site:
        os.mkfifo(site.root / "stamps")
        command = f"{STAMP} > {site.root}/stamps"
        site.apply(f'[tasks.t]\nrun = "{command}"\noverlap = "allow"')
        start = starter(site, site.serve())
        ours, bare = first_instruction_ms(site, lambda: start("t"), 100), bare_spawn_ms()
        jobs = huey_jobs(site)
        with huey_consumer(site):
            jobs.job("true").get(blocking=True)
            peer = first_instruction_ms(site, lambda: jobs.job(command), 20)
    figure("bare spawn", bare, "ms")
    figure("qinglong, over HTTP", ours, "ms")
    figure("Huey", peer, "ms")
    figure("qinglong / bare spawn", ours / bare, "x", at_most=5)


def xargs():
    subprocess.run(["xargs", "-P4", "-n1", "/bin/sh", "-c", TRIVIAL], input=b"x\n" * JOBS, check=True)


def until_idle(site):
    until(lambda: not site.store.rows("SELECT 1 FROM runs WHERE finished_at_ms IS NULL LIMIT 1"))


def queued_ms():
    """The queue is filled first, as xargs's is, and the clock runs from the first job to the last."""
    with scratch_site() as site:
        site.apply(TASKS)
        with site.store.transaction() as tx:
            for _ in range(JOBS):
                runs.start(tx, "default", "one", {})
        site.serve("--headless")
        until_idle(site)
        assert len(site.runs(status="succeeded")) == JOBS
        return site.store.rows("SELECT max(finished_at_ms) - min(started_at_ms) FROM runs")[0][0]


def over_http_ms(task_id, starts):
    with scratch_site() as site:
        site.apply(TASKS)
        start = starter(site, site.serve())
        ms = median_ms(lambda: ([start(task_id) for _ in range(starts)], until_idle(site)), 1)
        assert len(site.runs(status="succeeded")) == starts
        return ms


def huey_ms(queued_first):
    with scratch_site() as site:
        jobs = huey_jobs(site)

        def enqueue():
            for _ in range(JOBS):
                jobs.job(TRIVIAL)

        if queued_first:
            enqueue()
        with huey_consumer(site):
            # The consumer's start is no more on the clock than ours is.
            until(jobs.huey.result_count if queued_first else jobs.job("exit 1").get)
            began = time.perf_counter()
            if not queued_first:
                enqueue()
            until(lambda: jobs.huey.result_count() >= JOBS)
            return (time.perf_counter() - began) * 1000


def throughput():
    heading(f"{JOBS:,} trivial jobs, 4 at once (median of {ROUNDS} rounds, taken in turn)")
    ways = {
        "xargs -P4": lambda: median_ms(xargs, 1),
        "one fan-out": lambda: over_http_ms("fan", 1),
        "runs queued first": queued_ms,
        "runs started one by one over HTTP": lambda: over_http_ms("one", JOBS),
        "Huey, queued first": lambda: huey_ms(queued_first=True),
        "Huey, enqueued one by one with no API": lambda: huey_ms(queued_first=False),
    }
    rounds = [{name: way() for name, way in ways.items()} for _ in range(ROUNDS)]
    times = {name: statistics.median(each[name] for each in rounds) for name in ways}
    for name, ms in times.items():
        goal = None if name.startswith(("xargs", "Huey")) else 2.3 if "HTTP" in name else 2
        figure(name, ms / times["xargs -P4"], "x xargs", at_most=goal, note=f"{ms:.0f} ms")


def flash_wear():
    heading("What the server writes for one run, checkpoints included")
    with scratch_site() as site:
        site.apply(TASKS + f'tasks.timed = {{ run = "{TRIVIAL}", schedule = "@yearly" }}')
        start = starter(site, server := site.serve())

        def fire():
            # In this process, so that it adds nothing to the server's count.
            with site.store.transaction() as tx:
                tasks.update(tx, "default", "timed", next_at_ms=tx.now())
                tx.wake(SCHEDULES)
            until(lambda: site.store.rows("SELECT 1 FROM tasks WHERE next_at_ms > ?", (site.store.now(),)))

        for name, begin in (("scheduled", fire), ("started over HTTP", lambda: start("one"))):
            before = proc_field(server.pid, "io", "wchar")
            for _ in range(200):
                begin()
                until_idle(site)
            figure(name, (proc_field(server.pid, "io", "wchar") - before) / 200 / 1000, "KB", at_most=32)


def chain():
    heading("A chain of 20 steps")
    steps = "\n".join(f's{n} = {{ run = "{TRIVIAL}", needs = {[f"s{n - 1}"] * bool(n)} }}' for n in range(20))
    loop = f"for i in {'x ' * 20}; do /bin/sh -c {TRIVIAL}; done"
    with scratch_site() as site:
        site.apply(f"[tasks.t.steps]\n{steps}")
        ours = statistics.median(
            run["finishedAtMs"] - run["createdAtMs"] for run in (site.run(site.execute("t")) for _ in range(21))
        )
    floor = median_ms(lambda: subprocess.run(["/bin/sh", "-c", loop], check=True), 21)
    figure(
        "qinglong / a shell loop",
        ours / floor,
        "x",
        at_most=4,
        note=f"{ours} ms / {floor:.0f} ms; fsync {fsync_ms():.2f} ms",
    )


def main():
    latency()
    throughput()
    flash_wear()
    chain()


if __name__ == "__main__":
    main()
