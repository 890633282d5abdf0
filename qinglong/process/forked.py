"""Start a command by fork, so that only the child touches its paths.

This is slower than Popen. But Popen waits for the child's chdir and exec, on some versions of Python with every
other thread stopped, while a forked child that hangs on a mount can simply be timed out and killed.
"""

import array  # noqa: F401 (socket.send_fds loads it late, and inside a sandbox it may not be readable)
import gc
import json
import os
import signal
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple, NoReturn

from qinglong.model.limits import KIB
from qinglong.process.command import UMASK, Command, encode
from qinglong.process.launch import StartError
from qinglong.process.scripts import ScriptFindings

_REPORTS = 3
_INSPECT_SECONDS = 2


class Report(NamedTuple):
    scripts: ScriptFindings | None = None
    start_error: StartError | None = None
    #: Of its sandbox.
    listener: int | None = None
    writable: Sequence[str] = ()


def start(command: Command, stdin: int, output: int) -> tuple[int, int]:
    """The child's pid, and a descriptor for `read_report`."""
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with ours, theirs:
        # A signal that reached the child while it still had our handlers would be taken for one to the service.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            pid = os.fork()
            if pid == 0:
                _become(command, stdin, output, theirs.fileno())
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        ours.setblocking(False)
        return pid, ours.detach()


def read_report(descriptor: int) -> Report | None:
    """None once the child has no more to say. Raises BlockingIOError until it says something."""
    with _as_socket(descriptor) as channel:
        message, descriptors, _, _ = socket.recv_fds(channel, 128 * KIB, 1)
    if not message:
        return None
    fields = json.loads(message)
    if "writable" in fields:
        return Report(listener=descriptors[0] if descriptors else None, writable=fields["writable"])
    if "error" in fields:
        return Report(start_error=StartError(*fields["error"]))
    return Report(scripts=ScriptFindings(*fields["scripts"]))


@contextmanager
def _as_socket(descriptor: int) -> Iterator[socket.socket]:
    channel = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET, fileno=descriptor)
    try:
        yield channel
    finally:
        channel.detach()


def _become(command: Command, stdin: int, output: int, reports: int) -> NoReturn:
    try:
        _detach(stdin, output, reports)
        try:
            _execute(command)
        except StartError as error:
            _report({"error": [error.code, error.detail[:KIB]]})
        except Exception as error:
            _report({"error": ["spawn_failed", f"{type(error).__name__}: {error}"[:KIB]]})
    finally:
        os._exit(127)


def _detach(stdin: int, output: int, reports: int) -> None:
    """First let go of the service's locks, sockets and pipes: we may be about to hang, and outlive it."""
    # The service's garbage would close descriptors by numbers that here come to mean other files.
    gc.disable()
    signal.set_wakeup_fd(-1)
    for source, target in ((stdin, 0), (output, 1), (output, 2)):
        os.dup2(source, target)
    os.dup2(reports, _REPORTS, inheritable=False)
    os.closerange(_REPORTS + 1, os.sysconf("SC_OPEN_MAX"))
    os.setsid()
    os.umask(UMASK)
    for number in signal.valid_signals():
        if signal.getsignal(number) not in (signal.SIG_DFL, None):
            signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])


def _execute(command: Command) -> None:
    scripts = ScriptFindings({})
    try:
        if cell := command.cell:
            cell.enter()
            _report({"writable": cell.writable}, [] if cell.listener is None else [cell.listener])
        elif command.user:
            os.setgroups(command.user.groups)
            os.setgid(command.user.gid)
            os.setuid(command.user.uid)
        os.chdir(encode(command.workdir))
        scripts = _inspect_briefly(command)
        _report({"scripts": scripts})
        os.execvpe(encode(command.argv[0]), command.encoded_argv(), command.encoded_variables())
    except OSError as error:
        raise command.explain(error, scripts.fault) from None


def _inspect_briefly(command: Command) -> ScriptFindings:
    """The command may have its own plan for a script on a hung mount, so we do not wait for that."""
    found: list[ScriptFindings | StartError] = [ScriptFindings({})]

    def inspect() -> None:
        try:
            found.append(command.inspect(lambda _: None))
        except StartError as error:
            found.append(error)

    thread = threading.Thread(target=inspect)
    # With no PID left for the thread, the command can still run.
    with suppress(RuntimeError):
        thread.start()
        thread.join(_INSPECT_SECONDS)
    if isinstance(latest := found[-1], StartError):
        raise latest
    return latest


def _report(fields: dict[str, object], descriptors: Sequence[int] = ()) -> None:
    with _as_socket(_REPORTS) as channel:
        socket.send_fds(channel, [json.dumps(fields).encode()], descriptors)
