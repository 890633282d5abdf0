"""cancel: end a run."""

import argparse
import sys

from qinglong.cli.context import Context
from qinglong.cli.lookup import RUN_HELP, answer, find_run, require_store
from qinglong.cli.output.terminal import explain
from qinglong.control import runs
from qinglong.diagnosis.words import ACTIVITIES
from qinglong.model.text import command
from qinglong.store.reads import runs as run_reads

_CANCELLED = {"accepted": "is cancelled", "already_requested": "is already stopping", "already_terminal": "had ended"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help=RUN_HELP)


def run(context: Context) -> int:
    run_id = find_run(context, context.args.run)
    with context.change("run.cancel", run_id, even_archived=True) as tx:
        reply = runs.cancel(tx, context.project(), run_id)
    answer(context, reply, f"Run {run_id} {_CANCELLED[reply['status']]}.")
    _note_other_runs(context, run_id)
    return 0


def _note_other_runs(context: Context, run_id: str) -> None:
    """A task's id stands for its latest run, which may have been waiting behind the one that was meant."""
    store, project = require_store(context), context.project()
    task_id = run_reads.require(store, project, run_id).task_id
    others = [other for other in run_reads.active(store, project, task_id, 2) if other.id != run_id]
    if others and context.args.run == task_id:
        sys.stdout.flush()
        other, stop = others[0], command(f"cancel {others[0].id}", project)
        explain(f"Run {other.id} of the same task is {ACTIVITIES[other.status]}. '{stop}' ends it.")
