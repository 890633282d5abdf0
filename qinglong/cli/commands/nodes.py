"""nodes: who serves this store, and how busy each is."""

import argparse

from qinglong.cli.context import Context
from qinglong.cli.output.notes import has_store_or_note
from qinglong.cli.output.table import Cell, table
from qinglong.cli.output.terminal import GREEN, RED, YELLOW, note, print_json, relative
from qinglong.model.shapes import Json
from qinglong.operations.reads import nodes

_COLOURS = {"working": GREEN, "no_worker": YELLOW, "draining": YELLOW, "unresponsive": RED}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = "List the servers of this store, with their jobs, labels and keys."


def run(context: Context) -> int:
    found = context.perform(nodes.LIST)["nodes"] if has_store_or_note(context) else []
    if context.args.json:
        print_json({"nodes": found})
    elif found:
        headings = ("NODE", "STATUS", "JOBS", "LABELS", "LISTENS ON", "KEYS", "STARTED")
        table(headings, [_line(node, context.now()) for node in found], shrink=["KEYS", "LABELS"], spare=["STARTED"])
    elif store := context.installation.existing_store():
        note(f"No server is serving the store at {store.location}. Start one with 'qinglong serve'.")
    return 0


def _line(node: Json, now: int) -> list[Cell]:
    return [
        node["name"],
        [(node["status"], _COLOURS[node["status"]])],
        str(node["jobs"]) if node["status"] == "draining" else f"{node['jobs']}/{node['maxJobs']}",
        " ".join(node["labels"]),
        node.get("listen", ""),
        " ".join(node["keyIds"]),
        relative(node["startedAtMs"], now),
    ]
