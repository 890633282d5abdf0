"""show: a run's steps and their times."""

import argparse
import sys

from qinglong.cli.context import Context
from qinglong.cli.lookup import RUN_HELP, find_run
from qinglong.cli.output.listing import Listing
from qinglong.cli.output.runs import ORIGINS, elapsed, print_steps
from qinglong.cli.output.terminal import BOLD, DIM, colour_of, local_time, paint, print_json, relative, say, wrapped
from qinglong.model.states import RunStatus
from qinglong.model.text import one_line
from qinglong.operations.reads import lookup, runs
from qinglong.operations.reads.status import DIAGNOSE_RUN


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help=RUN_HELP)


def run(context: Context) -> int:
    run_id = find_run(context, context.args.run)
    reply, listing = context.perform(runs.GET, runId=run_id), Listing(context, runs.STEPS, "steps", runId=run_id)
    steps = list(listing)
    if context.args.json:
        print_json(reply | {"steps": steps} | listing.rest)
        return 0
    run, now, diagnosis = reply["run"], context.now(), context.perform(DIAGNOSE_RUN, runId=run_id)
    nodes = {node["stepKey"]: node for node in Listing(context, runs.GRAPH, "steps", runId=run_id)}
    steps = [nodes[step["stepKey"]] | step for step in steps]
    print(paint(run["taskId"], BOLD), paint(run["status"], colour_of(run["status"])), elapsed(run, now), sep="  ")
    created = f"{local_time(run['createdAtMs'])} ({relative(run['createdAtMs'], now)})"
    revision = run["taskRevision"] + (f", commit {diagnosis['commit'][:7]}" if "commit" in diagnosis else "")
    say(f"run {run_id}, revision {revision}, {ORIGINS[run['executionOrigin']]}, {created}", DIM)
    for name, value in context.perform(lookup.GIVEN_PARAMS, runId=run_id)["params"].items():
        say(f"with {name}={one_line(value, 200)}", DIM)
    print()
    print_steps(run, sorted(steps, key=lambda step: step["position"]), now)
    if run["status"] != RunStatus.SUCCEEDED:
        say("\n" + wrapped(diagnosis["summary"], sys.stdout))
    return 0
