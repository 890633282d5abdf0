"""Whether work gets done: a server is up, and it fires what is due."""

from collections.abc import Iterator

from qinglong.diagnosis.readiness import find_stall
from qinglong.maintenance.doctor.findings import Finding, ok, problem, warning
from qinglong.store.base import Store
from qinglong.store.reads import owners, tasks


def check(store: Store) -> Iterator[Finding]:
    if stall := find_stall(store, tasks.earliest_firing(store)):
        yield problem("server", stall.message, stall.fix)
    elif servers := owners.servers(store):
        yield ok("server", f"Served by {', '.join(server.name for server in servers)}.")
    else:
        yield warning("server", "No server is running, so no schedule fires.", "Start one: qinglong serve")
