"""retry: repeat the steps of a run that did not succeed."""

import argparse

from qinglong.cli.context import Context
from qinglong.cli.launching import DETACH_HELP, launch
from qinglong.cli.lookup import RUN_HELP, find_run
from qinglong.cli.output.terminal import explain
from qinglong.model.text import command
from qinglong.operations.reads.status import DIAGNOSE_RUN
from qinglong.operations.writes import runs as run_writes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help=RUN_HELP)
    parser.add_argument("--detach", action="store_true", help=DETACH_HELP)


def run(context: Context) -> int:
    run_id, project = find_run(context, context.args.run), context.project()
    diagnosis = context.perform(DIAGNOSE_RUN, runId=run_id)
    if earlier := diagnosis.get("retriedBy"):
        explain(f"It was already retried, as run {earlier}. This starts another, which asks again for any approval.")
    if diagnosis.get("editedSince"):
        afresh = command(f"run {diagnosis['taskId']}", project)
        explain(f"A retry repeats the task as it was. For its edits since, use '{afresh}'.")
    return launch(context, run_writes.RETRY, {}, runId=run_id)
