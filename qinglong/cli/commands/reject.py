"""reject: make a step that waits for approval fail."""

import argparse

from qinglong.cli.commands import approve
from qinglong.cli.commands.approve import decide
from qinglong.cli.context import Context


def add_arguments(parser: argparse.ArgumentParser) -> None:
    approve.add_arguments(parser)


def run(context: Context) -> int:
    return decide(context, approved=False)
