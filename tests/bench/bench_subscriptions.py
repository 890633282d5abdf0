"""Sync a repository of 1,000 scripts and 100 MB: python -m tests.bench.bench_subscriptions"""

import random
import statistics
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from tests.bench.report import figure, heading, median_ms, proc_field, rss_mib, scratch_site
from tests.support.upstream import Upstream

SCRIPTS, SCRIPT_BYTES, ROUNDS = 1000, 100_000, 9


def source_of(rng, number):
    """A header, and one minified line that packs to about half."""
    header = f"/*\ncron: {number % 60} {number % 24} * * *\n*/\nconst $ = new Env('任务 {number}');\n"
    return f"{header}process.env.ACCOUNT_{number % 50};var a='{rng.randbytes(SCRIPT_BYTES // 2).hex()}';"


def seconds_of(site, run_id):
    run = site.wait(run_id)
    assert run["status"] == "succeeded", site.log(run_id)
    return (run["finishedAtMs"] - run["createdAtMs"]) / 1000


def own_peak_mib(site, server, run_id):
    """Of the child that syncs, without git. The run's own figure would count that too."""
    peak = 0
    while site.run(run_id)["status"] in ("created", "queued", "running"):
        for pid in Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text().split():
            with suppress(OSError, StopIteration):
                peak = rss_mib(pid, "VmHWM")
        time.sleep(0.02)
    return peak


def written_kib(site, server, task_id):
    """The kernel adds what a child wrote to its parent's count. It is 0 where the store is on a tmpfs."""
    before = proc_field(server.pid, "io", "write_bytes")
    seconds = [seconds_of(site, site.start(task_id)) for _ in range(ROUNDS)]
    return (proc_field(server.pid, "io", "write_bytes") - before) / 1024 / ROUNDS, statistics.median(seconds)


def main():
    with scratch_site() as site:
        upstream, rng = Upstream(site.root / "tea"), random.Random(1)
        upstream.commit({f"part{n % 10}/script_{n}.js": source_of(rng, n) for n in range(SCRIPTS)})
        upstream.git("gc", "--quiet")
        url = f"file://{upstream.path}"
        clone = (
            median_ms(lambda: subprocess.run(["git", "clone", "-q", url, site.root / "clone"], check=True), 1) / 1000
        )
        listing = median_ms(lambda: subprocess.run(["git", "ls-remote", url], capture_output=True), ROUNDS) / 1000

        site.apply('[tasks.trivial]\nrun = "echo hello"')
        server = site.serve()
        site.execute("trivial")
        before = rss_mib(server.pid)
        run_id = site.perform("subscription.put", {"url": url})["runId"]
        peak = own_peak_mib(site, server, run_id)

        heading(f"A subscription of {SCRIPTS:,} scripts and {SCRIPTS * SCRIPT_BYTES // 10**6} MB")
        figure("git clone", clone, "s")
        figure("first sync", seconds_of(site, run_id), "s", at_most=round(2 * clone + 3, 2))
        figure("its peak memory, without git", peak, "MiB", at_most=40)
        figure("growth of the server", rss_mib(server.pid) - before, "MiB")
        trivial_kib, _ = written_kib(site, server, "trivial")
        kib, seconds = written_kib(site, server, "tea")
        figure("git ls-remote", listing, "s")
        figure("sync with no news, median", seconds, "s", at_most=round(2 * listing + 0.2, 2))
        figure("written by a trivial run", trivial_kib, "KiB")
        figure("written by a sync with no news", kib, "KiB")
        upstream.commit({"part0/script_0.js": source_of(rng, 1)})
        figure("sync of one changed script", seconds_of(site, site.start("tea")), "s")


if __name__ == "__main__":
    main()
