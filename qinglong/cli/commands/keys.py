"""keys: rotate the ring that seals secrets and tokens."""

import argparse

from qinglong.cli.commands.secret import _nodes_lacking, require_shared_key
from qinglong.cli.context import Context
from qinglong.cli.lookup import answer, require_store
from qinglong.model.errors import ConflictError
from qinglong.model.text import counted
from qinglong.store.base import Store
from qinglong.store.reads import access, owners


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="rotate|reseal")
    actions.add_parser("rotate", help="add a key, and move the secrets to it")
    actions.add_parser("reseal", help="finish a rotation: move the secrets to the newest key")


def run(context: Context) -> int:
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
