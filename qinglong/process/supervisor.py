"""The loop that owns every child: output, exits, timeouts and kills.

It runs on the main thread, which gets the signals. It never calls the store, so a stalled database stalls none of this.
"""

import fcntl
import os
import select
import signal
import subprocess
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

from qinglong.control.attempts import Claim, Result
from qinglong.engine.config import EngineConfig
from qinglong.model.limits import KIB
from qinglong.model.states import Outcome, StepFault
from qinglong.model.units import exact_duration
from qinglong.process.doorbell import Doorbell
from qinglong.process.job import KILL_AFTER_SECONDS, Ending, Job
from qinglong.process.ledger import Ledger
from qinglong.process.logwriter import LogWriter
from qinglong.process.processes import Identity, Marker, Snapshot, identify, oom_kills
from qinglong.process.spawn import OutputFile, ShortageError, Spawner, allow_descriptors
from qinglong.store.folder import DataFolder
from qinglong.store.logs.files import LogFiles

_READ_BYTES = 64 * KIB
_SPAWN_RETRY_SECONDS = 0.25
_SWEEP_SECONDS = 0.05
# Pipes that background processes still hold after their step has ended.
_MOST_LINGERING = 256
_INTERRUPTED = Outcome("lost", "lost", "The service was stopped while it ran, and ended it.")
_FENCED = Outcome("lost", "lost", "Its node lost contact with the database, and ended it before the lease ran out.")


