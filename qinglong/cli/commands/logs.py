"""logs: a run's output."""

import argparse

from qinglong.cli.context import Context
from qinglong.cli.lookup import RUN_HELP, find_run, find_step
from qinglong.cli.output.follower import Follower
from qinglong.cli.output.terminal import explain, print_json
from qinglong.model.errors import InputError
from qinglong.model.text import command
from qinglong.operations.reads import runs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help=RUN_HELP)
    parser.add_argument("step", nargs="?", metavar="STEP", help="only this step, with its children")
    parser.add_argument("-f", "--follow", action="store_true", help="keep printing until it has ended")


def run(context: Context) -> int:
    args = context.args
    if args.json and args.follow:
        raise InputError("--json prints what is there now, so it cannot go with --follow.")
    run_id = find_run(context, args.run)
    follower = Follower(context, run_id, None if args.step is None else find_step(context, run_id, args.step))
    if args.json:
        for attempt in follower.new_attempts():
            _print_log_pages(context, run_id, attempt["id"])
    elif args.follow:
        follower.follow()
    else:
        follower.poll(last=True)
    if not follower.attempts_seen:
        subject = f"Run {run_id}" if args.step is None else f"Step {args.step}"
        explain(f"{subject} has started no command. '{command(f'show {run_id}', context.project())}' tells more.")
    return 0


def _print_log_pages(context: Context, run_id: str, attempt_id: str) -> None:
    offset = 0
    while True:
        print_json(page := context.perform(runs.LOG, runId=run_id, attemptId=attempt_id, offset=offset))
        offset = page["range"]["endExclusive"]
        if offset >= page["range"]["totalBytes"] or not page["content"]:
            return
