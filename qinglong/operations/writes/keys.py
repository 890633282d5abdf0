"""The key ring. These are for the owner alone, and have no route."""

from qinglong.maintenance import rotation
from qinglong.model.shapes import Json
from qinglong.operations.operation import Call, Operation


def _reseal(call: Call) -> Json:
    resealed = rotation.reseal(call.tx, call.installation)
    call.touch("key", resealed.key_id)
    return {
        "status": "pending" if resealed.nodes_lacking else "sealed",
        "keyId": resealed.key_id,
        "resealed": resealed.secret_count,
        "nodesLacking": resealed.nodes_lacking,
        "lostKeyIds": resealed.lost_key_ids,
    }


def _rotate(call: Call) -> Json:
    rotation.add_key(call.tx, call.installation)
    return _reseal(call)


ROTATE = Operation(
    name="keys.rotate",
    summary="Add a key, and move the secrets to it.",
    permission="store.manage",
    handler=_rotate,
    changes=True,
)
RESEAL = Operation(
    name="keys.reseal",
    summary="Move the secrets to the newest key.",
    permission="store.manage",
    handler=_reseal,
    changes=True,
    needs_key=True,
)
