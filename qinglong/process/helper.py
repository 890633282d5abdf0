"""Run a short-lived program of our own, and wait for it."""

import os
import subprocess
import threading
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from qinglong.model.limits import KIB
from qinglong.process.ending import KILL_AFTER_SECONDS
from qinglong.process.launch import Exit, Launch
from qinglong.process.supervisor import Supervisor


class HelperExit(NamedTuple):
    #: None if it did not start, or did not end in time.
    code: int | None
    last_output: bytes


def run_helper(argv: Sequence[str], variables: Mapping[str, str], timeout_seconds: float) -> HelperExit:
    """Any thread but the supervisor's. In a server the supervisor starts it; a command has none."""
    supervisor = Supervisor.current
    if supervisor is None:
        return _run_directly(argv, variables, timeout_seconds)
    result = HelperExit(None, b"")
    has_ended = threading.Event()

    def on_exit(ended: Exit) -> None:
        nonlocal result
        output = ended.start_error.detail.encode(errors="replace") if ended.start_error else ended.last_output
        result = HelperExit(None if ended.ended_by else ended.code, output)
        has_ended.set()

    name = f"helper-{os.urandom(8).hex()}"
    timeout_ms = round(timeout_seconds * 1000)
    supervisor.start(Launch(name=name, argv=argv, variables=variables, timeout_ms=timeout_ms, on_exit=on_exit))
    if not has_ended.wait(timeout_seconds + KILL_AFTER_SECONDS):
        supervisor.end(name)
    return result


def _run_directly(argv: Sequence[str], variables: Mapping[str, str], timeout_seconds: float) -> HelperExit:
    try:
        done = subprocess.run(
            argv,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd="/",
            env={"PATH": os.environ.get("PATH", os.defpath), **variables},
            timeout=timeout_seconds,
        )
    except subprocess.TimeoutExpired as expired:
        return HelperExit(None, (expired.output or b"")[-KIB:])
    except OSError as error:
        return HelperExit(None, f"{argv[0]}: {error.strerror}.".encode(errors="replace"))
    return HelperExit(done.returncode, done.stdout[-KIB:])
