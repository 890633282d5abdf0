"""Owners: the servers, nodes and foreground commands that execute runs."""

from typing import NamedTuple

from qinglong.store.base import Reader

#: The owner of the attempts that a backup found running.
RESTORED = "restored"


class Owner(NamedTuple):
    id: str
    name: str
    #: 0 for a foreground `run`, which takes only its own work.
    serves: int
    slots: int
    #: Labels and key ids are joined by spaces.
    labels: str
    listen: str | None
    boot: str
    key_ids: str
    started_at_ms: int
    lease_until_ms: int | None
    #: It has been asked to drain, and has no slots since.
    draining: int = 0


def registered(db: Reader) -> list[Owner]:
    sql = """SELECT id, name, serves, slots, labels, listen, boot, key_ids, started_at_ms, lease_until_ms, draining
        FROM owners ORDER BY id"""
    return [Owner(*row) for row in db.rows(sql)]


def alive(db: Reader) -> list[Owner]:
    return [owner for owner in registered(db) if db.is_alive(owner.id, owner.lease_until_ms)]


def servers(db: Reader) -> list[Owner]:
    return [owner for owner in alive(db) if owner.serves]


def is_draining(db: Reader, owner_id: str) -> bool:
    return bool(db.rows("SELECT 1 FROM owners WHERE id = ? AND draining = 1", (owner_id,)))


def are_all_draining(db: Reader) -> bool:
    """Whether there are servers, and none of them will start a job."""
    return bool(db.rows("SELECT min(draining) FROM owners WHERE serves = 1")[0][0])
