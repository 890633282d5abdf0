"""Start a child's first process, in the same clean state whatever started the service."""

import _thread
import errno
import os
import resource
import signal
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from qinglong.process.child import Child
from qinglong.process.command import SHORTAGES, UMASK, Command, encode
from qinglong.process.launch import Confinement, Launch, StartError
from qinglong.process.location import StoreLocation
from qinglong.process.mounts import Mounts
from qinglong.process.table import RLIMIT_LOCKS, Marker, identify, read_proc
from qinglong.process.temporary import tmpdir_in
from qinglong.process.users import User, expand_home, find_user, service_user
from qinglong.store.folder import DataFolder
from qinglong.store.places import homes_folder, projects_folder

if TYPE_CHECKING:
    from qinglong.process.sandbox.cell import Cell
    from qinglong.process.sandbox.cells import Cells


# When memory runs out, the kernel should pick a child and not the service.
_CHILD_OOM_SCORE = 500
_DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# A sandboxed job of root's works in folders that are not its user's, and git would refuse those.
_GIT_TRUSTS_ANY_OWNER = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "safe.directory", "GIT_CONFIG_VALUE_0": "*"}


class ShortageError(Exception):
    """The machine has no process, memory or descriptor to spare just now."""


class _MayHangError(Exception):
    """The path leads to a file system that this thread must not touch."""


class Spawner:
    """For the main thread only."""

    def __init__(self, folder: DataFolder, location: StoreLocation) -> None:
        self._folder, self._location = folder, location
        self._cells: Cells | None = None
        self._untrusted = [os.path.realpath(place(folder)) for place in (projects_folder, homes_folder)]
        self._me = service_user()
        self._variables = {
            "PATH": os.environ.get("PATH") or _DEFAULT_PATH,
            "LANG": os.environ.get("LANG") or "C.UTF-8",
            "SHELL": "/bin/sh",
            # Or Python would hold back what it prints to a pipe, and lose it when it is killed.
            "PYTHONUNBUFFERED": "1",
        }
        self.mounts = Mounts(folder.path)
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
        if launch.confinement:
            cell = child.cell = self._make_cell(launch, launch.confinement)
            user, workdir = (cell.user or self._me)._replace(home=cell.layout.home), cell.layout.workdir
            own_variables = {"TMPDIR": tmpdir_in(cell.layout.temporary), **(_GIT_TRUSTS_ANY_OWNER if cell.user else {})}
        else:
            user = find_user(launch.user) if launch.user else self._me
            workdir, own_variables = expand_home(launch.workdir, user.home), {}
            if user.uid != self._me.uid:
                self._prepare_for(user, child)
        child.files.fill(None if user.uid == self._me.uid else user)
        variables = {
            **self._variables,
            "HOME": user.home,
            "USER": user.name,
            "LOGNAME": user.name,
            **own_variables,
            **launch.variables,
            **(launch.marker.variables if launch.marker else {}),
            **child.files.paths,
        }
        return Command(
            argv=launch.argv,
            workdir=workdir,
            variables=variables,
            scripts=launch.scripts,
            user=None if user.uid == self._me.uid else user,
            cell=child.cell,
            untrusted_folders=[] if child.cell else [each for each in self._untrusted if os.path.lexists(each)],
        )

    def _make_cell(self, launch: Launch, confinement: Confinement) -> "Cell":
        if self._cells is None:
            from qinglong.process.sandbox.host import this_host

            host = this_host()
            if host.obstacle:
                raise StartError("sandbox_unavailable", f"{host.obstacle} The owner may store it with no sandbox.")
            from qinglong.process.sandbox.cells import Cells

            self._cells = Cells(host, self._folder, self._location, self._me, self._variables["PATH"])
        return self._cells.make(launch, confinement)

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
        may_hang = self.mounts.hang_test()

        def before_touching(path: str) -> None:
            if may_hang(path):
                raise _MayHangError

        def inspect_and_start(command: Command) -> int:
            child.scripts = command.inspect(before_touching)
            return self._popen(command, output, child.scripts.fault)

        with suppress(_MayHangError):
            if command.cell is None:
                return inspect_and_start(command)
            command.cell.prepare(before_touching)
            if command.cell.may_be_entered_by_a_thread:
                return self._start_from_a_thread(command.cell, lambda: inspect_and_start(command._replace(user=None)))
        from qinglong.process import forked

        pid, child.reports = forked.start(command, self._null, output)
        return pid

    def _start_from_a_thread(self, cell: "Cell", start: Callable[[], int]) -> int:
        """A thread can confine itself alone, and its child inherits that. This costs far less than a fork."""
        outcome: list[int | Exception] = []
        running = _thread.allocate_lock()
        running.acquire()

        def enter_and_start() -> None:
            try:
                cell.enter()
                outcome.append(start())
            except Exception as error:
                cell.close_listener()
                outcome.append(error)
            finally:
                running.release()

        try:
            # A threading.Thread would cost two more switches between threads.
            _thread.start_new_thread(enter_and_start, ())
        except RuntimeError:
            raise OSError(errno.EAGAIN, os.strerror(errno.EAGAIN)) from None
        running.acquire()
        if isinstance(outcome[0], Exception):
            raise outcome[0]
        return outcome[0]

    def _popen(self, command: Command, output: int, script_fault: str | None) -> int:
        user = command.user
        identity: dict[str, Any] = {"user": user.uid, "group": user.gid, "extra_groups": user.groups} if user else {}
        try:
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
        except OSError as error:
            if error.errno in SHORTAGES:
                raise
            raise command.explain(error, script_fault) from None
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
