"""Puts a server together: the scheduler, the executor and the API in one process."""

import gc
import os
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, cast

from qinglong import __version__
from qinglong.engine.config import EngineConfig
from qinglong.engine.engine import Engine
from qinglong.footprint import leave_out_openssl
from qinglong.installation import Installation
from qinglong.keys.ring import KeyRingError
from qinglong.model.units import exact_duration
from qinglong.process.location import StoreLocation, locate
from qinglong.store.base import Store
from qinglong.store.reads import access
from qinglong.store.writes import retention

if TYPE_CHECKING:
    from qinglong.http.server import Server
    from qinglong.sleep import Sleeper

Report = Callable[[str], None]


def serve(installation: Installation, report: Report) -> None:
    """Until a signal or a drain stops it. `report` writes a line to the service's log."""
    settings, folder = installation.settings, installation.folder
    store = installation.open_store("create")
    folder.create(database=False)
    with ExitStack() as stack:
        server_lock = None
        if not store.clustered:
            stack.callback(os.close, server_lock := folder.lock_for_server())
        _check_keys(installation, store, report)
        # What is loaded from here until we are ready lives as long as we do, so the collector need never look at it.
        gc.disable()
        config = engine_config(installation, store, report)
        http: Server | None = None
        sleeper: Sleeper | None = None
        if settings.http_idle_ms and not settings.headless:
            from qinglong import sleep

            sleeper = sleep.Sleeper(installation, store, report, sleep.note_first_start(settings, config, server_lock))
            http = sleeper.http
        elif not settings.headless:
            http = _wakeful_server(installation, store, report)
        if http:
            stack.callback(http.join)
        engine = stack.push(Engine(store, installation.keys, folder, _with_http(config, http)))
        with store.transaction() as tx:
            engine.join(tx)
            retention.note_servers_limit(tx, config.max_storage)
        news = [f"qinglong {__version__}, {settings.profile} profile, store {store.location}: ready"]
        if http:
            news.insert(0, f"listening on {'' if http.address.startswith('unix:') else 'http://'}{http.address}")
        _run(engine, http, sleeper, report, news)
    report("Stopped.")


def resume(report: Report) -> None:
    """Like `serve`, in a server that has started again in place to give back the HTTP stack's memory."""
    gc.disable()
    from qinglong import sleep
    from qinglong.process.restart import take_state

    first, earlier, sockets = cast(sleep.Handover, take_state())
    if not first.settings.database:
        leave_out_openssl()
    with ExitStack() as stack:
        installation = stack.enter_context(closing(Installation(first.settings)))
        store, earlier = sleep.reopen_store(installation, earlier, report)
        sleeper = sleep.Sleeper(installation, store, report, first, sockets)
        stack.callback(sleeper.http.join)
        config = _with_http(engine_config(installation, store, report, first.store_location), sleeper.http)
        engine = stack.push(Engine(store, installation.keys, installation.folder, config, earlier))
        # It holds the jobs' logs and secrets, which must go when they end.
        del earlier
        idle = exact_duration(first.settings.http_idle_ms)
        _run(engine, sleeper.http, sleeper, report, [f"No request for {idle}: HTTP sleeps until the next one."])
    report("Stopped.")


def _wakeful_server(installation: Installation, store: Store, report: Report) -> "Server":
    from qinglong.admission.gate import Gate
    from qinglong.http.server import HttpServer

    settings, gate = installation.settings, Gate(store, installation.keys)
    return HttpServer(installation, gate, settings.listen, settings.threads, settings.waiting, report)


def _with_http(config: EngineConfig, http: "Server | None") -> EngineConfig:
    if http is None:
        return config
    return config._replace(listen=http.address, on_change=http.wake_waiters, on_drain=http.end_waits)


def _run(engine: Engine, http: "Server | None", sleeper: "Sleeper | None", report: Report, news: list[str]) -> None:
    """`news` is reported once all is running."""

    def on_ready() -> None:
        gc.freeze()
        gc.enable()
        if sleeper:
            sleeper.start(engine)
        elif http:
            http.start()
        for line in news:
            report(line)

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


def engine_config(
    installation: Installation, store: Store, report: Report, location: StoreLocation | None = None
) -> EngineConfig:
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
        store_location=location or locate(settings),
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
