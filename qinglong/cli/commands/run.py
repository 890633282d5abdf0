"""run: start a task and follow it."""

import argparse

from qinglong.cli.context import Context
from qinglong.cli.launching import DETACH_HELP, launch
from qinglong.cli.lookup import find_task
from qinglong.model.errors import InputError
from qinglong.operations.writes import runs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK")
    parser.add_argument(
        "-p", "--param", action="append", default=[], metavar="NAME=VALUE", help="set one of the task's params"
    )
    parser.add_argument("--detach", action="store_true", help=DETACH_HELP)


def run(context: Context) -> int:
    task_id, params = find_task(context, context.args.task), {}
    for pair in context.args.param:
        name, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"-p {pair[:40]!r} has no value. Write it like -p NAME=VALUE.")
        if name.strip() in params:
            raise InputError(f"-p gives {name[:40]!r} twice.")
        params[name.strip()] = value
    return launch(context, runs.START, {"params": params}, taskId=task_id)
