"""secret: values that nothing prints, and the accounts in them."""

import argparse
import sys

from qinglong.cli.context import Context
from qinglong.cli.output.listing import Listing
from qinglong.cli.output.notes import answer
from qinglong.cli.output.table import table
from qinglong.cli.output.terminal import local_time
from qinglong.model.errors import InputError
from qinglong.model.limits import VARIABLE_BYTES
from qinglong.model.shapes import Json
from qinglong.model.text import command, counted
from qinglong.model.variables import check_label, check_name, check_variable
from qinglong.operations.operation import PATH_SHAPES, Operation
from qinglong.operations.reads import secrets as reads
from qinglong.operations.writes import secrets as writes

_ITEM_HELP = "an item's number or label"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")

    def action(name: str, summary: str) -> argparse.ArgumentParser:
        added: argparse.ArgumentParser = actions.add_parser(name, help=summary)
        added.add_argument("name", metavar="NAME")
        return added

    actions.add_parser("list", help="list the names")
    put = action("set", "store a value from stdin or a prompt")
    put.add_argument("value", nargs="*", help=argparse.SUPPRESS)
    put.add_argument("--item", metavar="ITEM", help=f"replace only this: {_ITEM_HELP}")
    action("delete", "remove a secret").add_argument("--item", metavar="ITEM", help=f"remove only this: {_ITEM_HELP}")
    action("undo", "take back the last change")
    action("items", "list a secret's items, one for each account")
    add = action("add", "add an item from stdin or a prompt")
    add.add_argument("value", nargs="*", help=argparse.SUPPRESS)
    add.add_argument("--label", metavar="LABEL", help="a name for the account")
    label = action("label", "name an item")
    label.add_argument("item", metavar="ITEM", help=_ITEM_HELP)
    label.add_argument("label", metavar="LABEL", help="'' removes the label")
    disable = action("disable", "keep an item from every job")
    disable.add_argument("item", metavar="ITEM", help=_ITEM_HELP)
    disable.add_argument("--for", dest="duration", metavar="TIME", help="enable it again after this long, like 7d")
    action("enable", "give an item to jobs again").add_argument("item", metavar="ITEM", help=_ITEM_HELP)


def run(context: Context) -> int:
    args = context.args
    context.project()
    if args.action == "list":
        return _list(context)
    if getattr(args, "value", None) or "=" in args.name:
        raise InputError("A value on the command line would show in ps and in history. Pipe it in, or let it prompt.")
    check_name(args.name)
    if getattr(args, "item", None) is not None:
        PATH_SHAPES["item"].check(args.item, "ITEM")
    # Only a first value may create the store.
    if args.action not in ("set", "add") or getattr(args, "item", None):
        context.installation.require_store()
    return _ACTIONS[args.action](context)


def _read_value(name: str) -> str:
    if sys.stdin.isatty():
        from qinglong.cli.prompt import ask_hidden

        content = ask_hidden(f"Value of {name} (not shown): ")
    else:
        content = sys.stdin.buffer.read(2 * VARIABLE_BYTES)
    # Editors and echo add the mark at the start and the one line ending. The rest is the value.
    value = content.decode("utf-8-sig", "surrogateescape")
    value = value[:-1].removesuffix("\r") if value.endswith("\n") else value
    if not value:
        raise InputError(f"The value of {name} is empty. Pipe it in, or type it at the prompt.")
    check_variable(name, value)
    return value


def _list(context: Context) -> int:
    listing = Listing(context, reads.LIST, "secrets")
    if context.args.json:
        listing.print_json()
    else:
        table(("NAME", "UPDATED"), ((each["name"], local_time(each["updatedAtMs"])) for each in listing))
        listing.note_ends("No secrets.")
    return 0


def _items(context: Context) -> int:
    # Each page decrypts the whole secret.
    listing = Listing(context, reads.ITEMS, "items", page_size=1024, name=context.args.name)
    if context.args.json:
        listing.print_json()
    else:
        table(("ITEM", "LABEL", "STATE", "UPDATED"), map(_item_row, listing))
        listing.note_ends("No items.")
    return 0


def _item_row(item: Json) -> tuple[str, ...]:
    state = "enabled" if item["enabled"] else "disabled"
    if "disabledUntilMs" in item:
        state += f" until {local_time(item['disabledUntilMs'])}"
    return str(item["number"]), item.get("label", "-"), state, local_time(item["updatedAtMs"])


def _change(context: Context, operation: Operation, body: Json | None = None, item: str | None = None) -> int:
    reply = context.perform(operation, body, name=context.args.name, item=item)
    subject = f"Secret {reply['name']}"
    if "number" in reply:
        label = f" ({reply['label']})" if "label" in reply else ""
        subject = f"Item {reply['number']}{label} of {reply['name']}"
    sentence = f"{subject} is {reply['status']}."
    if "lostLabels" in reply:
        sentence += f" It lost {counted(reply['lostLabels'], 'label')}: only --item keeps the label of a new value."
    if "lostLabels" in reply or reply["status"] == "deleted":
        undo = command(f"secret undo {reply['name']}", context.project())
        sentence += f" To take that back, run '{undo}'."
    for name in reply.get("notGrantedTo", ()):
        grant = command(f"subscribe {name} --secrets +{reply['name']}", context.project())
        sentence += f"\nThe scripts of {name} mention it. To let them have it, run '{grant}'."
    if "newBesidePanel" in reply:
        sentence += "\nTasks from QingLong 2 get only the panel's variables. To give one this, add it to its secrets."
    return answer(context, reply, sentence)


def _set(context: Context) -> int:
    body = {"value": _read_value(context.args.name)}
    return _change(context, writes.PUT, body | ({"item": context.args.item} if context.args.item else {}))


def _add(context: Context) -> int:
    if label := context.args.label:
        # Before the prompt, so that nobody pastes a value in vain.
        check_label(label.strip())
    body = {"value": _read_value(context.args.name)}
    return _change(context, writes.ADD_ITEM, body | ({"label": label} if label else {}))


def _delete(context: Context) -> int:
    item = context.args.item
    return _change(context, writes.DELETE_ITEM if item else writes.DELETE, item=item)


def _label(context: Context) -> int:
    return _change(context, writes.LABEL_ITEM, {"label": context.args.label}, context.args.item)


def _disable(context: Context) -> int:
    duration = context.args.duration
    body: Json = {"enabled": False} if duration is None else {"enabled": False, "for": duration}
    return _change(context, writes.SWITCH_ITEM, body, context.args.item)


def _enable(context: Context) -> int:
    return _change(context, writes.SWITCH_ITEM, {"enabled": True}, context.args.item)


def _undo(context: Context) -> int:
    return _change(context, writes.UNDO)


_ACTIONS = {
    "set": _set,
    "add": _add,
    "items": _items,
    "delete": _delete,
    "label": _label,
    "disable": _disable,
    "enable": _enable,
    "undo": _undo,
}
