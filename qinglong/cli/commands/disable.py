"""disable: stop a task's schedule."""

import argparse

from qinglong.cli.commands.enable import switch
from qinglong.cli.context import Context


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tasks", nargs="+", metavar="TASK")


def run(context: Context) -> int:
    return switch(context, context.args.tasks, enabled=False)
