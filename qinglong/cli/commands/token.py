"""token: create, list and revoke API tokens."""

import argparse

from qinglong.cli.context import Context
from qinglong.cli.lookup import answer, require_store, store_or_note
from qinglong.cli.output.terminal import DIM, local_time, note, print_json, table
from qinglong.model.access import ROLES
from qinglong.model.errors import InputError
from qinglong.model.shapes import NEW_ID
from qinglong.model.units import parse_duration
from qinglong.store.reads import access


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="create|list|revoke")
    create = actions.add_parser("create", help="print a new token, once")
    create.add_argument("--role", required=True, type=str.lower, choices=ROLES, help="each adds to the one before")
    create.add_argument("--name", help="to list and revoke it by")
    create.add_argument("--expires", metavar="TIME", help="like 90d or 12h (default: never)")
    actions.add_parser("list", help="list the tokens that are not revoked")
    actions.add_parser("revoke", help="end a token at once").add_argument("name", metavar="NAME")


def run(context: Context) -> int:
    return {"create": _create_token, "list": _list_tokens, "revoke": _revoke_token}[context.args.action](context)


def create_token(context: Context, role: str, name: str | None, expires: str | None) -> tuple[str, str]:
    """The token's name, and the token."""
    from qinglong.cli.commands.secret import require_shared_key
    from qinglong.control import tokens

    project = context.project()
    if name is not None:
        NEW_ID.check(name, "A token's name")
    lifetime = None if expires is None else parse_duration(expires)
    if lifetime == 0 or (expires or "").strip().isdecimal():
        raise InputError("--expires must be longer than zero and have a unit, like 90d or 12h.")
    require_shared_key(context)
    name = name or tokens.default_name(role)
    # An archived project can still be read, and that takes a token.
    with context.change("token.create", name, even_archived=True) as tx:
        return name, tokens.create(tx, context.keys, project, role, name, lifetime)


def _create_token(context: Context) -> int:
    role = context.args.role
    name, secret = create_token(context, role, context.args.name, context.args.expires)
    note(f"Created the {role} token {name} for project {context.project()}. It is shown only this once.")
    return answer(context, {"name": name, "role": role, "token": secret}, secret)


def _list_tokens(context: Context) -> int:
    store = store_or_note(context)
    rows = access.tokens(store, context.project()) if store else []
    if context.args.json:
        fields = ("name", "role", "createdAtMs", "expiresAtMs")
        print_json({"tokens": [dict(zip(fields, row, strict=True)) for row in rows]})
    elif store:
        now = store.now()
        lines = [(name, role, local_time(created), _expiry(ends, now)) for name, role, created, ends in rows]
        table(("NAME", "ROLE", "CREATED", "EXPIRES"), lines, spare=["CREATED"])
        if not rows:
            note("No tokens.", DIM)
    return 0


def _expiry(ends: int | None, now: int) -> str:
    return "never" if ends is None else local_time(ends) + (" (expired)" if ends <= now else "")


def _revoke_token(context: Context) -> int:
    from qinglong.control import tokens

    NEW_ID.check(name := context.args.name, "A token's name")
    require_store(context)
    with context.change("token.revoke", name, even_archived=True) as tx:
        status = tokens.revoke(tx, context.project(), name)
    return answer(context, {"status": status, "name": name}, f"Token {name} is {status.replace('_', ' ')}.")
