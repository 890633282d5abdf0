"""A secret that the service itself has used stays out of every pattern, also when that use has ended."""

from qinglong.control.secret_patterns import service_secret_names
from qinglong.store.base import Transaction
from qinglong.store.reads import secrets as reads
from qinglong.store.writes import secrets as writes


def remember(tx: Transaction, project: str) -> None:
    """Call it before any change that could end such a use. The caller holds the project's lock."""
    for name in service_secret_names(tx, project) - reads.private_names(tx, project):
        # An undo could bring back one that is deleted.
        if reads.secret(tx, project, name) or reads.undo(tx, project, name):
            writes.mark_private(tx, project, name)
