"""delete: remove a task and keep its history."""

import argparse

from qinglong.cli.context import Context
from qinglong.cli.lookup import find_task
from qinglong.cli.output.notes import answer
from qinglong.operations.writes import tasks


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK")


def run(context: Context) -> int:
    task_id = find_task(context, context.args.task)
    return answer(
        context, context.perform(tasks.DELETE, taskId=task_id), f"Task {task_id} is deleted. Its history stays."
    )
