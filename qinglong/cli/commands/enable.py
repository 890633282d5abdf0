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
    if len(words) == 1:
        return switch(context, words[0], True)
    task_ids = [find_task(context, word) for word in words]
    reply = context.perform(tasks.ENABLE_MANY, taskIds=task_ids, target=None if words else "*")
    enabled = sum(each["status"] == "enabled" for each in reply["tasks"])
    return answer(context, reply, f"Enabled {counted(enabled, 'task')}.")


def switch(context: Context, word: str, enabled: bool) -> int:
    task_id = find_task(context, word)
    reply = context.perform(tasks.SWITCH, {"enabled": enabled}, taskId=task_id)
    return answer(context, reply, f"Task {task_id} is {reply['status'].replace('_', ' ')}.")
