"""serve: the scheduler, the executor and the API in one process."""

import argparse
import os
import time

from qinglong import service
from qinglong.cli.context import Context
from qinglong.cli.output.terminal import local_time, note


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--apply", action="append", metavar="FILE", help="apply this task file first (repeatable)")


def run(context: Context) -> int:
    service.prepare(context.installation)
    if context.args.apply and (code := _apply_in_child(context)):
        return code
    service.serve(context.installation, _report)
    return 0


def resume() -> int:
    """In the place of `run`, in a server that has started again in place."""
    service.resume(_report)
    return 0


def _report(message: str) -> None:
    note(f"{local_time(time.time_ns() // 1_000_000)} {message}")


def _apply_in_child(context: Context) -> int:
    """Parsing a large task file leaves memory behind that a long-lived process would never give back."""
    if pid := os.fork():
        return abs(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    from qinglong.cli.commands.apply import run as apply
    from qinglong.cli.main import exit_code_of

    context.args = argparse.Namespace(command="serve", files=context.args.apply, dry_run=False, prune=False, json=False)
    code = exit_code_of(lambda: apply(context))
    context.close()
    os._exit(code)
