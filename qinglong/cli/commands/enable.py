"""enable: let a task's schedule fire."""

import argparse

from qinglong.cli.context import Context
from qinglong.cli.lookup import find_task
from qinglong.cli.output.notes import answer
from qinglong.model.errors import InputError
from qinglong.model.text import counted
from qinglong.operations.writes import tasks


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", nargs="?", metavar="TASK")
    parser.add_argument("--all", action="store_true", help="all but those that were imported as switched off")


def run(context: Context) -> int:
    if context.args.all == (context.args.task is not None):
        raise InputError("Name one task, or give --all.")
    if not context.args.all:
        return switch(context, True)

    reply = context.perform(tasks.ENABLE_ALL, target="*")
    return answer(context, reply, f"Enabled {counted(len(reply['tasks']), 'task')}.")


def switch(context: Context, enabled: bool) -> int:
    task_id = find_task(context, context.args.task)
    reply = context.perform(tasks.SWITCH, {"enabled": enabled}, taskId=task_id)
    return answer(context, reply, f"Task {task_id} is {reply['status'].replace('_', ' ')}.")
