"""subscriptions: list them, or show one with what its last update brought."""

import argparse

from qinglong.cli.context import Context
from qinglong.cli.output.listing import Listing
from qinglong.cli.output.table import Cell, table
from qinglong.cli.output.terminal import RED, explain, print_json, relative, say
from qinglong.model.shapes import Json
from qinglong.model.text import command
from qinglong.operations.reads import subscriptions
from qinglong.sources.subscription import report

_SHOWN = "url branch include exclude helpers secrets pip npm proxy credential schedule folder"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", nargs="?", help="show this one's settings and last update")


def run(context: Context) -> int:
    if context.args.name:
        return _show(context)
    listing = Listing(context, subscriptions.LIST, "subscriptions")
    if context.args.json:
        listing.print_json()
        return 0
    found = list(listing)
    now = context.now() if found else 0
    table(("NAME", "TASKS", "COMMIT", "UPDATED", "NEXT SYNC", "URL"), (_row(each, now) for each in found))
    listing.note_ends(f"There are none. '{command('subscribe URL', context.project())}' adds one.")
    for each in found:
        _note_failure(context, each)
    return 0


def _row(subscription: Json, now: int) -> tuple[Cell, ...]:
    return (
        subscription["name"],
        str(subscription["tasks"]),
        subscription.get("commit", "")[:12] + (" pinned" if subscription["pinned"] else ""),
        relative(subscription["updatedAtMs"], now) if "updatedAtMs" in subscription else "never",
        relative(subscription["nextSyncAtMs"], now) if "nextSyncAtMs" in subscription else "by hand",
        subscription["url"],
    )


def _note_failure(context: Context, subscription: Json) -> None:
    if subscription["failing"]:
        why = command(f"why {subscription['name']}", context.project())
        explain(f"The last sync of {subscription['name']} failed. See '{why}'.", RED)


def _show(context: Context) -> int:
    reply = context.perform(subscriptions.GET, subscription=context.args.name)
    if context.args.json:
        print_json(reply)
        return 0
    subscription = reply["subscription"]
    for key in _SHOWN.split():
        if value := subscription.get(key):
            say(f"{key:<11}{', '.join(value) if isinstance(value, list) else value}")
    say(f"{'sandbox':<11}{'yes' if subscription['sandbox'] else 'no'}")
    if "report" in reply:
        say("")
        for line in report.lines(reply["report"], context.project()):
            say(line)
    _note_failure(context, subscription)
    return 0
