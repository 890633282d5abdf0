"""enable: let a task's schedule fire."""

import argparse

from qinglong.cli.context import Context
from qinglong.cli.lookup import find_task
from qinglong.cli.output.notes import answer
from qinglong.model.errors import InputError
from qinglong.model.text import counted
from qinglong.operations.writes import tasks


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tasks", nargs="*", metavar="TASK")
    parser.add_argument("--all", action="store_true", help="all but those that were imported as switched off")


def run(context: Context) -> int:
    words = context.args.tasks
    if context.args.all == bool(words):
        raise InputError("Name the tasks, or give --all.")
    return switch(context, words, enabled=True)


def switch(context: Context, words: list[str], enabled: bool) -> int:
    task_ids = [find_task(context, word) for word in words]
    if len(task_ids) == 1:
        reply = context.perform(tasks.SWITCH, {"enabled": enabled}, taskId=task_ids[0])
        return answer(context, reply, f"Task {task_ids[0]} is {reply['status'].replace('_', ' ')}.")
    reply = context.perform(tasks.SWITCH_MANY, taskIds=task_ids, enabled=enabled, target=None if words else "*")
    status = "enabled" if enabled else "disabled"
    switched = sum(each["status"] == status for each in reply["tasks"])
    return answer(context, reply, f"{status.capitalize()} {counted(switched, 'task')}.")
