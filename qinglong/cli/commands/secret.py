"""secret: values that nothing prints."""

import argparse
import sys

from qinglong.cli.arguments import whole_number
from qinglong.cli.context import Context
from qinglong.cli.lookup import Listing, answer, require_store
from qinglong.cli.output.terminal import local_time, table
from qinglong.model.errors import ConflictError, InputError
from qinglong.model.limits import VARIABLE_BYTES
from qinglong.model.variables import check_name, check_variable
from qinglong.store.base import Store
from qinglong.store.reads import owners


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
    from qinglong.control import secrets

    name, item, project = context.args.name, context.args.item, context.project()
    if context.args.value or "=" in name:
        raise InputError("A value on the command line would show in ps and in history. Pipe it in, or let it prompt.")
    check_name(name)
    value = _read_value(name)
    if item:
        require_store(context)
    require_shared_key(context)
    with context.change("secret.put", name) as tx:
        secrets.put(tx, context.keys, project, name, value, item)
    return answer(context, {"status": "stored", "name": name}, f"Secret {name} is stored.")


def _list(context: Context) -> int:
    listing = Listing(context, "secret.list", "secrets")
    if context.args.json:
        listing.print_json()
    else:
        table(("NAME", "UPDATED"), ((each["name"], local_time(each["updatedAtMs"])) for each in listing))
        listing.note_ends("No secrets.")
    return 0


def _delete(context: Context) -> int:
    from qinglong.control import secrets

    check_name(name := context.args.name)
    require_store(context)
    with context.change("secret.delete", name, even_archived=True) as tx:
        secrets.delete(tx, context.project(), name)
    return answer(context, {"status": "deleted", "name": name}, f"Secret {name} is deleted.")


def _nodes_lacking(store: Store, key_id: str | None) -> str:
    """Their names. A Local server reads the very file that we do."""
    nodes = owners.servers(store) if store.clustered else []
    return ", ".join(sorted(node.name for node in nodes if key_id not in node.key_ids.split()))


def require_shared_key(context: Context) -> None:
    """Open the store for making a token or a secret that every live node can use."""
    store = context.open_store("create", keys=False)
    ring, path = context.keys.keys(), context.keys.path
    if not ring and store.clustered and any(node.key_ids for node in owners.servers(store)):
        raise ConflictError(f"There are no keys at {path}. Copy the nodes' key file there, or name it with --keys.")
    context.open_store("create")
    if nodes := _nodes_lacking(store, key_id := context.keys.active_id()):
        raise ConflictError(
            f"The newest key in {path} is {key_id}, which these live nodes lack: {nodes}. Give every node and this "
            "machine the same key file, and try again once 'qinglong nodes' shows the key on all of them."
        )
