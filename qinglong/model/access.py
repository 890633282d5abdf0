"""Roles, and what each may do."""

from typing import NamedTuple

_ADDED = {
    "observer": ("run.read", "task.read"),
    "viewer": ("artifact.read",),
    "operator": ("run.start", "run.stop", "run.retry"),
    "admin": ("task.write", "secret.manage", "approval.decide", "audit.read"),
}
ROLES = tuple(_ADDED)
PERMISSIONS = {
    role: tuple(permission for lower in ROLES[: rank + 1] for permission in _ADDED[lower])
    for rank, role in enumerate(ROLES)
}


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
