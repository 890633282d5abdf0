"""drain: stop a server without ending its jobs."""

import argparse
import os
import time

from qinglong.cli.context import Context
from qinglong.cli.lookup import live_servers
from qinglong.cli.output.notes import answer
from qinglong.cli.output.terminal import explain, note
from qinglong.model.text import counted
from qinglong.operations.writes import nodes

_POLL_SECONDS = 0.2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = "The server starts nothing new, lets running jobs finish however long they take, and exits."
    parser.add_argument("node", nargs="?", metavar="NODE", help="in a Cluster, the node's name (default: this one)")
    parser.add_argument("--detach", action="store_true", help="do not wait for the server to exit")


def run(context: Context) -> int:
    reply = context.perform(nodes.DRAIN, node=context.args.node)
    if not reply["nodeIds"]:
        return answer(context, reply, "No server is running.")
    # A job that waited for its own server would wait for ever.
    if context.args.detach or "QINGLONG_RUN_ID" in os.environ:
        return answer(context, reply, "The server is draining. It exits when its running jobs have finished.")
    try:
        _wait_for_exit(context, reply["nodeIds"])
    except KeyboardInterrupt:
        explain("The server goes on draining. 'qinglong nodes' shows how many jobs it has left.")
        return 130
    return answer(context, reply, "The server has stopped.")


def _wait_for_exit(context: Context, node_ids: list[str]) -> None:
    told = 0
    while draining := [node for node in live_servers(context) if node["id"] in node_ids]:
        jobs = sum(node["jobs"] for node in draining)
        if jobs and jobs != told:
            note(f"Waiting for {counted(jobs, 'job')} to finish.")
        told = jobs
        time.sleep(_POLL_SECONDS)
