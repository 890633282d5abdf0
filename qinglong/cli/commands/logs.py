"""logs: a run's output, or the lines of many runs that hold a text."""

import argparse
import sys

from qinglong.cli.arguments import add_limit
from qinglong.cli.context import Context
from qinglong.cli.lookup import RUN_HELP, find_run, find_step, find_task
from qinglong.cli.output.follower import Follower, remark_on_retired
from qinglong.cli.output.job_output import AttemptLog
from qinglong.cli.output.listing import Listing
from qinglong.cli.output.terminal import DIM, explain, local_time, paint, print_json
from qinglong.cli.period import add_period, read_period
from qinglong.model.errors import InputError, NotFoundError
from qinglong.model.text import command
from qinglong.operations.reads import runs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", nargs="?", metavar="RUN", help=RUN_HELP)
    parser.add_argument("step", nargs="?", metavar="STEP", help="only this step, with its children")
    parser.add_argument("-f", "--follow", action="store_true", help="keep printing until it has ended")
    parser.add_argument("--grep", metavar="TEXT", help="find this text, in any case, in the logs of all runs")
    parser.add_argument("--task", metavar="TASK", help="with --grep: only this task's runs")
    add_period(parser)
    add_limit(parser, None)


def run(context: Context) -> int:
    args = context.args
    if args.grep is not None:
        return _grep(context)
    if given := [flag for flag in ("task", "since", "until", "limit") if getattr(args, flag) is not None]:
        raise InputError(f"--{given[0]} goes only with --grep. For one task's latest run: 'qinglong logs TASK'.")
    if args.run is None:
        raise InputError("This command needs RUN, or --grep TEXT. See 'qinglong logs --help'.")
    if args.json and args.follow:
        raise InputError("--json prints what is there now, so it cannot go with --follow.")
    run_id = find_run(context, args.run)
    follower = Follower(context, run_id, None if args.step is None else find_step(context, run_id, args.step))
    if args.json:
        for attempt in follower.new_attempts():
            _print_log_pages(context, run_id, AttemptLog(run_id, attempt))
    elif args.follow:
        follower.follow()
    else:
        follower.poll(last=True)
    if not follower.attempts_seen:
        subject = f"Run {run_id}" if args.step is None else f"Step {args.step}"
        explain(f"{subject} has started no command. '{command(f'show {run_id}', context.project())}' tells more.")
    return 0


def _grep(context: Context) -> int:
    args = context.args
    if args.follow or args.step is not None or (args.run is not None and args.task is not None):
        raise InputError("--grep takes at most one task, and neither a step nor --follow.")
    task_id = args.task if args.run is None else args.run
    if task_id is not None:
        find_task(context, task_id, even_deleted=True)
    runs.SEARCH_LOGS.query.shapes["text"].check(args.grep, "--grep")
    query = {"text": args.grep, "task_id": task_id, **read_period(context)}
    listing = Listing(context, runs.SEARCH_LOGS, "matches", args.limit, **query)
    if args.json:
        listing.print_json()
        return 0
    for match in listing:
        place = f"{local_time(match['startedAtMs'])}  {match['taskId']}  {match['runId']}  {match['stepKey']}:"
        print(paint(place, DIM), match["line"])
    sys.stdout.flush()
    listing.note_ends("No log holds that text.")
    return 0


def _print_log_pages(context: Context, run_id: str, log: AttemptLog) -> None:
    offset = 0
    while True:
        try:
            page = context.perform(runs.LOG, runId=run_id, attemptId=log.id, offset=offset)
        except NotFoundError as error:
            if error.code != "log_retired":
                raise
            remark_on_retired(log.title)
            return
        print_json(page)
        offset = page["range"]["endExclusive"]
        if offset >= page["range"]["totalBytes"] or not page["content"]:
            return
