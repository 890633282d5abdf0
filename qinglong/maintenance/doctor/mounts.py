"""Run checks that look at files, without hanging on a mount that does not answer.

A call into such a mount may never return, and may even outlive SIGKILL. So the checks run in a child process, which
says which path it is about to touch. When the child falls silent we blame that path, and go on with a new child.
"""

import json
import os
import signal
import socket
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NoReturn

from qinglong.maintenance.doctor.findings import Finding, Severity, problem
from qinglong.model.shapes import Json
from qinglong.process.mounts import follow, is_within
from qinglong.store.mount_table import read_mounts

HUNG_MOUNT = "mounts"
# Long enough for most sleeping disks to spin up.
PATIENCE_SECONDS = 5.0

#: A check calls this with each path before it touches it.
Visit = Callable[[str], None]
Check = Callable[[Visit], Iterable[Finding]]


class _KnownToHangError(Exception):
    """Its argument is a mount that an earlier check has already waited for."""


class Prober:
    def __init__(self) -> None:
        #: Each is waited for only once.
        self.hung_mounts: list[str] = []

    def run(self, checks: Sequence[Check]) -> list[list[Finding]]:
        """The findings of each check."""
        results: list[list[Finding]] = []
        while len(results) < len(checks):
            path = "/"
            try:
                for message in _messages_of_child(checks[len(results) :], self.hung_mounts):
                    if "fault" in message:
                        raise RuntimeError(f"A check failed in its child process:\n{message['fault']}")
                    if "path" in message:
                        path = message["path"]
                    else:
                        results.append([_finding(*fields) for fields in message["findings"]])
                        path = "/"
            except TimeoutError:
                mount = _mount_of(path)
                # With no path announced yet, it hung on something else, such as looking up a user.
                self.hung_mounts += [mount] if mount != "/" else []
                results.append([hung_mount(mount)])
        return results


def _finding(check: str, status: str, message: str, fix: str | None) -> Finding:
    return Finding(check=check, status=Severity(status), message=message, fix=fix)


def hung_mount(mount: str) -> Finding:
    message = f"The filesystem at {mount} did not answer within {PATIENCE_SECONDS:g} s."
    return problem(HUNG_MOUNT, message, "Bring back the server or disk behind it, or detach it with 'umount -l'.")


def _mount_of(path: str) -> str:
    """The path itself if it lies on the root filesystem, since all other paths would otherwise count as hung."""
    points = (mount.point for mount in read_mounts())
    return max((point for point in points if point != "/" and is_within(path, point)), key=len, default=path)


def _messages_of_child(checks: Sequence[Check], hung_mounts: list[str]) -> Iterator[Json]:
    """Raises TimeoutError when the child falls silent."""
    ours, theirs = socket.socketpair()
    pid = os.fork()
    if pid == 0:
        _be_the_child(theirs, checks, hung_mounts)
    theirs.close()
    ours.settimeout(PATIENCE_SECONDS)
    with ours, ours.makefile("rb") as lines:
        try:
            yield from map(json.loads, lines)
        except BaseException:
            # Waiting for it could hang us too.
            os.kill(pid, signal.SIGKILL)
            raise
    if status := os.waitpid(pid, 0)[1]:
        raise RuntimeError(f"The process that runs the checks ended with wait status {status}.")


def _be_the_child(parent: socket.socket, checks: Sequence[Check], hung_mounts: list[str]) -> NoReturn:
    def send(**message: object) -> None:
        parent.sendall(json.dumps(message).encode() + b"\n")

    def visit(path: str) -> None:
        # One name at a time, so that a hang behind a symbolic link is blamed on the right mount.
        for step in follow(os.path.abspath(path)):
            for mount in hung_mounts:
                if is_within(step, mount):
                    raise _KnownToHangError(mount)
            send(path=step)

    try:
        # If we hang, whoever reads doctor's output must still see it end.
        null = os.open(os.devnull, os.O_RDWR)
        for standard_stream in (0, 1, 2):
            os.dup2(null, standard_stream)
        for check in checks:
            try:
                send(findings=list(check(visit)))
            except _KnownToHangError as error:
                send(findings=[hung_mount(error.args[0])])
    except Exception:
        send(fault=traceback.format_exc())
    finally:
        os._exit(0)
