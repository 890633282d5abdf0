"""Key rotation: add a key to the ring, and move the secrets to it once every live node has it."""

from typing import NamedTuple

from qinglong.control import secrets, sources
from qinglong.installation import Installation
from qinglong.model.errors import ConflictError
from qinglong.store.base import Transaction
from qinglong.store.reads import access, owners


class Resealed(NamedTuple):
    key_id: str
    secret_count: int
    #: While there are any, the secrets stay under their old keys.
    nodes_lacking: list[str]
    #: Keys that secrets or tokens use, and that the ring does not have.
    lost_key_ids: list[str]


def add_key(tx: Transaction, installation: Installation) -> None:
    keys, folder = installation.keys, installation.folder
    nodes = owners.servers(tx) if tx.store.clustered else []
    if missing := sorted({key_id for node in nodes for key_id in node.key_ids.split()} - keys.keys().keys()):
        raise ConflictError(
            f"Live nodes hold key {', '.join(missing)}, which {keys.path} lacks. Rotate the file that they use."
        )
    folder.create(database=False)
    with folder.locked():
        keys.add_key()


def reseal(tx: Transaction, installation: Installation) -> Resealed:
    keys = installation.keys
    key_id = keys.active_id()
    lacking = installation.nodes_lacking(tx, key_id)
    moved = 0
    if not lacking:
        moved = secrets.reseal_all(tx, keys)
        sources.reseal_all(tx, keys)
    lost = sorted(access.keys_in_use(tx) - keys.keys().keys())
    return Resealed(key_id=key_id, secret_count=moved, nodes_lacking=lacking, lost_key_ids=lost)
