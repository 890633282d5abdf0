"""serve: the scheduler, the executor and the API in one process."""

import argparse
import os
from collections.abc import Callable
from functools import partial

from qinglong.cli import serving
from qinglong.cli.context import Context
from qinglong.footprint import leave_out_openssl
from qinglong.installation import Installation
from qinglong.model.errors import QinglongError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--apply", action="append", metavar="FILE", help="apply this task file first (repeatable)")


def run(context: Context) -> int | Callable[[], int]:
    _prepare(context.installation)
    if context.args.apply and (code := _apply_in_child(context)):
        return code
    return partial(serving.serve, context.settings)


def _prepare(installation: Installation) -> None:
    """Before anything is loaded or changed: hide the database's password, or refuse to be a second Local server."""
    settings = installation.settings
    if settings.database:
        from qinglong.store.postgres.password import conceal_password

        installation.settings = settings._replace(database=conceal_password(settings.database))
        return
    leave_out_openssl()
    if os.path.isdir(installation.folder.run):
        os.close(installation.folder.lock_for_server())


def _apply_in_child(context: Context) -> int:
    """Parsing a large task file leaves memory behind that a long-lived process would never give back."""
    if pid := os.fork():
        if (code := os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])) < 0:
            raise QinglongError(f"--apply was killed by signal {-code}, so the server did not start. Is memory short?")
        return code
    from qinglong.cli.commands.apply import run as apply
    from qinglong.cli.main import exit_code_of

    context.args = argparse.Namespace(command="serve", files=context.args.apply, dry_run=False, prune=False, json=False)
    code = exit_code_of(lambda: apply(context))
    context.close()
    os._exit(code)
