"""unsubscribe: remove a subscription with its tasks and files."""

import argparse

from qinglong.cli.context import Context
from qinglong.cli.output.notes import answer
from qinglong.model.text import counted
from qinglong.operations.writes import subscriptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME")


def run(context: Context) -> int:
    reply = context.perform(subscriptions.UNSUBSCRIBE, subscription=context.args.name)
    removed = f"{reply['name']} is removed, with its files and {counted(reply['tasks'], 'task')}."
    return answer(context, reply, f"{removed} Their history stays.")
