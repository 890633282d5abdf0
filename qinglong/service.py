"""Puts a server together: the scheduler, the executor and the API in one process."""

import gc
import os
from collections.abc import Callable
from contextlib import ExitStack

from qinglong import __version__
from qinglong.engine.config import EngineConfig
from qinglong.engine.engine import Engine
from qinglong.footprint import leave_out_openssl
from qinglong.installation import Installation
from qinglong.keys.ring import KeyRingError
from qinglong.process.location import locate
from qinglong.store.base import Store
from qinglong.store.reads import access

Report = Callable[[str], None]


def prepare(installation: Installation) -> None:
    """Before anything is loaded or changed: hide the database's password, or refuse to be a second Local server."""
    settings = installation.settings
    if settings.database:
        from qinglong.store.postgres.password import conceal_password

        installation.settings = settings._replace(database=conceal_password(settings.database))
        return
    leave_out_openssl()
    if os.path.isdir(installation.folder.run):
        os.close(installation.folder.lock_for_server())


def serve(installation: Installation, report: Report) -> None:
    """Until a signal or a drain stops it. `report` writes a line to the service's log."""
    settings, keys, folder = installation.settings, installation.keys, installation.folder
    store = installation.open_store("create")
    folder.create(database=False)
    with ExitStack() as stack:
        if not store.clustered:
            stack.callback(os.close, folder.lock_for_server())
        _check_keys(installation, store, report)
        # What is loaded from here to `on_ready` lives as long as we do, so the collector need never look at it.
        gc.disable()
        http = None
        if not settings.headless:
            from qinglong.admission.gate import Gate
            from qinglong.http.server import HttpServer

            http = HttpServer(
                installation, Gate(store, keys), settings.listen, settings.threads, settings.waiting, report
            )
            stack.callback(http.join)
        config = engine_config(installation, store, report)
        if http:
            config = config._replace(listen=http.address, on_change=http.wake_waiters, on_drain=http.end_waits)
        engine = stack.push(Engine(store, keys, folder, config))
        with store.transaction() as tx:
            engine.join(tx)

        def on_ready() -> None:
            if http:
                http.start()
                report(f"listening on {'' if http.address.startswith('unix:') else 'http://'}{http.address}")
            gc.freeze()
            gc.enable()
            report(f"qinglong {__version__}, {settings.profile} profile, store {store.location}: ready")

        is_stopping = False

        def on_signal() -> None:
            nonlocal is_stopping
            if is_stopping:
                engine.kill()
                return
            is_stopping = True
            report("Stopping. Running jobs get their grace period; signal again to end them now.")
            if http:
                http.drain()
            engine.stop()

        engine.run(on_signal, on_ready)
    report("Stopped.")


def engine_config(installation: Installation, store: Store, report: Report) -> EngineConfig:
    settings = installation.settings
    max_storage = settings.max_storage
    if not store.clustered:
        # Some filesystems report no size at all.
        max_storage = min(max_storage, installation.folder.total_bytes() // 4 or max_storage)
    return EngineConfig(
        name=settings.node_name,
        serves=True,
        slots=0 if settings.no_worker else settings.max_jobs,
        slots_are_fixed=settings.max_jobs_given or settings.no_worker,
        pass_env=settings.pass_env,
        labels=settings.labels,
        listen=None,
        log_cap=min(settings.log_cap, max_storage // 4),
        max_storage=max_storage,
        grace_ms=settings.grace_ms,
        lease_ms=settings.lease_ms,
        wait_alert_ms=settings.wait_alert_ms,
        timezone=installation.timezone or None,
        report=report,
        database=settings.database,
        store_location=locate(settings),
    )


def _check_keys(installation: Installation, store: Store, report: Report) -> None:
    if missing := sorted(access.keys_in_use(store) - set(installation.keys.keys())):
        problem = (
            f"The store's tokens or secrets use key {', '.join(missing)}, which {installation.keys.path} lacks. "
            "Copy the key file there, or name it with --keys."
        )
        if store.clustered:
            raise KeyRingError(problem)
        # On one machine, the tasks that need no secret are better run than not.
        report(f"{problem} Until then those tokens are refused, and steps that need those secrets fail.")
