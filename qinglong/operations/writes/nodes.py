"""Drain a server."""

from qinglong.model.errors import NotFoundError, suggestion
from qinglong.model.shapes import Json
from qinglong.operations.operation import Call, Operation
from qinglong.store.reads import owners
from qinglong.store.wakeups import CANCELS, WORK
from qinglong.store.writes import queue


def _drain(call: Call) -> Json:
    servers = owners.servers(call.tx)
    if not servers:
        return {"status": "no_server", "nodeIds": []}
    # A Local store has one server, whatever it is named.
    name = call.args.get("node") or (
        call.installation.settings.node_name if call.tx.store.clustered else servers[0].name
    )
    if not (named := [server for server in servers if server.name == name]):
        hint = suggestion(name, [server.name for server in servers]) or " 'qinglong nodes' lists them."
        raise NotFoundError(f"No running server is named {name[:130]!r}.{hint}", "node_not_found")
    asked = [server for server in named if queue.start_drain(call.tx, server.id)]
    call.touch("node", *(server.name for server in asked))
    call.tx.wake(CANCELS)
    # Other nodes may now go on with its runs.
    call.tx.wake(WORK)
    return {"status": "accepted" if asked else "already_draining", "nodeIds": [server.id for server in named]}


DRAIN = Operation(
    name="node.drain",
    summary="Make a server start nothing new, let its running jobs finish, and exit.",
    permission="store.manage",
    handler=_drain,
    changes=True,
)
