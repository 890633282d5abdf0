"""Tokens and projects. A token may end itself; the rest is for the owner alone, and has no route."""

from qinglong.control import tokens
from qinglong.model.errors import NotFoundError, suggestion
from qinglong.model.shapes import ID, Choice, Json, Record
from qinglong.operations.operation import PROJECT, Call, Operation
from qinglong.store.reads import access as access_reads
from qinglong.store.writes import access


def _create_token(call: Call) -> Json:
    role = call.args["role"]
    name = call.args.get("name") or tokens.default_name(role)
    if call.args.get("replace"):
        access.revoke_credential(call.tx, call.project, name)
    token = tokens.create(call.tx, call.keys, call.project, role, name, call.args.get("lifetimeMs"))
    call.touch("token", name)
    return {"name": name, "role": role, "token": token}


def _revoke(call: Call, name: str) -> Json:
    if (status := tokens.revoke(call.tx, call.project, name)) == "revoked":
        call.touch("token", name)
    return {"status": status, "name": name}


def _project_reply(call: Call, status: str, has_changed: bool) -> Json:
    """The record goes into the audit of the project in question."""
    call.project = call.args["name"]
    if has_changed:
        call.touch("project", call.project)
    return {"status": status if has_changed else f"already_{status}", "projectId": call.project}


def _create_project(call: Call) -> Json:
    return _project_reply(call, "created", access.create_project(call.tx, call.args["name"]))


def _archive_project(call: Call) -> Json:
    name = call.args["name"]
    if access_reads.project_status(call.db, name) is None:
        hint = suggestion(name, [row[0] for row in access_reads.projects(call.db)])
        raise NotFoundError(f"There is no project {name}.{hint}", "project_not_found")
    return _project_reply(call, "archived", access.archive_project(call.tx, name))


CREATE_TOKEN = Operation(
    name="token.create",
    summary="Create a token, which is never shown again.",
    permission="store.manage",
    handler=_create_token,
    changes=True,
    needs_key=True,
)
REVOKE_TOKEN = Operation(
    name="token.revoke",
    summary="End a token at once.",
    permission="store.manage",
    handler=lambda call: _revoke(call, call.args["name"]),
    changes=True,
)
END_OWN_ACCESS = Operation(
    name="access.end",
    summary="Revoke the token that makes this request.",
    permission="run.read",
    handler=lambda call: _revoke(call, str(call.token_name)),
    changes=True,
    method="DELETE",
    path=f"{PROJECT}/access",
    route="access_end",
    output=Record({"status": Choice("revoked", "already_revoked"), "name": ID}),
)
CREATE_PROJECT = Operation(
    name="project.create",
    summary="Add a project.",
    permission="store.manage",
    handler=_create_project,
    changes=True,
    creates_store=True,
)
ARCHIVE_PROJECT = Operation(
    name="project.archive",
    summary="Allow only reads in a project, for good.",
    permission="store.manage",
    handler=_archive_project,
    changes=True,
)
