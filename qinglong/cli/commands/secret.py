"""secret: values that nothing prints."""

import argparse
import sys

from qinglong.cli.arguments import whole_number
from qinglong.cli.context import Context
from qinglong.cli.output.listing import Listing
from qinglong.cli.output.notes import answer
from qinglong.cli.output.terminal import local_time, table
from qinglong.model.errors import InputError
from qinglong.model.limits import VARIABLE_BYTES
from qinglong.model.shapes import Json
from qinglong.model.variables import check_name, check_variable
from qinglong.operations.reads import secrets as secret_reads


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="set|list|delete")
    put = actions.add_parser("set", help="store a value from stdin or a prompt")
    put.add_argument("name", metavar="NAME")
    put.add_argument("value", nargs="*", help=argparse.SUPPRESS)
    put.add_argument("--item", type=whole_number(1, 65536), metavar="N", help="replace only the Nth &-separated item")
    actions.add_parser("list", help="list the names")
    actions.add_parser("delete", help="remove a secret").add_argument("name", metavar="NAME")


def run(context: Context) -> int:
    return {"set": _set, "list": _list, "delete": _delete}[context.args.action](context)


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


def _set(context: Context) -> int:
    from qinglong.operations.writes import secrets

    name, item = context.args.name, context.args.item
    context.project()
    if context.args.value or "=" in name:
        raise InputError("A value on the command line would show in ps and in history. Pipe it in, or let it prompt.")
    check_name(name)
    body: Json = {"value": _read_value(name)}
    if item:
        context.installation.require_store()
        body["item"] = item
    return answer(context, context.perform(secrets.PUT, body, name=name), f"Secret {name} is stored.")


def _list(context: Context) -> int:
    listing = Listing(context, secret_reads.LIST, "secrets")
    if context.args.json:
        listing.print_json()
    else:
        table(("NAME", "UPDATED"), ((each["name"], local_time(each["updatedAtMs"])) for each in listing))
        listing.note_ends("No secrets.")
    return 0


def _delete(context: Context) -> int:
    from qinglong.operations.writes import secrets

    check_name(name := context.args.name)
    return answer(context, context.perform(secrets.DELETE, name=name), f"Secret {name} is deleted.")
