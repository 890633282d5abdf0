"""alerts: list, add, test and remove the places that alerts go to."""

import argparse
import sys

from qinglong.cli.context import Context
from qinglong.cli.output.listing import Listing
from qinglong.cli.output.notes import answer
from qinglong.cli.output.table import Cell, table
from qinglong.cli.output.terminal import GREEN, RED, explain, print_json, relative, say
from qinglong.model.errors import ConflictError, InputError
from qinglong.model.limits import VARIABLE_BYTES
from qinglong.model.shapes import Json
from qinglong.model.text import command
from qinglong.model.variables import check_name
from qinglong.operations.reads import alerts as alert_reads


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="add|test|remove")
    add = actions.add_parser("add", help="test a URL from stdin or a prompt, and make it a default")
    add.add_argument("name", metavar="NAME", help="the secret to keep it in")
    add.add_argument("url", nargs="*", help=argparse.SUPPRESS)
    add.add_argument("--with-output", action="store_true", help="send the masked end of a failed step's log too")
    actions.add_parser("test", help="send a test to one, or to all").add_argument("name", metavar="NAME", nargs="?")
    actions.add_parser("remove", help="stop sending to one").add_argument("name", metavar="NAME")
    actions.add_parser("list", help="the same as with no action")


def run(context: Context) -> int:
    return {"add": _add, "test": _test, "remove": _remove}.get(context.args.action, _list)(context)


def _how_to_add(context: Context) -> str:
    return f"No alerts are sent. '{command('alerts add PHONE', context.project())}' sets them up."


def _list(context: Context) -> int:
    listing = Listing(context, alert_reads.LIST, "receivers")
    if context.args.json:
        listing.print_json()
        return 0
    receivers = list(listing)
    now = context.now() if receivers else 0
    table(("NAME", "USED BY", "LAST DELIVERY", "UNDELIVERED", "OUTPUT"), (_row(each, now) for each in receivers))
    listing.note_ends(_how_to_add(context))
    for each in receivers:
        if "failure" in each and (each["failing"] or each["givenUp"]):
            test = command(f"alerts test {each['name']}", context.project())
            failed = f"{each['name']} failed {relative(each['failedAtMs'], now)}"
            explain(f"{failed}: {each['failure']} Try again with '{test}'.", RED)
    return 0


def _row(receiver: Json, now: int) -> tuple[Cell, ...]:
    counts = {"waiting": receiver["waiting"], "given up": receiver["givenUp"]}
    return (
        receiver["name"],
        "default" if receiver["default"] else "notify",
        relative(receiver["deliveredAtMs"], now) if "deliveredAtMs" in receiver else "never",
        [(", ".join(f"{count} {word}" for word, count in counts.items() if count), RED)],
        "sent" if receiver["withOutput"] else "",
    )


def _read_url() -> str:
    if sys.stdin.isatty():
        from qinglong.cli.prompt import ask_hidden

        content = ask_hidden("URL (not shown): ")
    else:
        content = sys.stdin.buffer.read(VARIABLE_BYTES)
    if not (url := content.decode("utf-8-sig", "surrogateescape").strip()):
        raise InputError("The URL is empty. Pipe it in, or paste it at the prompt.")
    return url


def _add(context: Context) -> int:
    from qinglong.operations.writes import alerts

    name = context.args.name
    context.project()
    if context.args.url or "://" in name:
        raise InputError("A URL on the command line would show in ps and in history. Give only a NAME, and let it ask.")
    check_name(name)
    reply = context.perform(alerts.ADD, {"url": _read_url(), "withOutput": context.args.with_output}, name=name)
    sent = f"A test was delivered to {name} ({reply['kind']})."
    return answer(context, reply, f"{sent} It now gets the alerts of every task that has no notify.")


def _test(context: Context) -> int:
    from qinglong.operations.writes import alerts

    if name := context.args.name:
        check_name(name)
    names = [name] if name else [each["name"] for each in Listing(context, alert_reads.LIST, "receivers")]
    if not names:
        raise ConflictError(_how_to_add(context))
    replies = []
    for each in names:
        replies.append(reply := context.perform(alerts.TEST, name=each))
        if context.args.json:
            continue
        if "failure" in reply:
            explain(f"{each}: not delivered. {reply['failure']}", RED)
        else:
            say(f"{each}: delivered ({reply['kind']}).", GREEN)
    if context.args.json:
        print_json(replies[0] if name else {"tests": replies})
    return int(any("failure" in reply for reply in replies))


def _remove(context: Context) -> int:
    from qinglong.operations.writes import alerts

    check_name(name := context.args.name)
    reply = context.perform(alerts.REMOVE, name=name)
    if task_ids := reply["stillNamedBy"]:
        still = f"It still gets the alerts of tasks that name it in notify: {', '.join(task_ids)}."
        return answer(context, reply, f"{name} is no longer a default. {still}")
    return answer(context, reply, f"{name} is removed, with its secret.")
