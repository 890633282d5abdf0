"""Wait on conditions, never for a fixed time."""

import time
from pathlib import Path


def wait_for(condition, what="the condition", timeout=60):
    """Returns the condition's first true value."""
    deadline, pause = time.monotonic() + timeout, 0.005
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what() if callable(what) else what}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return value


def stat_fields(pid):
    """Those after the process's name. As bytes: the kernel cuts a name at 15, even in the middle of a character."""
    return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()


def is_running(pid):
    try:
        return stat_fields(pid)[0] not in b"ZX"
    except OSError:
        return False


def pids_in(path, count=1):
    """Waits until a job has written `count` pids to the file."""
    wait_for(lambda: path.exists() and path.read_text().count("\n") >= count, f"{count} pids in {path}")
    return [int(pid) for pid in path.read_text().split()]
