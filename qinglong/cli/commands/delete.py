"""delete: remove a task and keep its history."""

import argparse

from qinglong.cli.context import Context
from qinglong.cli.lookup import answer, find_task


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK")


def run(context: Context) -> int:
    from qinglong.control.tasks import delete as delete_task

    task_id = find_task(context, context.args.task)
    with context.change("task.definition.delete", task_id) as tx:
        delete_task(tx, context.project(), task_id)
    return answer(context, {"status": "deleted", "taskId": task_id}, f"Task {task_id} is deleted. Its history stays.")
