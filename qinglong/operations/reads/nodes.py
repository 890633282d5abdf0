"""The servers of a store."""

from collections import Counter

from qinglong.model.shapes import Json
from qinglong.operations.operation import Call, Operation
from qinglong.projection.pages import present
from qinglong.store.base import Reader
from qinglong.store.reads import owners, run_attempts


def _status(db: Reader, owner: owners.Owner) -> str:
    if not db.is_alive(owner.id, owner.lease_until_ms):
        return "unresponsive"
    if owner.draining:
        return "draining"
    return "working" if owner.slots else "no_worker"


def _nodes(call: Call) -> Json:
    jobs = Counter(row[0] for row in run_attempts.slot_holders(call.db))
    servers = [owner for owner in owners.registered(call.db) if owner.serves]
    nodes = [
        present(
            id=owner.id,
            name=owner.name,
            status=_status(call.db, owner),
            jobs=jobs[owner.id],
            maxJobs=owner.slots,
            labels=owner.labels.split(),
            listen=owner.listen,
            keyIds=owner.key_ids.split(),
            startedAtMs=owner.started_at_ms,
            leaseUntilMs=owner.lease_until_ms,
        )
        for owner in sorted(servers, key=lambda owner: (owner.name, owner.started_at_ms))
    ]
    return {"nodes": nodes}


LIST = Operation(
    name="node.list",
    summary="List the servers of this store, with their jobs, labels and keys.",
    permission="store.manage",
    handler=_nodes,
)
