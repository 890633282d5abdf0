"""In each round, look for runs that have waited or lasted for too long."""

from qinglong.control import waits
from qinglong.control.firing import LARGE_STEP_MS
from qinglong.engine.batch import Batch
from qinglong.engine.clock import ClockWatch
from qinglong.store.base import Store
from qinglong.store.reads import keep_alive
from qinglong.store.writes.waits import long_runs


def check_runs(store: Store, clock: ClockWatch, wait_ms: int) -> None:
    """It only reads, unless there is something to report."""
    now, jumped_at_ms = store.now(), clock.jumped_at_ms()
    # Just after a jump forward, every run looks old.
    if now - jumped_at_ms <= wait_ms:
        return
    waiting = waits.waiting_to_report(store, now, wait_ms)
    still_stuck = list(waits.stuck_in_silence(store, now))
    stuck = []
    for run in long_runs(store, now - wait_ms, now + LARGE_STEP_MS):
        if keep_alive.restarts(store, run.project_id, run.task_id) is not None:
            continue
        # A start in the future was read from a clock that was ahead.
        began_ms = clock.watched_since_ms() if run.started_at_ms > now else max(run.started_at_ms, jumped_at_ms)
        limit_ms = waits.stuck_after_ms(store, run, wait_ms)
        if limit_ms is not None and now - began_ms > limit_ms:
            stuck.append((run, now - began_ms, limit_ms))
    if waiting or stuck or still_stuck:
        with Batch(store) as batch:
            for project, task_id in waiting:
                batch.do(waits.report_waiting, project, task_id, wait_ms)
            for run, lasted_ms, limit_ms in stuck:
                batch.do(waits.report_stuck, run, lasted_ms, limit_ms)
            for each in still_stuck:
                batch.do(waits.report_still_stuck, *each)
