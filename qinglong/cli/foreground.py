"""Execute one run in this process, for when no server is up. It schedules nothing."""

import threading
from collections.abc import Callable
from contextlib import suppress

from qinglong.cli.context import Context
from qinglong.cli.engine_config import engine_config
from qinglong.cli.output.terminal import note
from qinglong.control import runs
from qinglong.engine.engine import Engine
from qinglong.model.errors import QinglongError
from qinglong.model.shapes import Json
from qinglong.store.base import Transaction
from qinglong.store.reads import runs as run_reads
from qinglong.store.writes.queue import Scope


def execute(
    context: Context,
    operation_id: str,
    target: str,
    start: Callable[[Transaction, str], Json],
    follow: Callable[[str], None],
) -> None:
    """`start` creates the run for the given owner, and `follow` returns once that run has ended."""
    store, project = context.open_store("create"), context.project()
    config = engine_config(context, store, note)._replace(serves=False, slots=context.settings.max_jobs, grace_ms=0)
    failures: list[BaseException] = []
    interrupted = threading.Event()
    with Engine(store, context.keys, context.folder, config) as engine:
        with context.change(operation_id, target) as tx:
            engine.join(tx)
            run = run_reads.require(tx, project, start(tx, engine.owner_id)["runId"])
        # Earlier runs of the task that wait for a server would otherwise hold this one up for ever.
        engine.confine(Scope(project, run.task_id, 0 if run.held else run.seq, run.seq))

        def follow_then_stop() -> None:
            try:
                follow(run.id)
            except BaseException as error:
                failures.append(error)
                cancel()
            engine.wind_down()

        def cancel() -> None:
            with suppress(QinglongError), context.change("run.cancel", run.id) as tx:
                runs.cancel(tx, project, run.id)

        def on_signal() -> None:
            if interrupted.is_set():
                engine.stop()
                engine.stop()
            else:
                interrupted.set()
                note("Cancelling. Interrupt again to kill its processes at once.")

        # Started now: by the time of the signal, the job may have taken every PID.
        threading.Thread(target=lambda: cancel() if interrupted.wait() else None, daemon=True).start()
        follower = threading.Thread(target=follow_then_stop, daemon=True)
        engine.run(on_signal, follower.start)
        follower.join(2)
    if failures:
        raise failures[0]
    if follower.is_alive():
        raise KeyboardInterrupt