class Supervisor:
    """Other threads use only the methods marked "any thread", and may read `jobs`."""

    def __init__(
        self, folder: DataFolder, ledger: Ledger, config: EngineConfig, done: Callable[[Result], None]
    ) -> None:
        self._folder, self._ledger, self._config, self._done = folder, ledger, config, done
        self.files = LogFiles(folder.logs)
        allow_descriptors(config.slots)
        self._spawner = Spawner(config.timezone)
        self._bell = Doorbell()
        self._orders: deque[Callable[[], None]] = deque()
        self._poll = select.epoll()
        self._poll.register(self._bell.reader, select.EPOLLIN)
        self.jobs: dict[str, Job] = {}
        self._by_pid: dict[int, Job] = {}
        self._by_pipe: dict[int, Job] = {}
        self._lingering: dict[int, None] = {}
        self._strays: dict[Marker, tuple[Ending, Result | None]] = {}
        self._sweep_at = 0.0
        self._oom_kills = (-1.0, 0)
        self._stop_at: float | None = None
        self._patience: float = KILL_AFTER_SECONDS
        self._closed = False
        #: Cluster: past this moment another node may take our attempts for lost, so none may still be running.
        self.lease_ends_at: float | None = None

    def order(self, action: Callable[[], None]) -> None:
        """Any thread, or a signal handler."""
        self._orders.append(action)
        self._bell.ring()

    def launch(self, claim: Claim) -> None:
        """Any thread."""
        self.order(lambda: self._launch(claim))

    def end(self, attempt_id: str, verdict: Outcome) -> None:
        """Any thread."""
        self.order(lambda: self._end(self.jobs[attempt_id], verdict) if attempt_id in self.jobs else None)

    def end_stray(self, marker: Marker, leader: Identity | None, result: Result | None) -> None:
        """Any thread. End what a dead owner left running, and only then report `result`."""

        def adopt() -> None:
            if marker in self._strays and result is None:
                return
            if leader:
                self._ledger.record(marker, leader)
            self._strays[marker] = Ending(marker, leader, False, KILL_AFTER_SECONDS), result
            self._sweep_at = 0

        self.order(adopt)

    def fence(self) -> None:
        for job in list(self.jobs.values()):
            self._end(job, _FENCED, 0)

    def stop(self) -> None:
        """Jobs get the grace period; asked again, we end them at once."""
        if self._stop_at is None:
            self._stop_at = monotonic() + self._config.grace_ms / 1000
        else:
            self._stop_at, self._patience = monotonic(), 0

    def close(self) -> None:
        """Any thread. Makes `run` return."""
        self._closed = True
        self._bell.ring()

    def run(self) -> None:
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.siginterrupt(signal.SIGCHLD, False)
        signal.set_wakeup_fd(self._bell.writer, warn_on_full_buffer=False)
        while not self._closed or self._strays:
            for descriptor, _ in self._poll.poll(self._timeout()):
                if descriptor == self._bell.reader:
                    self._bell.clear()
                else:
                    self._read(descriptor, _READ_BYTES)
            self._reap()
            while self._orders:
                self._orders.popleft()()
            self._keep_time()
        self._hand_over_lingering()

    def _timeout(self) -> float:
        moments = [moment for job in self.jobs.values() for moment in (job.deadline, job.log.save_at) if moment]
        if self._strays or any(job.ending for job in self.jobs.values()):
            moments.append(self._sweep_at)
        if not all(job.ending for job in self.jobs.values()):
            moments += [moment for moment in (self._stop_at, self.lease_ends_at) if moment]
        return min(max(0.0, min(moments) - monotonic()), 3600.0) if moments else -1

    def _keep_time(self) -> None:
        now = monotonic()
        if self.lease_ends_at and now >= self.lease_ends_at:
            self.fence()
        for job in list(self.jobs.values()):
            if job.log.save_at and now >= job.log.save_at:
                job.log.save_tail()
            if self._stop_at and now >= self._stop_at:
                self._end(job, _INTERRUPTED, self._patience)
            elif job.deadline and now >= job.deadline and job.leader:
                limit = exact_duration(job.claim.spec.timeout_ms or 0)
                self._end(job, Outcome("timed_out", "timeout", f"Its limit is {limit}."))
            elif job.deadline and now >= job.deadline:
                self._spawn(job)
        if now >= self._sweep_at and (self._strays or any(job.ending for job in self.jobs.values())):
            # Short of descriptors or memory, we cannot tell what is left. The next sweep may.
            with suppress(OSError):
                self._sweep()
            # On a machine with thousands of processes, looking must not take all our time.
            self._sweep_at = monotonic() + max(_SWEEP_SECONDS, 4 * (monotonic() - now))

    def _launch(self, claim: Claim) -> None:
        log = LogWriter(self._folder, self.files, claim.id, self._config.log_cap)
        job = self.jobs[claim.id] = Job(claim, log, OutputFile(self._folder.run, claim.id))
        if self.lease_ends_at and monotonic() >= self.lease_ends_at:
            job.verdict = _FENCED
        (self._finish if job.verdict else self._spawn)(job)

    def _spawn(self, job: Job) -> None:
        # Reading the count for each of many short jobs would cost more than it tells.
        if monotonic() - self._oom_kills[0] > 1:
            self._oom_kills = monotonic(), oom_kills()
        job.oom_kills_before = self._oom_kills[1]
        try:
            pid, job.pipe, job.workdir = self._spawner.start(job.claim, job.marker, job.output)
        except StepFault as fault:
            job.verdict = fault.outcome
            self._finish(job)
        except ShortageError as shortage:
            if job.deadline is None:
                self._config.report(
                    f"Step {job.marker.step_key} of run {job.marker.run_id} waits to start: {shortage}."
                )
            job.output.take()
            job.deadline = monotonic() + _SPAWN_RETRY_SECONDS
        except Exception as error:
            # No one job's definition may take down the loop that watches all the others.
            job.verdict = Outcome("failed", "spawn_failed", f"{type(error).__name__}: {error}")
            self._finish(job)
        else:
            timeout_ms = job.claim.spec.timeout_ms
            job.leader, job.deadline = identify(pid), monotonic() + timeout_ms / 1000 if timeout_ms else None
            self._ledger.record(job.marker, job.leader)
            self._by_pid[pid] = self._by_pipe[job.pipe] = job
            os.set_blocking(job.pipe, False)
            self._poll.register(job.pipe, select.EPOLLIN)

    def _read(self, pipe: int, size: int) -> None:
        try:
            data = os.read(pipe, size)
        except BlockingIOError:
            return
        if not data:
            self._close_pipe(pipe)
        elif job := self._by_pipe.get(pipe):
            job.print(data)

    def _close_pipe(self, pipe: int) -> None:
        self._poll.unregister(pipe)
        os.close(pipe)
        self._lingering.pop(pipe, None)
        if job := self._by_pipe.pop(pipe, None):
            job.pipe = None

    def _reap(self) -> None:
        """Any child at all: as PID 1 we inherit orphans."""
        with suppress(ChildProcessError):
            while (exited := os.wait4(-1, os.WNOHANG))[0]:
                if job := self._by_pid.pop(exited[0], None):
                    job.exit = exited[1:]
                    if job.ending:
                        self._sweep_at = 0
                    else:
                        self._finish(job)

    def _end(self, job: Job, verdict: Outcome, patience: float = KILL_AFTER_SECONDS) -> None:
        if job.leader is None:
            job.verdict = verdict
            self._finish(job)
        else:
            self._sweep_at = self._sweep_at if job.ending else 0
            job.end(verdict, patience)

    def _sweep(self) -> None:
        snapshot = Snapshot()
        ended = [job for job in self.jobs.values() if job.ending and job.ending.sweep(snapshot)]
        self._reap()
        for job in ended:
            self._finish(job)
        for marker, (ending, result) in list(self._strays.items()):
            if ending.sweep(snapshot):
                del self._strays[marker]
                self._ledger.forget(marker)
                if result:
                    OutputFile(self._folder.run, result.id).take()
                    self._done(result)

    def _finish(self, job: Job) -> None:
        if job.pipe is not None:
            # All that the command wrote is in the pipe by now, and one read of the pipe's size gets it.
            self._read(job.pipe, fcntl.fcntl(job.pipe, fcntl.F_GETPIPE_SZ))
        if job.pipe is not None:
            self._linger(job.pipe)
        del self.jobs[job.claim.id]
        self._by_pid.pop(job.leader.pid if job.leader else 0, None)
        self._ledger.forget(job.marker)
        result = job.result()
        if result.outcome.code == "out_of_memory":
            self._oom_kills = (-1.0, 0)
        self._done(result)

    def _linger(self, pipe: int) -> None:
        """Closing the pipe would kill a background process at its next write, so we read on and discard."""
        del self._by_pipe[pipe]
        self._lingering[pipe] = None
        if len(self._lingering) > _MOST_LINGERING:
            self._close_pipe(next(iter(self._lingering)))

    def _hand_over_lingering(self) -> None:
        """Background processes outlive us too: leave each a reader."""
        for pipe in list(self._lingering):
            self._read(pipe, _READ_BYTES)
            if pipe in self._lingering:
                os.set_blocking(pipe, True)
                with suppress(OSError):
                    null = subprocess.DEVNULL
                    reader = subprocess.Popen(
                        ["cat"], stdin=pipe, stdout=null, stderr=null, cwd="/", env={}, start_new_session=True
                    )
                    reader.returncode = 0
