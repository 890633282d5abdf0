"""Secrets: encrypted at rest, and bound to their project and name."""

from qinglong.keys.ring import KeyRing
from qinglong.model.errors import InputError, NotFoundError, suggestion
from qinglong.model.variables import check_variable
from qinglong.store.base import Reader, Transaction
from qinglong.store.reads import access as reads
from qinglong.store.writes import access


def _context(project: str, name: str) -> str:
    return f"secret {name} of {project}"


def reveal(db: Reader, keys: KeyRing, project: str, name: str) -> str | None:
    row = reads.sealed_secret(db, project, name)
    return keys.unseal(row[0], row[1], _context(project, name)).decode() if row else None


def put(tx: Transaction, keys: KeyRing, project: str, name: str, value: str, item: int | None = None) -> None:
    """With `item`, replace only that one of the &-separated items, counted from 1; one past the last adds one."""
    access.lock_project(tx, project)
    if item is not None:
        items = [each for each in (reveal(tx, keys, project, name) or "").split("&") if each]
        if not 1 <= item <= len(items) + 1:
            raise InputError(f"The secret {name} has {len(items)} items, so item {item} cannot be set.")
        if not value or "&" in value:
            raise InputError("One item can be neither empty nor hold a '&'. Set the whole secret instead.")
        items[item - 1 : item] = [value]
        value = "&".join(items)
    check_variable(name, value)
    access.put_secret(tx, project, name, *keys.seal(value.encode(), _context(project, name)))


def delete(tx: Transaction, project: str, name: str) -> None:
    if not access.delete_secret(tx, project, name):
        hint = suggestion(name, reads.secret_names(tx, project))
        raise NotFoundError(f"There is no such secret in this project.{hint}", "secret_not_found")


def reseal_all(tx: Transaction, keys: KeyRing) -> int:
    """Move every secret that the ring can read to its newest key. Returns how many were moved."""
    moved = 0
    for project, name in access.secrets_under_other_keys(tx, keys.active_id()):
        access.lock_project(tx, project)
        row = reads.sealed_secret(tx, project, name)
        if row and keys.has(row[0]):
            context = _context(project, name)
            access.reseal_secret(tx, project, name, *keys.seal(keys.unseal(row[0], row[1], context), context))
            moved += 1
    return moved
