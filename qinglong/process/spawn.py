"""Start a child's first process, in the same clean state whatever started the service."""

import os
import pwd
import resource
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from qinglong.model.states import StepFault
from qinglong.process.child import Child
from qinglong.process.command import SHORTAGES, UMASK, Command, encode
from qinglong.process.launch import StartError
from qinglong.process.mounts import Mounts
from qinglong.process.table import RLIMIT_LOCKS, Marker, identify, read_proc
from qinglong.process.users import User, expand_home, find_user, service_user
from qinglong.store.folder import DataFolder

__all__ = ["ShortageError", "Spawner", "account", "expand_home"]

# When memory runs out, the kernel should pick a child and not the service.
_CHILD_OOM_SCORE = 500
_DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class ShortageError(Exception):
    """The machine has no process, memory or descriptor to spare just now."""


class _MayHangError(Exception):
    """The path leads to a file system that this thread must not touch."""


class Spawner:
    """For the main thread only."""

    def __init__(self, folder: DataFolder) -> None:
        self._me = service_user()
        self._variables = {
            "PATH": os.environ.get("PATH") or _DEFAULT_PATH,
            "LANG": os.environ.get("LANG") or "C.UTF-8",
            "SHELL": "/bin/sh",
            # Or Python would hold back what it prints to a pipe, and lose it when it is killed.
            "PYTHONUNBUFFERED": "1",
        }
        self._mounts = Mounts(folder.path)
        self._null = os.open(os.devnull, os.O_RDONLY)
        # Python itself ignores these two, and Popen undoes that.
        inherited = signal.valid_signals() - {signal.SIGPIPE, signal.SIGXFSZ}
        self._ignored_signals = [number for number in inherited if signal.getsignal(number) == signal.SIG_IGN]
        self._own_score = int(read_proc("self/oom_score_adj") or 0)
        self._own_locks = resource.getrlimit(RLIMIT_LOCKS)
        self._score_file: int | None = None
        with suppress(OSError):
            self._score_file = os.open("/proc/self/oom_score_adj", os.O_WRONLY)

    def start(self, child: Child) -> None:
        """Gives the child its leader and its pipe. Raises StartError or ShortageError."""
        try:
            command = self._command(child)
            reader, writer = os.pipe()
            try:
                if command.user:
                    # Or its `> /dev/stderr`, which opens the pipe anew, would be refused.
                    os.fchown(writer, command.user.uid, command.user.gid)
                with self._state_to_inherit(child.launch.marker):
                    pid = self._start_process(child, command, writer)
            except BaseException:
                os.close(reader)
                raise
            finally:
                os.close(writer)
        except OSError as error:
            if error.errno in SHORTAGES:
                raise ShortageError(error.strerror) from None
            raise
        child.leader, child.pipe = identify(pid), reader

    def _command(self, child: Child) -> Command:
        launch = child.launch
        user = find_user(launch.user) if launch.user else self._me
        is_other_user = user.uid != self._me.uid
        if is_other_user:
            self._prepare_for(user, child)
        variables = {
            **self._variables,
            "HOME": user.home,
            "USER": user.name,
            "LOGNAME": user.name,
            **launch.variables,
            **(launch.marker.variables if launch.marker else {}),
            **child.files.paths,
        }
        return Command(
            argv=launch.argv,
            workdir=expand_home(launch.workdir, user.home),
            variables=variables,
            scripts=launch.scripts,
            user=user if is_other_user else None,
        )

    def _prepare_for(self, user: User, child: Child) -> None:
        if self._me.uid != 0:
            raise StartError("user_unavailable", f"Running as {user.name} needs a service that runs as root.")
        try:
            child.files.share_with(user)
        except OSError as error:
            if error.errno in SHORTAGES:
                raise
            detail = f"No output file can be made for {user.name}: {error.strerror}."
            raise StartError("user_unavailable", detail) from None

    def _start_process(self, child: Child, command: Command, output: int) -> int:
        try:
            child.scripts = command.inspect(self._refuse_if_it_may_hang)
        except _MayHangError:
            from qinglong.process import forked

            pid, child.reports = forked.start(command, self._null, output)
            return pid
        try:
            return self._popen(command, output)
        except OSError as error:
            if error.errno in SHORTAGES:
                raise
            raise command.explain(error, child.scripts.fault) from None

    def _refuse_if_it_may_hang(self, path: str) -> None:
        if self._mounts.may_hang(path):
            raise _MayHangError

    def _popen(self, command: Command, output: int) -> int:
        user = command.user
        identity: dict[str, Any] = {"user": user.uid, "group": user.gid, "extra_groups": user.groups} if user else {}
        process = subprocess.Popen(
            command.encoded_argv(),
            stdin=self._null,
            stdout=output,
            stderr=output,
            cwd=encode(command.workdir),
            env=command.encoded_variables(),
            start_new_session=True,
            umask=UMASK,
            **identity,
        )
        # The supervisor reaps it; Popen must not try to.
        process.returncode = 0
        return process.pid

    @contextmanager
    def _state_to_inherit(self, marker: Marker | None) -> Iterator[None]:
        """Set on ourselves for a moment. Set on the child afterwards, it would miss what that had forked by then."""
        # An ignored signal stays ignored across exec, while one with a handler goes back to its default.
        ignored = [number for number in self._ignored_signals if signal.getsignal(number) == signal.SIG_IGN]
        for number in ignored:
            signal.signal(number, lambda *_: None)
        score = min(1000, max(_CHILD_OOM_SCORE, self._own_score + _CHILD_OOM_SCORE))
        self._set_own(score, marker.number if marker else self._own_locks[0])
        try:
            yield
        finally:
            self._set_own(self._own_score, self._own_locks[0])
            for number in ignored:
                signal.signal(number, signal.SIG_IGN)

    def _set_own(self, oom_score: int, locks: int) -> None:
        with suppress(OSError, ValueError):
            resource.setrlimit(RLIMIT_LOCKS, (locks, self._own_locks[1]))
        if self._score_file is not None:
            with suppress(OSError):
                os.write(self._score_file, b"%d" % oom_score)


def account(name: str) -> pwd.struct_passwd:
    try:
        return pwd.getpwuid(find_user(name).uid)
    except StartError as error:
        raise StepFault(error.code, error.detail) from None
