"""token: create, list and revoke API tokens."""

import argparse

from qinglong.cli.context import Context
from qinglong.cli.output.notes import answer, has_store_or_note
from qinglong.cli.output.table import table
from qinglong.cli.output.terminal import DIM, local_time, note, print_json
from qinglong.model.access import ROLES
from qinglong.model.errors import InputError
from qinglong.model.shapes import NEW_ID, Json
from qinglong.model.units import parse_duration
from qinglong.operations.reads import access as access_reads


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


def create_token(context: Context, role: str, name: str | None, expires: str | None) -> Json:
    from qinglong.operations.writes import access

    if name is not None:
        NEW_ID.check(name, "A token's name")
    lifetime = None if expires is None else parse_duration(expires)
    if lifetime == 0 or (expires or "").strip().isdecimal():
        raise InputError("--expires must be longer than zero and have a unit, like 90d or 12h.")
    return context.perform(access.CREATE_TOKEN, role=role, name=name, lifetimeMs=lifetime)


def _create_token(context: Context) -> int:
    reply = create_token(context, context.args.role, context.args.name, context.args.expires)
    role, name = reply["role"], reply["name"]
    note(f"Created the {role} token {name} for project {context.project()}. It is shown only this once.")
    return answer(context, reply, reply["token"])


def _list_tokens(context: Context) -> int:
    tokens = context.perform(access_reads.TOKENS)["tokens"] if has_store_or_note(context) else []
    if context.args.json:
        print_json({"tokens": tokens})
    elif context.has_store():
        now = context.now()
        rows = [
            (token["name"], token["role"], local_time(token["createdAtMs"]), _expiry(token["expiresAtMs"], now))
            for token in tokens
        ]
        table(("NAME", "ROLE", "CREATED", "EXPIRES"), rows, spare=["CREATED"])
        if not rows:
            note("No tokens.", DIM)
    return 0


def _expiry(ends: int | None, now: int) -> str:
    return "never" if ends is None else local_time(ends) + (" (expired)" if ends <= now else "")


def _revoke_token(context: Context) -> int:
    from qinglong.operations.writes import access

    NEW_ID.check(name := context.args.name, "A token's name")
    reply = context.perform(access.REVOKE_TOKEN, name=name)
    return answer(context, reply, f"Token {name} is {reply['status'].replace('_', ' ')}.")
