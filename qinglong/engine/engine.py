"""The engine, put together: an executor on the main thread, and beside it a coordinator with its timers."""

import signal
from collections.abc import Callable, Iterator
from threading import Thread
from time import monotonic
from typing import NamedTuple

from qinglong.control.attempts import Result
from qinglong.engine.clock import ClockWatch
from qinglong.engine.config import EngineConfig
from qinglong.engine.coordinator import Coordinator
from qinglong.engine.deliveries import DeliveryTimer
from qinglong.engine.dispatcher import Dispatcher
from qinglong.engine.drain import Drain
from qinglong.engine.executor import Executor, ExecutorState
from qinglong.engine.keep_alive import KeepAlive, notice_steady_runs
from qinglong.engine.membership import RENEWALS_A_LEASE, Membership
from qinglong.engine.overdue import Overdue
from qinglong.engine.retention import Retention
from qinglong.engine.scheduler import Scheduler
from qinglong.engine.shipping import LogShipper
from qinglong.engine.slots import Occupant
from qinglong.engine.timer import Chore, Timer, seconds_until
from qinglong.engine.watchdog import check_runs
from qinglong.engine.work import Work
from qinglong.keys.ring import KeyRing
from qinglong.process import threads
from qinglong.process.doorbell import Doorbell
from qinglong.process.pidfile import PidFile
from qinglong.store.audit import new_id
from qinglong.store.base import Store, Transaction
from qinglong.store.folder import DataFolder
from qinglong.store.reads.owners import Owner
from qinglong.store.wakeups import CANCELS, CHANGES, SCHEDULES, Wakeups
from qinglong.store.writes.queue import RunRange

# Sleeping is by the monotonic clock, so we wake this often to notice a step of the other.
_ROUND_SECONDS = 30.0
# While we wait for something that no wake-up announces.
_WATCHFUL_SECONDS = 1.0
_THREAD_RETRY_SECONDS = 0.05


class EngineState(NamedTuple):
    """What an engine knows that the store does not. It outlasts a restart in place."""

    owner: Owner
    #: Local: the FIFO, whose reader is our sign of life. A Cluster's connection is made anew.
    wakeups: Wakeups | None
    executor: ExecutorState
    held: dict[str, Occupant | None]
    #: Of each timer, in their order.
    memories: list[object]

    def descriptors(self) -> Iterator[int]:
        yield from self.executor.children.descriptors()
        if self.wakeups and (fifo := self.wakeups.fileno()) is not None:
            yield fifo


