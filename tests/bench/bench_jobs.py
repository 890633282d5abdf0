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

from tests.bench.report import STAMP, bare_spawn_ms, figure, fsync_ms, heading, median_ms, scratch_site
from tests.support.waiting import wait_for

JOBS, ROUNDS = 1000, 5
# A real program behind a shell, as in a crontab. The floors run exactly the same.
TRIVIAL = "/bin/true"


def starter(site, server):
    connection, headers = http.client.HTTPConnection(server.address), {"Authorization": f"Bearer {site.token()}"}

    def start(task_id):
        connection.request("POST", f"/api/v3/projects/default/tasks/{task_id}/runs", headers=headers)
        return json.load(connection.getresponse())["runId"]

    return start


def until(condition):
    while not condition():
        time.sleep(0.005)


@contextmanager
def huey_consumer(site):
    os.environ["HUEY_FILE"] = str(site.root / "huey.db")
    jobs = importlib.reload(importlib.import_module("tests.bench.huey_jobs"))
    command = [sys.executable, "-m", "huey.bin.huey_consumer", "tests.bench.huey_jobs.huey", "-w", "4", "-q"]
    with subprocess.Popen(command, env=site.env | {"HUEY_FILE": os.environ["HUEY_FILE"]}) as consumer:
        try:
            jobs.job("true").get(blocking=True)
            yield jobs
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
        with huey_consumer(site) as jobs:
            peer = first_instruction_ms(site, lambda: jobs.job(command), 20)
    figure("bare spawn", bare, "ms")
    figure("qinglong, over HTTP", ours, "ms")
    figure("Huey", peer, "ms")
    figure("qinglong / bare spawn", ours / bare, "x", at_most=5)


def xargs():
    subprocess.run(["xargs", "-P4", "-n1", "/bin/sh", "-c", TRIVIAL], input=b"x\n" * JOBS, check=True)


def throughput():
    heading(f"{JOBS:,} trivial jobs, 4 at once (median of {ROUNDS} rounds, taken in turn)")
    with scratch_site() as site, huey_consumer(site) as jobs:
        site.apply(f"""
            tasks.one = {{ run = "{TRIVIAL}", overlap = "allow" }}
            tasks.fan = {{ run = "{TRIVIAL}", for_each = {[0] * JOBS}, parallel = 4 }}
        """)
        server = site.serve()
        start = starter(site, server)

        def until_idle():
            until(lambda: not site.store.rows("SELECT 1 FROM runs WHERE finished_at_ms IS NULL LIMIT 1"))

        def queued():
            """The queue is filled first, as xargs's is, and the clock starts with the first job."""
            with scratch_site() as other:
                other.apply(f'tasks.one = {{ run = "{TRIVIAL}", overlap = "allow" }}')
                last = [other.start("one") for _ in range(JOBS)][-1]
                other.serve("--headless")
                until(lambda: other.run(last)["status"] == "succeeded")
                wait_for(lambda: not other.runs(status="running"))
                return other.store.rows("SELECT max(finished_at_ms) - min(started_at_ms) FROM runs")[0][0]

        def huey():
            for _ in range(JOBS):
                jobs.job(TRIVIAL)
            until(lambda: jobs.huey.result_count() >= JOBS)
            jobs.huey.storage.flush_results()

        ways = {
            "xargs -P4": lambda: median_ms(xargs, 1),
            "queued runs": queued,
            "one fan-out": lambda: median_ms(lambda: (start("fan"), until_idle()), 1),
            "runs started one by one over HTTP": lambda: median_ms(
                lambda: ([start("one") for _ in range(JOBS)], until_idle()), 1
            ),
            "Huey, enqueued one by one": lambda: median_ms(huey, 1),
        }
        rounds = [{name: way() for name, way in ways.items()} for _ in range(ROUNDS)]
        assert not site.runs(status="failed")
    times = {name: statistics.median(each[name] for each in rounds) for name in ways}
    floor = times["xargs -P4"]
    for name, ms in times.items():
        figure(
            name, ms / floor, "x xargs", at_most=None if name.startswith(("xargs", "Huey")) else 2, note=f"{ms:.0f} ms"
        )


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
    chain()


if __name__ == "__main__":
    main()
