"""project: create, list and archive projects."""

import argparse

from qinglong.cli.context import Context, audit_as_owner
from qinglong.cli.lookup import answer, require_store, store_or_note
from qinglong.cli.output.terminal import local_time, print_json, table
from qinglong.model.errors import NotFoundError, suggestion
from qinglong.model.shapes import NEW_ID
from qinglong.store.reads import access


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="create|list|archive")
    actions.add_parser("create", help="add a project").add_argument("name", metavar="NAME")
    actions.add_parser("list", help="list the projects")
    actions.add_parser("archive", help="allow only reads, for good").add_argument("name", metavar="NAME")


def run(context: Context) -> int:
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
