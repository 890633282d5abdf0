"""export: the stored tasks as a task file."""

import argparse
import sys

from qinglong.cli.context import Context
from qinglong.cli.lookup import find_task
from qinglong.cli.output.notes import has_store_or_note
from qinglong.cli.output.terminal import explain, print_json, say
from qinglong.model.task import PANEL
from qinglong.model.taskfile import render_task_file
from qinglong.operations.reads import tasks


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tasks", nargs="*", metavar="TASK", help="only these tasks (default: all)")


def run(context: Context) -> int:
    chosen = [find_task(context, word) for word in context.args.tasks]
    definitions = context.perform(tasks.EXPORT, taskIds=chosen)["tasks"] if has_store_or_note(context) else {}
    if f"{PANEL}:*" in str(definitions):
        explain(
            f"The pattern {PANEL}:* matches only the secrets that this project's import brought. Before you apply "
            "this file elsewhere, import the panel there too, or put the secrets' names in its place."
        )
    if context.args.json:
        print_json({"tasks": definitions})
    elif sys.stdout.isatty():
        say(render_task_file(definitions))
    else:
        sys.stdout.buffer.write(render_task_file(definitions).encode())
    return 0
