"""export: the stored tasks as a task file."""

import argparse
import sys

from qinglong.cli.context import Context
from qinglong.cli.lookup import find_task, store_or_note
from qinglong.cli.output.terminal import print_json, say
from qinglong.model.taskfile import render_task_file
from qinglong.store.reads import tasks as task_reads


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tasks", nargs="*", metavar="TASK", help="only these tasks (default: all)")


def run(context: Context) -> int:
    chosen = [find_task(context, word) for word in context.args.tasks]
    definitions = {}
    if store := store_or_note(context):
        for task_id in chosen or task_reads.ids(store, context.project()):
            definitions[task_id] = task_reads.current_definition(store, context.project(), task_id)[1]
    if context.args.json:
        print_json({"tasks": definitions})
    elif sys.stdout.isatty():
        say(render_task_file(definitions))
    else:
        sys.stdout.buffer.write(render_task_file(definitions).encode())
    return 0
