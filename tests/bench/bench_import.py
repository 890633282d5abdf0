"""Import 2,000 tasks and 500 variables from a 100 MB archive: python -m tests.bench.bench_import

The goal is under three times what `tar tzf` takes plus 2 s, within 40 MiB.
"""

import io
import json
import random
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from tests.bench.report import figure, heading
from tests.support.panel import make_backup

TASKS, VARIABLES, ARCHIVE_BYTES, ROUNDS = 2000, 500, 100_000_000, 5

# wait4 would count this process's memory as its child's, so the child reads its own peak.
IMPORT = """
import sys
from qinglong.cli.main import main
code = main(sys.argv[1:])
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")), file=sys.stderr)
sys.exit(code)
"""


def bulk(rng, folder, count, size):
    """Hexadecimal text, which gzip packs into a little over half."""
    for number in range(count):
        member = tarfile.TarInfo(f"data/{folder}/{number % 100}/{number}.txt")
        member.size = size
        yield member, io.BytesIO(rng.randbytes(size // 2).hex().encode())


def build(folder):
    rng = random.Random(1)
    scripts = [f"repo_{n % 20}/script_{n}.{'js' if n % 2 else 'py'}" for n in range(TASKS)]
    forms = ["", " now", " conc VAR_1", " desi VAR_2 1-max"]
    tables = {
        "Crontabs": [
            {"name": f"任务 {n}", "command": f"task {script}{forms[n % 4]}", "schedule": f"{n % 60} {n % 23} * * *"}
            for n, script in enumerate(scripts)
        ],
        "Envs": [{"name": f"VAR_{n}", "value": rng.randbytes(100).hex(), "remarks": "me"} for n in range(VARIABLES)],
    }
    files = {f"scripts/{script}": rng.randbytes(10_000).hex() for script in scripts}
    files["config/config.sh"] = "CommandTimeoutTime=1h\nRandomDelay=300\n"
    rest = (member for part in [("log", 10_000, 4_000), ("dep_cache", 100, 950_000)] for member in bulk(rng, *part))
    archive = make_backup(folder, tables, files, rest)
    assert archive.stat().st_size >= ARCHIVE_BYTES
    return archive


def timed(*command):
    start = time.perf_counter()
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    return time.perf_counter() - start, result


def main():
    listing, importing, peaks = [], [], []
    with tempfile.TemporaryDirectory() as folder:
        archive = build(Path(folder))
        for round_ in range(ROUNDS):
            listing.append(timed("tar", "tzf", archive)[0])
            arguments = ["import", "qinglong2", archive, "--json", "--data", f"{folder}/store-{round_}"]
            seconds, result = timed(sys.executable, "-c", IMPORT, *arguments)
            assert sum("target" in entry for entry in json.loads(result.stdout)["entries"]) == TASKS + VARIABLES
            importing.append(seconds)
            peaks.append(int(result.stderr.split()[-1]) / 1024)
        size = archive.stat().st_size
    tar = statistics.median(listing)
    heading(f"Import of {TASKS:,} tasks and {VARIABLES} variables from a {size / 1e6:.0f} MB archive")
    figure("tar tzf, median", tar, "s")
    figure("import, median", statistics.median(importing), "s", at_most=round(3 * tar + 2, 2))
    figure("peak memory", max(peaks), "MiB", at_most=40)


if __name__ == "__main__":
    main()
