"""runs: the history, newest first."""

import argparse

from qinglong.cli.arguments import add_limit
from qinglong.cli.context import Context
from qinglong.cli.lookup import find_task
from qinglong.cli.output.listing import Listing
from qinglong.cli.output.runs import print_runs
from qinglong.cli.period import add_period, read_period
from qinglong.model.limits import DEFAULT_PAGE
from qinglong.model.states import RunStatus
from qinglong.operations.reads import runs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--task", metavar="TASK", help="only this task's")
    parser.add_argument(
        "--status",
        type=str.lower,
        choices=[status.value for status in RunStatus],
        metavar="STATUS",
        help="one of %(choices)s",
    )
    add_period(parser)
    add_limit(parser, DEFAULT_PAGE)


def run(context: Context) -> int:
    args = context.args
    if context.has_store() and args.task is not None:
        find_task(context, args.task, even_deleted=True)
    listing = Listing(
        context, runs.HISTORY, "runs", args.limit, task_id=args.task, status=args.status, **read_period(context)
    )
    if args.json:
        listing.print_json()
    else:
        print_runs(listing, context.now() if context.has_store() else 0)
        listing.note_ends("No runs.")
    return 0
