"""The loop that owns every child: output, exits, timeouts and kills.

It runs on the main thread, which gets the signals. It never calls the store, and never touches a path that may hang.
"""

import fcntl
import os
import resource
import signal
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from time import monotonic
from typing import ClassVar, NamedTuple

from qinglong.model.limits import KIB
from qinglong.process.child import Child
from qinglong.process.doorbell import Doorbell
from qinglong.process.ending import KILL_AFTER_SECONDS, Ending
from qinglong.process.files import ReturnFiles, return_file_stem
from qinglong.process.handover import Children
from qinglong.process.launch import EndedBy, Launch, StartError
from qinglong.process.lingering import LingeringPipes
from qinglong.process.location import StoreLocation
from qinglong.process.pidfile import PidFile
from qinglong.process.resources import oom_kills
from qinglong.process.spawn import ShortageError, Spawner
from qinglong.process.table import Identity, Marker, ProcessTable
from qinglong.process.temporary import remove_temporary_folder
from qinglong.process.watcher import Watcher
from qinglong.store.folder import DataFolder

_READ_BYTES = 64 * KIB
_SPAWN_RETRY_SECONDS = 0.25
_SWEEP_SECONDS = 0.05
_LEFTOVER_SECONDS = 2
# After `exec > >(tee FILE)`, a command's last lines are still in the filter when it exits.
_LAST_OUTPUT_SECONDS = 0.5
# Linux's __WNOTHREAD: wait only for this thread's own children, and for the orphans that it has inherited.
_THIS_THREAD_ONLY = 0x20000000


class _Stray(NamedTuple):
    ending: Ending
    on_ended: Callable[[], None] | None


