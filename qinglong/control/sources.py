"""The salt of a source's digests. It is sealed, so that whoever lacks the keys cannot test guesses at a secret."""

from qinglong.keys.ring import KeyRing, KeyRingError
from qinglong.store.base import Transaction
from qinglong.store.reads import sources as reads
from qinglong.store.reads.sources import SourceRow
from qinglong.store.writes import access
from qinglong.store.writes import sources as writes


def with_salt(row: SourceRow, keys: KeyRing, project: str, name: str, salt: bytes) -> SourceRow:
    key_id, sealed = keys.seal(salt, f"source {project} {name}") if salt else (None, None)
    return row._replace(key_id=key_id, sealed_salt=sealed)


def salt_of(row: SourceRow, keys: KeyRing, project: str, name: str) -> bytes | None:
    """Empty if the source has no salt, and None if its key is lost."""
    if row.key_id is None or row.sealed_salt is None:
        return b""
    # With no keys at all, this is more likely the wrong machine than a loss.
    keys.active_id()
    try:
        return keys.unseal(row.key_id, row.sealed_salt, f"source {project} {name}")
    except KeyRingError:
        return None


def reseal_all(tx: Transaction, keys: KeyRing) -> None:
    for project, name in reads.under_other_keys(tx, keys.active_id()):
        access.lock_project(tx, project)
        if (row := reads.source(tx, project, name)) and (salt := salt_of(row, keys, project, name)):
            writes.put_source(tx, project, name, with_salt(row, keys, project, name, salt))
