"""token, project and audit: who may do what, and who did."""

import argparse

from qinglong.cli.arguments import add_limit
from qinglong.cli.context import Context, audit_as_owner
from qinglong.cli.lookup import Listing, answer, require_store, store_or_note
from qinglong.cli.terminal import DIM, local_time, note, print_json, status_cell, table
from qinglong.model.access import ROLES
from qinglong.model.errors import InputError, NotFoundError, suggestion
from qinglong.model.limits import DEFAULT_PAGE
from qinglong.model.shapes import NEW_ID
from qinglong.model.units import parse_duration
from qinglong.store.reads import access


def token_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="create|list|revoke")
    create = actions.add_parser("create", help="print a new token, once")
    create.add_argument("--role", required=True, type=str.lower, choices=ROLES, help="each adds to the one before")
    create.add_argument("--name", help="to list and revoke it by")
    create.add_argument("--expires", metavar="TIME", help="like 90d or 12h (default: never)")
    actions.add_parser("list", help="list the tokens that are not revoked")
    actions.add_parser("revoke", help="end a token at once").add_argument("name", metavar="NAME")


def token(context: Context) -> int:
    return {"create": _create_token, "list": _list_tokens, "revoke": _revoke_token}[context.args.action](context)


def create_token(context: Context, role: str, name: str | None, expires: str | None) -> tuple[str, str]:
    """The token's name, and the token."""
    from qinglong.cli.secrets import require_shared_key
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


def project_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="create|list|archive")
    actions.add_parser("create", help="add a project").add_argument("name", metavar="NAME")
    actions.add_parser("list", help="list the projects")
    actions.add_parser("archive", help="allow only reads, for good").add_argument("name", metavar="NAME")


def project(context: Context) -> int:
    if context.args.action == "list":
        return _list_projects(context)
    from qinglong.store.writes import access as writes

    name, creating = context.args.name, context.args.action == "create"
    NEW_ID.check(name, "A project's id")
    store = context.open_store("create", keys=False) if creating else require_store(context)
    with store.transaction() as tx:
        if creating:
            status = "created" if writes.create_project(tx, name) else "already_created"
        elif access.project_status(tx, name) is None:
            hint = suggestion(name, [row[0] for row in access.projects(tx)])
            raise NotFoundError(f"There is no project {name}.{hint}")
        else:
            status = "archived" if writes.archive_project(tx, name) else "already_archived"
        audit_as_owner(tx, name, f"project.{context.args.action}", name)
    return answer(context, {"status": status, "projectId": name}, f"Project {name} is {status.replace('_', ' ')}.")


def _list_projects(context: Context) -> int:
    store = context.existing_store() or store_or_note(context)
    rows = access.projects(store) if store else []
    if context.args.json:
        print_json({"projects": [dict(zip(("projectId", "status", "createdAtMs"), row, strict=True)) for row in rows]})
    else:
        table(("PROJECT", "STATUS", "CREATED"), [(name, status, local_time(created)) for name, status, created in rows])
    return 0


def audit_arguments(parser: argparse.ArgumentParser) -> None:
    add_limit(parser, DEFAULT_PAGE)


def audit(context: Context) -> int:
    listing = Listing(context, "audit.list", "records", context.args.limit)
    if context.args.json:
        listing.print_json()
        return 0
    rows = (
        (
            local_time(record["occurredAtMs"]),
            record["subject"] or "-",
            record["operationId"],
            status_cell(record["outcome"]),
            record.get("target", ""),
            "" if record["outcome"] == "allowed" else " ".join(record["reasons"]),
        )
        for record in listing
    )
    headings = ("TIME", "SUBJECT", "OPERATION", "OUTCOME", "TARGET", "REASONS")
    table(headings, rows, shrink=("TARGET", "REASONS"), spare=("REASONS", "TARGET"))
    listing.note_ends("No records.")
    return 0
