"""enable: let a task's schedule fire."""

import argparse

from qinglong.cli.context import Context
from qinglong.cli.lookup import answer, find_task, require_store
from qinglong.model.errors import InputError
from qinglong.model.text import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", nargs="?", metavar="TASK")
    parser.add_argument("--all", action="store_true", help="all but those that were imported as switched off")


def run(context: Context) -> int:
    if context.args.all == (context.args.task is not None):
        raise InputError("Name one task, or give --all.")
    if not context.args.all:
        return switch(context, True)
    from qinglong.control.tasks import enable_all

    require_store(context)
    with context.change("task.switch", "*") as tx:
        replies = list(enable_all(tx, context.project()))
    return answer(context, {"tasks": replies}, f"Enabled {counted(len(replies), 'task')}.")


def switch(context: Context, enabled: bool) -> int:
    from qinglong.control.tasks import switch as switch_task

    task_id = find_task(context, context.args.task)
    with context.change("task.switch", task_id) as tx:
        reply = switch_task(tx, context.project(), task_id, enabled)
    return answer(context, reply, f"Task {task_id} is {reply['status'].replace('_', ' ')}.")
