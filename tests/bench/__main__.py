"""Every benchmark, or those named: python -m tests.bench [NAME...]"""

import os
import platform
import sqlite3
import subprocess
import sys
from pathlib import Path

from tests.bench.report import fsync_ms

names = sys.argv[1:] or sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))
print(
    f"{os.cpu_count()} {platform.machine()} cores, Python {platform.python_version()}, "
    f"SQLite {sqlite3.sqlite_version}, fsync {fsync_ms():.2f} ms",
    flush=True,
)
failed = [name for name in names if subprocess.run([sys.executable, "-m", f"tests.bench.bench_{name}"]).returncode]
sys.exit(f"These did not finish: {', '.join(failed)}" if failed else None)
