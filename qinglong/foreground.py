"""Execute one run in this process, for when no server is up. It schedules nothing."""

import threading
from collections.abc import Callable
from contextlib import suppress

from qinglong.engine.engine import Engine
from qinglong.installation import Installation
from qinglong.model.errors import QinglongError
from qinglong.operations.callers import OwnerCaller
from qinglong.operations.perform import perform
from qinglong.operations.writes import runs
from qinglong.service import Report, engine_config
from qinglong.store.base import Transaction
from qinglong.store.reads import runs as run_reads
from qinglong.store.writes import retention
from qinglong.store.writes.queue import RunRange

#: Registers this executor in the transaction that creates its run, and returns its id.
Join = Callable[[Transaction], str]


def execute(
    installation: Installation, start: Callable[[Join], str], follow: Callable[[str], None], report: Report
) -> None:
    """`start` creates the run and returns its id, and `follow` returns once that run has ended."""
    store, settings = installation.open_store("create"), installation.settings
    project = settings.project
    config = engine_config(installation, store, report)._replace(serves=False, slots=settings.max_jobs, grace_ms=0)
    # The server may get its limit from a flag that this command lacks, and must not lose its history to that.
    config = config._replace(max_storage=max(config.max_storage, retention.servers_limit(store)))
    failures: list[BaseException] = []
    interrupted = threading.Event()
    with Engine(store, installation.keys, installation.folder, config) as engine:

        def join(tx: Transaction) -> str:
            engine.join(tx)
            return engine.owner_id

        run = run_reads.require(store, project, start(join))
        # Earlier runs of the task that wait for a server would otherwise hold this one up for ever.
        first_seq = 0 if run.held else run.seq
        engine.take_only(RunRange(project_id=project, task_id=run.task_id, first_seq=first_seq, last_seq=run.seq))

        def follow_then_stop() -> None:
            try:
                follow(run.id)
            except BaseException as error:
                failures.append(error)
                cancel()
            engine.wind_down()

        def cancel() -> None:
            with suppress(QinglongError):
                perform(OwnerCaller(installation, project), runs.CANCEL, {"runId": run.id})

        def on_signal() -> None:
            if interrupted.is_set():
                engine.kill()
            else:
                interrupted.set()
                report("Cancelling. Interrupt again to kill its processes at once.")

        def cancel_when_interrupted() -> None:
            interrupted.wait()
            cancel()

        # Started now: by the time of the signal, the job may have taken every PID.
        threading.Thread(target=cancel_when_interrupted, daemon=True).start()
        follower = threading.Thread(target=follow_then_stop, daemon=True)
        engine.run(on_signal, follower.start)
        follower.join(2)
    if failures:
        raise failures[0]
    if follower.is_alive():
        raise KeyboardInterrupt
