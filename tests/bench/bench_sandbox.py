"""What the sandbox adds to a start, and to a server's memory."""

import os
import statistics

from tests.bench.bench_jobs import first_instruction_ms, starter
from tests.bench.report import STAMP, figure, heading, rss_mib, scratch_site

ROUNDS, STARTS = 5, 20


def main():
    heading("The sandbox")
    with scratch_site() as site:
        (work := site.root / "work").mkdir()
        os.mkfifo(work / "stamps")
        (site.root / "stamps").symlink_to(work / "stamps")
        task = f'run = "{STAMP} > stamps"\nworkdir = "work"\noverlap = "allow"'
        site.apply(f"[tasks.plain]\n{task}\n[tasks.boxed]\n{task}\nsandbox = true\n[tasks.idle]\nrun = 'true'")
        server = site.serve(env={"MALLOC_ARENA_MAX": "1"})
        start = starter(site, server)
        first_instruction_ms(site, lambda: start("plain"), 2 * STARTS)
        # Enough runs to fill the caches that any run fills.
        for _ in range(300):
            site.wait(start("idle"))
        before = rss_mib(server.pid)
        times = {"plain": [], "boxed": []}
        # In turns, so that both meet the same load on the machine.
        for _ in range(ROUNDS):
            for name, samples in times.items():
                samples.append(first_instruction_ms(site, lambda name=name: start(name), STARTS))
        after = rss_mib(server.pid)
    plain, boxed = (statistics.median(samples) for samples in times.values())
    figure("start request to first instruction, no sandbox", plain, "ms")
    figure("with a sandbox", boxed, "ms")
    figure("the difference", boxed - plain, "ms", at_most=1)
    figure("the server grows, once it has run sandboxed jobs, by", after - before, "MiB", at_most=0.5)


if __name__ == "__main__":
    main()
