"""serve: the scheduler, the executor and the API in one process."""

import argparse
import gc
import os
import time
from contextlib import ExitStack

from qinglong import __version__
from qinglong.cli.context import Context
from qinglong.cli.engine_config import engine_config
from qinglong.cli.output.terminal import local_time, note
from qinglong.engine.engine import Engine
from qinglong.keys.ring import KeyRingError
from qinglong.store.base import Store
from qinglong.store.reads import access


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--apply", action="append", metavar="FILE", help="apply this task file first (repeatable)")


def run(context: Context) -> int:
    if context.settings.database:
        from qinglong.store.postgres.password import conceal_password

        context.settings = context.settings._replace(database=conceal_password(context.settings.database))
    settings = context.settings
    if not settings.database and os.path.isdir(context.folder.run):
        # Refuse a second server before it applies anything.
        os.close(context.folder.lock_for_server())
    if context.args.apply and (code := _apply_in_child(context)):
        return code
    store = context.open_store("create")
    with ExitStack() as stack:
        if not store.clustered:
            stack.callback(os.close, context.folder.lock_for_server())
        _check_keys(context, store)
        # What is loaded from here to `on_ready` lives as long as we do, so the collector need never look at it.
        gc.disable()
        http = None
        if not settings.headless:
            from qinglong.admission.gate import Gate
            from qinglong.http.server import HttpServer

            gate, zone = Gate(store, context.keys), context.timezone()
            http = HttpServer(gate, settings.listen, settings.threads, settings.waiting, zone, report)
            stack.callback(http.join)
        config = engine_config(context, store, report)._replace(listen=http.address if http else None)
        engine = stack.push(Engine(store, context.keys, context.folder, config))
        with store.transaction() as tx:
            engine.join(tx)

        def on_ready() -> None:
            if http:
                http.start()
                report(f"listening on {'' if http.address.startswith('unix:') else 'http://'}{http.address}")
            gc.freeze()
            gc.enable()
            report(f"qinglong {__version__}, {settings.profile} profile, store {store.location}: ready")

        def on_signal() -> None:
            report("Stopping. Running jobs get their grace period; signal again to end them now.")
            if http:
                http.drain()
            engine.stop()

        engine.run(on_signal, on_ready)
    report("Stopped.")
    return 0


def report(message: str) -> None:
    note(f"{local_time(time.time_ns() // 1_000_000)} {message}")


def _apply_in_child(context: Context) -> int:
    """Parsing a large task file leaves memory behind that a long-lived process would never give back."""
    if pid := os.fork():
        return abs(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    from qinglong.cli.commands.apply import run as apply
    from qinglong.cli.main import exit_code_of

    os.environ["QINGLONG_SERVING"] = "1"
    context.args = argparse.Namespace(command="apply", files=context.args.apply, dry_run=False, prune=False, json=False)
    code = exit_code_of(lambda: apply(context))
    context.close()
    os._exit(code)


def _check_keys(context: Context, store: Store) -> None:
    if missing := sorted(access.keys_in_use(store) - set(context.keys.keys())):
        problem = (
            f"The store's tokens or secrets use key {', '.join(missing)}, which {context.keys.path} lacks. "
            "Copy the key file there, or name it with --keys."
        )
        if store.clustered:
            raise KeyRingError(problem)
        # On one machine, the tasks that need no secret are better run than not.
        report(f"{problem} Until then those tokens are refused, and steps that need those secrets fail.")
