"""approve: let a step that waits for approval succeed."""

import argparse

from qinglong.cli.context import Context
from qinglong.cli.lookup import RUN_HELP, find_run, find_step
from qinglong.cli.output.notes import answer
from qinglong.operations.writes import runs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help=RUN_HELP)
    parser.add_argument("step", metavar="STEP")


def run(context: Context) -> int:
    return decide(context, approved=True)


def decide(context: Context, approved: bool) -> int:
    run_id = find_run(context, context.args.run)
    step = find_step(context, run_id, context.args.step)
    reply = context.perform(runs.DECIDE, {"decision": "approve" if approved else "reject"}, runId=run_id, stepKey=step)
    already = "already " if reply["status"] == "already_decided" else ""
    return answer(context, reply, f"Step {step} of run {run_id} is {already}{'approved' if approved else 'rejected'}.")
