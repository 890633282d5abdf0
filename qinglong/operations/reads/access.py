"""Who may do what, and who did: tokens, projects and the audit."""

from qinglong.keys.tokens import credential_id_of
from qinglong.model.access import PERMISSIONS, ROLES
from qinglong.model.shapes import BOOLEAN, COUNT, ID, TIME, Choice, Json, ListOf, Record
from qinglong.operations.operation import PROJECT, Call, Operation, projected
from qinglong.operations.reads.changes import CHANGES
from qinglong.projection import audit
from qinglong.projection.pages import present
from qinglong.store.reads import access


def _own_access(call: Call) -> Json:
    expiries = {name: expires_at_ms for name, _, _, expires_at_ms in access.tokens(call.db, call.project)}
    return present(
        projectId=call.project,
        role=call.role,
        permissions=[*PERMISSIONS[call.role]],
        archived=access.project_status(call.db, call.project) != "active",
        expiresAtMs=expiries.get(call.token_name),
        # With this, a client needs no request of its own before it can wait for changes.
        cursor=CHANGES.handler(call)["cursor"],
    )


def _tokens(call: Call) -> Json:
    fields = ("name", "role", "createdAtMs", "expiresAtMs")
    return {"tokens": [dict(zip(fields, row, strict=True)) for row in access.tokens(call.db, call.project)]}


def _find_token(call: Call) -> Json:
    token = call.args["token"]
    held = access.credential(call.db, credential_id_of(token) or "")
    if held is None or held.digest != call.keys.digest(held.key_id, token):
        return {}
    if held.project_id != call.project or held.revoked_at_ms is not None:
        return {}
    return {"name": held.name, "role": held.role, "expiresAtMs": held.expires_at_ms}


def _projects(call: Call) -> Json:
    fields = ("projectId", "status", "createdAtMs")
    return {"projects": [dict(zip(fields, row, strict=True)) for row in access.projects(call.db)]}


AUDIT = Operation(
    name="audit.list",
    summary="List the project's audit records, newest first: all, or only the changes, a task's or a subject's.",
    permission="audit.read",
    handler=projected(audit.list_audit),
    path=f"{PROJECT}/audit",
    route="audit_list",
    output=audit.AUDIT_PAGE,
    query=audit.AUDIT_QUERY,
)
OWN_ACCESS = Operation(
    name="access.get",
    summary="Say what this token may do, and give the present cursor of `changes`.",
    permission="run.read",
    handler=_own_access,
    path=f"{PROJECT}/access",
    route="access",
    output=Record(
        {
            "projectId": ID,
            "role": Choice(*ROLES),
            "permissions": ListOf(ID, 32),
            "archived": BOOLEAN,
            "expiresAtMs?": TIME,
            "cursor": COUNT,
        }
    ),
)
TOKENS = Operation(
    name="token.list",
    summary="List the project's tokens that are not revoked.",
    permission="store.manage",
    handler=_tokens,
)
FIND_TOKEN = Operation(
    name="token.find",
    summary="Describe a token, if it is one of this project's and is not revoked.",
    permission="store.manage",
    handler=_find_token,
)
PROJECTS = Operation(
    name="project.list",
    summary="List the projects.",
    permission="store.manage",
    handler=_projects,
)
