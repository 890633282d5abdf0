"""cancel: end a run."""

import argparse
import sys

from qinglong.cli.context import Context
from qinglong.cli.lookup import RUN_HELP, find_run
from qinglong.cli.output.notes import answer
from qinglong.cli.output.terminal import explain
from qinglong.diagnosis.words import ACTIVITIES
from qinglong.model.text import command
from qinglong.operations.reads import lookup
from qinglong.operations.writes import runs

_CANCELLED = {"accepted": "is cancelled", "already_requested": "is already stopping", "already_terminal": "had ended"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help=RUN_HELP)


def run(context: Context) -> int:
    run_id = find_run(context, context.args.run)
    reply = context.perform(runs.CANCEL, runId=run_id)
    answer(context, reply, f"Run {run_id} {_CANCELLED[reply['status']]}.")
    _note_other_runs(context, run_id)
    return 0


def _note_other_runs(context: Context, run_id: str) -> None:
    """A task's id stands for its latest run, which may have been waiting behind the one that was meant."""
    other = context.perform(lookup.OTHER_ACTIVE_RUN, runId=run_id)
    if other and context.args.run == other["taskId"]:
        sys.stdout.flush()
        stop = command(f"cancel {other['runId']}", context.project())
        explain(f"Run {other['runId']} of the same task is {ACTIVITIES[other['status']]}. '{stop}' ends it.")
