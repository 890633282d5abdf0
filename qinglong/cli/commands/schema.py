"""schema: the JSON Schema of a task file, for editors."""

import argparse
import json

from qinglong.cli.context import Context
from qinglong.model.taskfile import task_file_schema


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has no flags of its own."""


def run(context: Context) -> int:
    print(json.dumps(task_file_schema(), indent=2))
    return 0
