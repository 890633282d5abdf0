"""Memory over many runs and under a flood of output, and what a run and a read cost the flash."""

import re
import signal
import subprocess

from qinglong.control import runs
from tests.bench.report import figure, heading, proc_field, rss_mib, scratch_site
from tests.support.waiting import wait_for

RUNS, AT_ONCE, SAMPLES = 100_000, 2_000, 300


def many_runs():
    heading(f"{RUNS:,} runs, headless, within the edge profile's storage")
    with scratch_site() as site:
        site.apply('tasks.t = { run = ["/bin/true"], overlap = "allow" }')
        pid, sizes = site.serve("--headless").pid, []
        for _ in range(RUNS // AT_ONCE):
            with site.store.transaction() as tx:
                last = [runs.start(tx, "default", "t", {}) for _ in range(AT_ONCE)][-1]
            site.wait(last["runId"])
            sizes.append(rss_mib(pid))
        stored = sum(path.stat().st_size for path in site.data.rglob("*")) / 2**20
    figure(f"RSS after {5 * AT_ONCE:,}", sizes[4], "MiB")
    figure(f"RSS after {RUNS:,}", sizes[-1], "MiB", at_most=round(sizes[4] + 0.5, 1))
    figure("data folder", stored, "MiB", at_most=64)


def flood():
    heading("A job that prints 2.5 GB, with a secret to mask")
    with scratch_site() as site:
        site.secret("S", "a-secret-value")
        site.apply("""
            tasks.warm = { run = "true", secrets = ["S"] }
            tasks.t = { run = "yes 'a line of output' | head -c 2500000000", secrets = ["S"] }
        """)
        site.execute("warm")
        pid = site.servers[0].pid
        # A process's own count takes in its children's. That of the thread which writes the logs does not.
        supervisor = f"{pid}/task/{pid}"
        before, written = rss_mib(pid), proc_field(supervisor, "io", "wchar")
        run = site.run(site.execute("t"))
        figure("peak RSS above the RSS before", rss_mib(pid, "VmHWM") - before, "MiB", at_most=2)
        figure("written to disk", (proc_field(supervisor, "io", "wchar") - written) / 2**20, "MiB")
        figure("rate", 2500 / ((run["finishedAtMs"] - run["startedAtMs"]) / 1000), "MB/s")


def disk_writes(site, pid, action):
    """Bytes and syncs for each call of `action`, checkpoints included. Sockets and pipes do not count."""
    trace = site.root / "trace"
    command = ["strace", "-f", "-o", trace, "-e", "trace=pwrite64,fsync,fdatasync", "-s", "0", "-p", str(pid)]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as tracer:
        tracer.stderr.readline()
        for _ in range(SAMPLES):
            action()
        tracer.send_signal(signal.SIGINT)
        tracer.stderr.read()
    text = trace.read_text()
    written = sum(map(int, re.findall(r"pwrite64.*= (\d+)$", text, re.MULTILINE)))
    return written / SAMPLES / 1000, len(re.findall(r"sync\(", text)) / SAMPLES


def wear():
    heading(f"Disk writes, one at a time (mean of {SAMPLES}, on a store that holds {AT_ONCE:,} runs)")
    with scratch_site() as site:
        site.apply('tasks.t = { run = "true", overlap = "allow" }')
        token = site.token()
        with site.store.transaction() as tx:
            for _ in range(AT_ONCE):
                runs.start(tx, "default", "t", {})
        server = site.serve()
        wait_for(lambda: not site.runs(status="queued"))
        actions = {
            "a trivial run started over HTTP, its audit record included": lambda: site.wait(
                server.post("tasks/t/runs", token).json["runId"]
            ),
            "an audited read": lambda: server.get("runs", token),
        }
        for name, action in actions.items():
            kilobytes, syncs = disk_writes(site, server.pid, action)
            figure(name, kilobytes, "KB", note=f"{syncs:.1f} fsyncs")


def main():
    wear()
    flood()
    many_runs()


if __name__ == "__main__":
    main()