class Engine:
    """Use it as a context manager: `join` in a transaction, then `run`. One that resumes has joined already."""

    def __init__(
        self, store: Store, keys: KeyRing, folder: DataFolder, config: EngineConfig, earlier: EngineState | None = None
    ) -> None:
        self.owner_id = earlier.owner.id if earlier else new_id()
        self._resumes = earlier is not None
        self._store, self._config = store, config
        self._pid_file = earlier.executor.children.pid_file if earlier else PidFile(folder, self.owner_id)
        self._wakeups = (earlier and earlier.wakeups) or store.listen(self.owner_id)
        self._bell = Doorbell()
        self._executor = executor = Executor(folder, self._pid_file, config, self._receive)
        self._membership = membership = Membership(store, keys, folder, executor, config, self.owner_id)
        self._retention = retention = Retention(store, folder, config.max_storage, self._running_log_bytes)
        clock = ClockWatch(store)
        self._scheduler = scheduler = Scheduler(store, clock, membership.owner.boot)
        shipper = LogShipper(store, executor, membership)
        self._dispatcher = Dispatcher(store, keys, config, executor, membership, shipper, on_growth=retention.grew)
        self._work = Work(store, config, membership, scheduler, self._dispatcher)
        self._deliveries = deliveries = DeliveryTimer(
            store, keys, config, start=executor.supervisor.start, ring=self._bell.ring
        )

        # In the order of a pass.
        timers: list[Timer] = [Chore(config.on_change, topics=(CHANGES,))]
        timers += [Chore(self._make_room), clock, Chore(membership.keep_up)]
        if config.serves:
            timers.append(Drain(config, membership, self._dispatcher, deliveries, stop=self.stop))
            timers.append(Chore(scheduler.refresh, topics=(SCHEDULES,)))
        timers += [self._work, Chore(self._dispatcher.reconcile, topics=(CANCELS,)), shipper]
        if config.serves:
            timers += [Chore(lambda: check_runs(store, clock, config.wait_alert_ms)), Overdue(store)]
            timers += [KeepAlive(store, self._work, self._dispatcher), Chore(lambda: notice_steady_runs(store))]
        timers += [deliveries, retention]
        self._coordinator = Coordinator(
            timers=timers,
            round_seconds=self._round_seconds,
            bell=self._bell,
            wakeups=self._wakeups,
            membership=membership,
            executor=executor,
            report=config.report,
            while_asleep=self._work.lending,
        )
        self._timers, self.busy = timers, self._coordinator.busy
        if earlier:
            self._take_over(earlier)

    def _take_over(self, earlier: EngineState) -> None:
        self._membership.owner, self._dispatcher.held = earlier.owner, earlier.held
        self._scheduler.has_started = True
        self._executor.take_over(earlier.executor)
        for timer, memory in zip(self._timers, earlier.memories, strict=True):
            timer.recall(memory)

    def hand_over(self, pause_seconds: float) -> EngineState | None:
        """On the main thread, holding `busy`. None unless nothing but jobs is under way, and nothing is about to be."""
        membership, dispatcher = self._membership, self._dispatcher
        if not self._coordinator.is_at_ease() or membership.owner.draining or membership.recovering:
            return None
        if dispatcher.results or self._deliveries.is_busy():
            return None
        if (seconds := seconds_until(self._store, self._scheduler.next_at_ms)) is not None and seconds < pause_seconds:
            return None
        if (lease_ends_at := self._executor.lease_ends_at) and lease_ends_at < monotonic() + pause_seconds:
            return None
        if (executor := self._executor.hand_over()) is None:
            return None
        return EngineState(
            owner=membership.owner,
            wakeups=None if self._store.clustered else self._wakeups,
            executor=executor,
            held=dispatcher.held,
            memories=[timer.memory() for timer in self._timers],
        )

    def order(self, action: Callable[[], None]) -> None:
        """Any thread. Runs `action` on the main thread."""
        self._executor.order(action)

    def start_thread(self, name: str, target: Callable[[], None]) -> Thread:
        """On the main thread. During a restart in place, jobs may have taken the PIDs that our threads gave up."""
        has_waited = False
        while True:
            try:
                return threads.start_thread(name, target)
            except RuntimeError:
                if not self._resumes:
                    raise
            if not has_waited:
                self._config.report(f"No PID is free for the thread '{name}'. Waiting for one; jobs run on.")
            has_waited = True
            self._executor.supervisor.run_for(_THREAD_RETRY_SECONDS)

    def __enter__(self) -> "Engine":
        return self

    def __exit__(self, *_: object) -> None:
        self._wakeups.close()
        self._pid_file.close()

    def join(self, tx: Transaction) -> None:
        self._membership.join(tx)

    def take_only(self, runs: RunRange) -> None:
        self._dispatcher.only = runs

    def wind_down(self) -> None:
        """Any thread. Start no more jobs, and end when those under way have."""
        # At once: a pass may be under way, and waiting for the store.
        self._work.stop()
        self._coordinator.stop()

    def stop(self) -> None:
        """Like `wind_down`, but jobs get only the grace period."""
        self.wind_down()
        self._executor.order(self._executor.stop)

    def kill(self) -> None:
        """Like `wind_down`, but jobs are killed at once."""
        self.wind_down()
        self._executor.order(self._executor.kill)

    def run(self, on_signal: Callable[[], None], on_ready: Callable[[], None] = lambda: None) -> None:
        """On the main thread, until stopped. `on_signal` must not wait for the store."""
        for number in threads.STOP_SIGNALS:
            # Under nohup, a hang-up is meant to be ignored.
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, lambda *_: self._executor.order(on_signal))
        coordinator = self.start_thread("coordinator", self._coordinate)
        on_ready()
        self._executor.run()
        coordinator.join()

    def _coordinate(self) -> None:
        try:
            self._coordinator.run()
        finally:
            self._executor.close()

    def _receive(self, result: Result) -> None:
        """On the executor's thread."""
        self._dispatcher.results.append(result)
        self._bell.ring()

    def _round_seconds(self) -> float:
        config, membership = self._config, self._membership
        seconds = min(_ROUND_SECONDS, max(0.1, config.wait_alert_ms / 1000 / 2))
        if self._store.clustered:
            seconds = min(seconds, config.lease_ms / 1000 / RENEWALS_A_LEASE)
        if membership.is_watchful or self._work.is_short_of_space:
            seconds = min(seconds, _WATCHFUL_SECONDS)
        return seconds

    def _make_room(self) -> None:
        """On a full disk logs must give way first, or the writes that follow may find no room."""
        if self._store.short_of_space():
            self._retention.advance()

    def _running_log_bytes(self) -> int:
        return sum(min(job.log.total, self._config.log_cap) for job in list(self._executor.jobs.values()))
