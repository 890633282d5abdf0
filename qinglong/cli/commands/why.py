"""why: the cause of a failure or a wait."""

import argparse

from qinglong.cli.context import Context
from qinglong.cli.lookup import RUN_HELP, find_run, is_task
from qinglong.cli.output.diagnosis import print_diagnosis
from qinglong.cli.output.terminal import print_json
from qinglong.operations.reads.status import DIAGNOSE_RUN, DIAGNOSE_TASK


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help=RUN_HELP)


def run(context: Context) -> int:
    word = context.args.run
    if is_task(context, word):
        diagnosis = context.perform(DIAGNOSE_TASK, taskId=word)
    else:
        diagnosis = context.perform(DIAGNOSE_RUN, runId=find_run(context, word))
    if context.args.json:
        print_json(diagnosis)
    else:
        print_diagnosis(diagnosis, context.now(), context.project())
    return 0
