"""The check behind `health`. It needs no HTTP, and writes nothing."""

from qinglong.diagnosis.readiness import find_stall
from qinglong.model.errors import QinglongError
from qinglong.store.base import Store
from qinglong.store.reads import owners, tasks


def check_health(store: Store, node_name: str) -> None:
    """Raises with the cause and its fix."""
    store.check_ready()
    # Another node's being alive says nothing about this one.
    if not any(not store.clustered or server.name == node_name for server in owners.servers(store)):
        who = f"No node named {node_name}" if store.clustered else "No server"
        raise QinglongError(f"{who} is serving the store at {store.location}. Start one with 'qinglong serve'.")
    if stall := find_stall(store, tasks.earliest_firing(store)):
        raise QinglongError(f"{stall.message} {stall.fix}")