class Supervisor:
    """Other threads use only the methods marked "any thread"."""

    #: The one that is running in this process.
    current: "ClassVar[Supervisor | None]" = None

    def __init__(
        self, folder: DataFolder, pid_file: PidFile, location: StoreLocation, report: Callable[[str], None]
    ) -> None:
        self._folder, self._pid_file, self._report = folder, pid_file, report
        self._spawner = Spawner(folder, location)
        self._bell = Doorbell()
        self._orders: deque[Callable[[], None]] = deque()
        self._watcher = Watcher()
        self._watcher.watch(self._bell.reader, self._bell.clear)
        self._lingering = LingeringPipes(self._watcher)
        self._children: dict[str, Child] = {}
        self._unreaped: dict[int, Child] = {}
        self._strays: dict[str, _Stray] = {}
        self._child_has_exited = True
        self._sweep_at = 0.0
        self._oom_kills = 0
        self._count_oom_kills_at = 0.0
        self._stop_at: float | None = None
        self._patience_at_stop: float = KILL_AFTER_SECONDS
        self._closed = False
        #: Any thread. From this moment on, children are killed and none is started.
        self.fence_at: float | None = None

    def order(self, action: Callable[[], None]) -> None:
        """Any thread, or a signal handler. Runs `action` on the supervisor's thread."""
        self._orders.append(action)
        self._bell.ring()

    def start(self, launch: Launch) -> None:
        """Any thread."""
        self.order(lambda: self._start(launch))

    def end(self, name: str) -> None:
        """Any thread."""
        self.order(lambda: self._end(self._children[name], EndedBy.REQUEST) if name in self._children else None)

    def end_stray(self, marker: Marker, leader: Identity | None, on_ended: Callable[[], None] | None) -> None:
        """Any thread. End what a dead supervisor left running."""

        def adopt() -> None:
            if marker.name in self._strays and on_ended is None:
                return
            if leader:
                self._pid_file.record(marker.name, leader)
            ending = Ending(marker, leader, is_our_child=False, patience=KILL_AFTER_SECONDS)
            self._strays[marker.name] = _Stray(ending, on_ended)
            self._sweep_at = 0

        self.order(adopt)

    def stalled_for(self) -> float:
        """Any thread. Seconds spent on the piece of work in hand."""
        since = self._watcher.busy_since
        return 0.0 if since is None else monotonic() - since

    def fence(self) -> None:
        for child in list(self._children.values()):
            self._end(child, EndedBy.FENCE, patience=0)

    def stop(self, grace_seconds: float) -> None:
        """Children that are still running after the grace period are ended."""
        self._stop_at = self._stop_at or monotonic() + grace_seconds

    def kill(self) -> None:
        self._stop_at, self._patience_at_stop = monotonic(), 0

    def close(self) -> None:
        """Any thread. Makes `run` return."""
        self._closed = True
        self._bell.ring()

    def hand_over(self) -> Children | None:
        """For a restart in place. None while anything is under way but children that simply run."""
        running = list(self._children.values())
        if self._orders or self._strays or self._stop_at or not all(child.may_be_handed_over() for child in running):
            return None
        for child in running:
            child.earlier_peak_kib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return Children(running, self._lingering.descriptors(), self._pid_file, self.fence_at)

    def take_over(self, children: Children) -> None:
        """Before `run`."""
        self.fence_at = children.fence_at
        for pipe in children.lingering_pipes:
            self._lingering.add(pipe)
        for child in children.running:
            self._children[child.launch.name] = child
            self._watch(child)
        # One may have exited while nobody was listening.
        self.order(self._reap)

    def run(self) -> None:
        self._take_signals()
        Supervisor.current = self
        while not self._closed or self._strays:
            self._step(self._timeout())
        Supervisor.current = None
        self._lingering.leave_readers()

    def run_for(self, seconds: float) -> None:
        """Before `run`, for a main thread that has to wait for something else."""
        self._take_signals()
        ends_at = monotonic() + seconds
        while (left := ends_at - monotonic()) > 0:
            timeout = self._timeout()
            self._step(left if timeout is None else min(left, timeout))

    def _take_signals(self) -> None:
        signal.signal(signal.SIGCHLD, self._note_exit)
        signal.siginterrupt(signal.SIGCHLD, False)
        signal.set_wakeup_fd(self._bell.writer, warn_on_full_buffer=False)
        # Whatever started us may have blocked signals that we need, and children would inherit that.
        signal.pthread_sigmask(signal.SIG_SETMASK, [])

    def _step(self, timeout: float | None) -> None:
        self._watcher.wait(timeout)
        if self._child_has_exited:
            self._reap()
        while self._orders:
            self._orders.popleft()()
            self._watcher.busy_since = monotonic()
        self._keep_time()

    def _note_exit(self, *_: object) -> None:
        # The signal itself has rung the bell.
        self._child_has_exited = True

    def _has_endings(self) -> bool:
        return bool(self._strays) or any(child.ending for child in self._children.values())

    def _timeout(self) -> float | None:
        moments = [self._sweep_at if self._has_endings() else None]
        for child in self._children.values():
            log = child.launch.log
            moments += (child.times_out_at, child.retry_at, child.read_until, log.save_at if log else None)
        if not all(child.ending for child in self._children.values()):
            moments += (self._stop_at, self.fence_at)
        soonest = min((moment for moment in moments if moment is not None), default=None)
        return None if soonest is None else min(max(0.0, soonest - monotonic()), 3600.0)

    def _keep_time(self) -> None:
        now = monotonic()
        if self.fence_at and now >= self.fence_at:
            self.fence()
        for child in list(self._children.values()):
            log = child.launch.log
            if log and log.save_at and now >= log.save_at:
                log.save_tail()
            if self._stop_at and now >= self._stop_at:
                self._end(child, EndedBy.SHUTDOWN, self._patience_at_stop)
            elif child.times_out_at and now >= child.times_out_at:
                self._end(child, EndedBy.TIMEOUT)
            elif child.retry_at and now >= child.retry_at:
                self._spawn(child)
            elif child.read_until and (child.pipe is None or now >= child.read_until):
                self._wind_up(child)
        if now >= self._sweep_at and self._has_endings():
            # Short of descriptors or memory, we cannot tell what is left. The next sweep may.
            with suppress(OSError):
                self._sweep()
            # On a machine with thousands of processes, looking must not take all our time.
            self._sweep_at = monotonic() + max(_SWEEP_SECONDS, 4 * (monotonic() - now))

    def _start(self, launch: Launch) -> None:
        stem = return_file_stem(self._folder, launch.name, is_confined=bool(launch.confinement))
        child = self._children[launch.name] = Child(launch, ReturnFiles(launch.files, stem))
        if self.fence_at and monotonic() >= self.fence_at:
            self._end(child, EndedBy.FENCE)
        else:
            self._spawn(child)

    def _spawn(self, child: Child) -> None:
        # Reading the count for each of many short children would cost more than it tells.
        if monotonic() >= self._count_oom_kills_at:
            self._oom_kills, self._count_oom_kills_at = oom_kills(self._oom_kills), monotonic() + 1
        child.oom_kills_before = self._oom_kills
        try:
            self._spawner.start(child)
        except StartError as error:
            child.start_error = error
            self._finish(child)
        except ShortageError as shortage:
            if child.retry_at is None:
                self._report(f"{child.launch.name} waits to start: {shortage}.")
            child.files.take()
            child.retry_at = monotonic() + _SPAWN_RETRY_SECONDS
        except Exception as error:
            # No one launch may take down the loop that watches all the others.
            child.start_error = StartError("spawn_failed", f"{type(error).__name__}: {error}")
            self._finish(child)
        else:
            self._note_start(child)
            self._watch(child)

    def _note_start(self, child: Child) -> None:
        assert child.leader
        launch = child.launch
        child.retry_at = None
        child.times_out_at = monotonic() + launch.timeout_ms / 1000 if launch.timeout_ms else None
        if launch.marker:
            self._pid_file.record(launch.marker.name, child.leader)

    def _watch(self, child: Child) -> None:
        assert child.leader
        self._unreaped[child.leader.pid] = child
        if child.pipe is not None:
            self._watcher.watch(child.pipe, lambda: self._read_output(child, _READ_BYTES))
        if child.reports is not None:
            self._watcher.watch(child.reports, lambda: self._read_reports(child))
        self._watch_sandbox(child)

    def _watch_sandbox(self, child: Child) -> None:
        if child.cell and (guard := child.cell.start_guard(self._spawner.mounts)):
            self._watcher.watch(guard.listener, lambda: self._serve_sandbox(child))

    def _serve_sandbox(self, child: Child) -> None:
        if child.cell and (guard := child.cell.guard):
            if guard.is_unused():
                self._watcher.close(guard.listener)
                child.cell.guard, child.cell.is_empty = None, True
            else:
                guard.answer()

    def _read_output(self, child: Child, size: int) -> None:
        assert child.pipe is not None
        with suppress(BlockingIOError):
            if data := os.read(child.pipe, size):
                child.take_output(data)
            else:
                self._watcher.close(child.pipe)
                child.pipe = None

    def _read_reports(self, child: Child) -> None:
        from qinglong.process.forked import read_report

        assert child.reports is not None
        with suppress(BlockingIOError):
            while report := read_report(child.reports):
                child.scripts = report.scripts or child.scripts
                child.start_error = report.start_error
                if child.cell and report.listener is not None:
                    child.cell.listener, child.cell.writable = report.listener, list(report.writable)
                    self._watch_sandbox(child)
            self._watcher.close(child.reports)
            child.reports = None

    def _reap(self) -> None:
        self._child_has_exited = False
        # The thread that started a sandboxed child may not quite have ended, and is its parent until then.
        for pid in [pid for pid, child in self._unreaped.items() if child.cell]:
            self._reaped(*os.wait4(pid, os.WNOHANG))
        # As PID 1 we inherit orphans too. The children of other threads are left for those to wait for.
        with suppress(ChildProcessError):
            while (exited := os.wait4(-1, os.WNOHANG | _THIS_THREAD_ONLY))[0]:
                self._reaped(*exited)

    def _reaped(self, pid: int, status: int, usage: resource.struct_rusage) -> None:
        if not (child := self._unreaped.pop(pid, None)):
            return
        child.reaped, child.times_out_at = (status, usage), None
        if child.reports is not None:
            self._read_reports(child)
        if child.pipe is not None:
            self._read_output(child, _READ_BYTES)
        if child.pipe is None or child.ending:
            self._wind_up(child)
        else:
            child.read_until = monotonic() + _LAST_OUTPUT_SECONDS

    def _wind_up(self, child: Child) -> None:
        """Its command has exited."""
        child.read_until = None
        self._serve_sandbox(child)
        must_clear_up = not child.cell.is_empty if child.cell else child.launch.ends_leftovers
        if must_clear_up and not child.ending:
            child.ending = Ending(child.launch.marker, child.leader, is_our_child=True, patience=_LEFTOVER_SECONDS)
        if child.ending:
            self._sweep_at = 0
        else:
            self._finish(child)

    def _end(self, child: Child, reason: EndedBy, patience: float = KILL_AFTER_SECONDS) -> None:
        if child.read_until:
            self._wind_up(child)
        if child.ending:
            child.ending.kill_at = min(child.ending.kill_at, monotonic() + patience)
        # A command that has exited by itself keeps its own result.
        if child.ending or child.reaped:
            return
        child.ended_by, child.times_out_at = reason, None
        if child.leader is None:
            self._finish(child)
        else:
            child.ending = Ending(child.launch.marker, child.leader, is_our_child=True, patience=patience)
            self._sweep_at = 0

    def _sweep(self) -> None:
        table = ProcessTable()
        ended = [child for child in self._children.values() if child.ending and child.ending.sweep(table)]
        self._reap()
        for child in ended:
            self._finish(child)
        for name, stray in list(self._strays.items()):
            if stray.ending.sweep(table):
                del self._strays[name]
                self._pid_file.forget(name)
                if stray.on_ended:
                    stray.on_ended()

    def _finish(self, child: Child) -> None:
        if child.pipe is not None:
            # All that the command wrote is in the pipe by now, and one read of the pipe's size gets it.
            self._read_output(child, fcntl.fcntl(child.pipe, fcntl.F_GETPIPE_SZ))
        if child.pipe is not None:
            self._lingering.add(child.pipe)
        if child.reports is not None:
            self._watcher.close(child.reports)
        if child.cell and child.cell.guard:
            self._watcher.close(child.cell.guard.listener)
        del self._children[child.launch.name]
        if child.leader and not child.reaped:
            del self._unreaped[child.leader.pid]
        if child.launch.marker:
            self._pid_file.forget(child.launch.marker.name)
        ended = child.exit()
        if ended.out_of_memory:
            self._count_oom_kills_at = 0
        if child.launch.confinement:
            remove_temporary_folder(self._folder, child.launch.name)
        child.launch.on_exit(ended)
