"""The policy: roles, and what each may do."""

from enum import StrEnum
from typing import NamedTuple

#: The machine's owner, on the command line or with a token of this role.
OWNER = "owner"
_ADDED = {
    "observer": ("run.read", "task.read"),
    "viewer": ("artifact.read",),
    "operator": ("run.start", "run.stop", "run.retry"),
    "admin": ("task.write", "secret.manage", "approval.decide", "audit.read"),
    OWNER: ("task.unconfine", "store.manage"),
}
ROLES = tuple(_ADDED)
PERMISSIONS = {
    role: tuple(permission for lower in ROLES[: rank + 1] for permission in _ADDED[lower])
    for rank, role in enumerate(ROLES)
}
# An archived project allows only reads, and signing out. Its owner can still wind it down, and decide who reads it.
_ANYONE_MAY_WHEN_ARCHIVED = frozenset(("access.end",))
_OWNER_MAY_WHEN_ARCHIVED = _ANYONE_MAY_WHEN_ARCHIVED | frozenset(
    (
        "run.cancel",
        "secret.delete",
        "token.create",
        "token.revoke",
        "keys.rotate",
        "keys.reseal",
        "node.drain",
        "project.create",
        "project.archive",
    )
)


class Request(NamedTuple):
    """What a caller asks to be admitted for."""

    id: str
    token: str | None
    #: None stands for the token's own project.
    project: str | None
    operation: str
    permission: str
    changes: bool
    target: str | None


class Denial(StrEnum):
    OTHER_PROJECT = "other_project"
    PERMISSION_MISSING = "permission_missing"
    PROJECT_ARCHIVED = "project_archived"


def denial(request: Request, role: str, own_project: str, is_archived: bool) -> Denial | None:
    """Why a caller of this role and project may not do what it asks, if it may not."""
    if request.project not in (None, own_project):
        return Denial.OTHER_PROJECT
    if request.permission not in PERMISSIONS.get(role, ()):
        return Denial.PERMISSION_MISSING
    if request.changes and is_archived:
        allowed = _OWNER_MAY_WHEN_ARCHIVED if role == OWNER else _ANYONE_MAY_WHEN_ARCHIVED
        return None if request.operation in allowed else Denial.PROJECT_ARCHIVED
    return None
