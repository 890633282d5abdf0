"""secret and keys: values that nothing prints, and the ring that seals them."""

import argparse
import sys

from qinglong.cli.arguments import whole_number
from qinglong.cli.context import Context
from qinglong.cli.lookup import Listing, answer, require_store
from qinglong.cli.terminal import local_time, table
from qinglong.model.errors import ConflictError, InputError
from qinglong.model.limits import VARIABLE_BYTES
from qinglong.model.text import counted
from qinglong.model.variables import check_name, check_variable
from qinglong.store.base import Store
from qinglong.store.reads import access, owners


def secret_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="set|list|delete")
    put = actions.add_parser("set", help="store a value from stdin or a prompt")
    put.add_argument("name", metavar="NAME")
    put.add_argument("value", nargs="*", help=argparse.SUPPRESS)
    put.add_argument("--item", type=whole_number(1, 65536), metavar="N", help="replace only the Nth &-separated item")
    actions.add_parser("list", help="list the names")
    actions.add_parser("delete", help="remove a secret").add_argument("name", metavar="NAME")


def secret(context: Context) -> int:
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


def keys_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="rotate|reseal")
    actions.add_parser("rotate", help="add a key, and move the secrets to it")
    actions.add_parser("reseal", help="finish a rotation: move the secrets to the newest key")


def keys(context: Context) -> int:
    from qinglong.control import secrets

    store, ring = require_store(context), context.keys
    context.project()
    if context.args.action == "reseal":
        require_shared_key(context)
    else:
        _add_key(context, store)
    key_id = ring.active_id()
    lacking = _nodes_lacking(store, key_id)
    with context.change(f"keys.{context.args.action}", key_id, even_archived=True) as tx:
        moved = 0 if lacking else secrets.reseal_all(tx, ring)
    if lacking:
        sentence = (
            f"Added key {key_id}. The secrets stay under their old keys while these nodes lack it: {lacking}.\n"
            f"Copy {ring.path} to every node, then finish with 'qinglong keys reseal'."
        )
    else:
        sentence = f"The newest key is {key_id}; {counted(moved, 'secret')} moved to it. Tokens last until revoked."
    if lost := sorted(access.keys_in_use(store) - ring.keys().keys()):
        sentence += f"\nThe ring lacks key {', '.join(lost)}: set its secrets and create its tokens again."
    return answer(context, {"status": "pending" if lacking else "sealed", "keyId": key_id, "resealed": moved}, sentence)


def _add_key(context: Context, store: Store) -> None:
    held = {key_id for node in owners.servers(store) for key_id in node.key_ids.split()} if store.clustered else set()
    if missing := sorted(held - context.keys.keys().keys()):
        raise ConflictError(
            f"Live nodes hold key {', '.join(missing)}, which {context.keys.path} lacks. Rotate the file that they use."
        )
    context.folder.create(database=False)
    with context.folder.locked():
        context.keys.add_key()
