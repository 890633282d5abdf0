"""nodes: who serves this store, and how busy each is."""

import argparse
from collections import Counter

from qinglong.cli.context import Context
from qinglong.cli.lookup import store_or_note
from qinglong.cli.output.terminal import GREEN, RED, YELLOW, Cell, note, print_json, relative, table
from qinglong.model.shapes import Json
from qinglong.projection.pages import present
from qinglong.store.base import Store
from qinglong.store.reads import owners, runs

_COLOURS = {"working": GREEN, "no_worker": YELLOW, "unresponsive": RED}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = "List the servers of this store, with their jobs, labels and keys."


def run(context: Context) -> int:
    store = store_or_note(context)
    found = _describe(store) if store else []
    if context.args.json:
        print_json({"nodes": found})
    elif store and found:
        headings = ("NODE", "STATUS", "JOBS", "LABELS", "LISTENS ON", "KEYS", "STARTED")
        table(headings, [_line(node, store.now()) for node in found], shrink=["KEYS", "LABELS"], spare=["STARTED"])
    elif store:
        note(f"No server is serving the store at {store.location}. Start one with 'qinglong serve'.")
    return 0


def _describe(store: Store) -> list[Json]:
    jobs = Counter(row[0] for row in runs.running_attempts(store))
    return [
        present(
            id=owner.id,
            name=owner.name,
            status=_status(store, owner),
            jobs=jobs[owner.id],
            maxJobs=owner.slots,
            labels=owner.labels.split(),
            listen=owner.listen,
            keyIds=owner.key_ids.split(),
            startedAtMs=owner.started_at_ms,
            leaseUntilMs=owner.lease_until_ms,
        )
        for owner in sorted(owners.registered(store), key=lambda owner: (owner.name, owner.started_at_ms))
        if owner.serves
    ]


def _status(store: Store, owner: owners.Owner) -> str:
    if not store.is_alive(owner.id, owner.lease_until_ms):
        return "unresponsive"
    return "working" if owner.slots else "no_worker"


def _line(node: Json, now: int) -> list[Cell]:
    return [
        node["name"],
        [(node["status"], _COLOURS[node["status"]])],
        f"{node['jobs']}/{node['maxJobs']}",
        " ".join(node["labels"]),
        node.get("listen", ""),
        " ".join(node["keyIds"]),
        relative(node["startedAtMs"], now),
    ]
