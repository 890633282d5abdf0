"""What every benchmark shares: a scratch site, the floors, and one way to print a figure beside its goal."""

import os
import statistics
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.support.site import Site

# Installed code has its bytecode cached, and no settings of the person who runs this.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ["QINGLONG_SETTINGS"] = os.devnull


@contextmanager
def scratch_site(database=None):
    with tempfile.TemporaryDirectory(prefix="ql-bench-", ignore_cleanup_errors=True) as root:
        site = Site(root, database)
        try:
            yield site
        finally:
            site.close()


def heading(text):
    print(f"\n{text}", flush=True)


def figure(name, value, unit="", at_most=None, at_least=None, note=""):
    """A goal that is missed says so. Benchmarks report; only the budgets fail a build."""
    goal = ""
    if at_most is not None:
        goal = f"goal <= {at_most:g}: {'met' if value <= at_most else 'MISSED'}"
    if at_least is not None:
        goal = f"goal >= {at_least:g}: {'met' if value >= at_least else 'MISSED'}"
    shown = f"{value:,.0f}" if abs(value) >= 100 or isinstance(value, int) else f"{value:.2f}"
    print(f"  {name:<58}{shown:>10} {unit:<8}{'  '.join(filter(None, (goal, note)))}".rstrip(), flush=True)


def median_ms(action, times):
    samples = []
    for _ in range(times):
        began = time.perf_counter()
        action()
        samples.append((time.perf_counter() - began) * 1000)
    return statistics.median(samples)


def fsync_ms():
    with tempfile.TemporaryFile(buffering=0) as file:
        return median_ms(lambda: (os.pwrite(file.fileno(), b"x" * 4096, 0), os.fdatasync(file.fileno())), 200)


#: A job whose first instruction prints the time, in nanoseconds.
STAMP = "date +%s%N"


def bare_spawn_ms(times=100):
    """From deciding to start STAMP to its first instruction."""
    samples = []
    for _ in range(times):
        began = time.time_ns()
        samples.append((int(subprocess.run(["/bin/sh", "-c", STAMP], stdout=subprocess.PIPE).stdout) - began) / 1e6)
    return statistics.median(samples)


def proc_field(pid, file, name):
    """A number from /proc/PID/status or /proc/PID/io."""
    return int(
        next(
            line for line in Path(f"/proc/{pid}/{file}").read_text().splitlines() if line.startswith(f"{name}:")
        ).split()[1]
    )


def rss_mib(pid, name="VmRSS"):
    return proc_field(pid, "status", name) / 1024
