"""Create and revoke tokens."""

from qinglong.keys.ring import KeyRing
from qinglong.keys.tokens import new_token
from qinglong.model.errors import InputError, NotFoundError, suggestion
from qinglong.model.shapes import NEW_ID
from qinglong.model.units import DAY
from qinglong.store.audit import new_id
from qinglong.store.base import Transaction
from qinglong.store.reads import access as reads
from qinglong.store.writes import access

_FORGET_AFTER_MS = 30 * DAY


def default_name(role: str) -> str:
    return f"{role}-{new_id()}"


def create(tx: Transaction, keys: KeyRing, project: str, role: str, name: str, lifetime_ms: int | None) -> str:
    """The token, which is never seen again."""
    credential_id, key_id, now = new_id(), keys.active_id(), tx.now()
    NEW_ID.check(name, "A token's name")
    token = new_token(credential_id)
    access.delete_credentials_ended_before(tx, now - _FORGET_AFTER_MS)
    expires = None if lifetime_ms is None else now + lifetime_ms
    if not access.insert_credential(
        tx, credential_id, project, name, role, key_id, str(keys.digest(key_id, token)), expires
    ):
        raise InputError(f"There is already a token named {name}. Revoke it, or choose another name.")
    return token


def revoke(tx: Transaction, project: str, name: str) -> str:
    if access.revoke_credential(tx, project, name):
        return "revoked"
    if access.was_revoked(tx, project, name):
        return "already_revoked"
    hint = suggestion(name, [row[0] for row in reads.tokens(tx, project)])
    raise NotFoundError(f"There is no token of that name in this project.{hint}", "token_not_found")
