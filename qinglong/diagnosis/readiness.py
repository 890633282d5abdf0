"""Whether schedules are being fired, and if not, why. It only reads, so it answers while another process writes."""

from typing import NamedTuple

from qinglong.model.errors import QinglongError
from qinglong.model.text import one_line
from qinglong.model.units import MINUTE, SECOND, exact_duration
from qinglong.store.base import Reader, Store
from qinglong.store.folder import DataFolder
from qinglong.store.reads import owners, tasks

OVERDUE_MS = MINUTE


class Stall(NamedTuple):
    #: Names no project, path or process, so anyone may see it.
    message: str
    #: For the machine's owner.
    fix: str


def check_ready(store: Store) -> None:
    """For callers with no token: the message gives nothing away, and the rest is in the error's cause."""
    try:
        store.check_ready()
        stall = find_stall(store, tasks.earliest_firing(store))
    except QinglongError as error:
        raise QinglongError("The store would not take a write. The service's log says why.", "not_ready") from error
    if stall:
        raise QinglongError(stall.message, "not_ready") from QinglongError(stall.fix)


def find_stall(db: Reader, firing_at_ms: int | None) -> Stall | None:
    """None unless that firing is overdue."""
    if firing_at_ms is None or (late_ms := db.now() - firing_at_ms) < OVERDUE_MS:
        return None
    if (cause := _cause(db)) is None:
        return None
    overdue = exact_duration(late_ms - late_ms % SECOND)
    return Stall(message=f"A firing is {overdue} overdue: {cause.message}.", fix=cause.fix)


def _cause(db: Reader) -> Stall | None:
    if not (servers := owners.servers(db)):
        return Stall("no server is running", "Start one with 'qinglong serve'.")
    if isinstance(db, Store):
        found = _cluster_cause(db) if db.clustered else _local_cause(DataFolder(db.location))
        if found:
            return found
    if all(0 <= db.now() - server.started_at_ms < OVERDUE_MS for server in servers):
        # It has just started, and is still working through what came due while it was down.
        return None
    return Stall("the server is not making progress", "Read the service's log, and restart it if it is stuck.")


def _local_cause(folder: DataFolder) -> Stall | None:
    from qinglong.store import holders

    server, writer = holders.local_server(folder), holders.local_writer(folder)
    if server and _process(server).is_stopped:
        return Stall("the server's process has been stopped by a signal", f"Let it go on with 'kill -CONT {server}'.")
    if writer and writer != server:
        fix = f"It is process {writer} ({_process(writer).name}). Let it finish, or end it."
        return Stall("another process holds the store's write lock", fix)
    return None


def _cluster_cause(store: Store) -> Stall | None:
    from qinglong.store import holders

    if session := holders.cluster_writer(store):
        fix = f"Let it finish, or end it with 'SELECT pg_terminate_backend({session})'."
        return Stall("another session holds a lock in the database", fix)
    return None


class _Process(NamedTuple):
    name: str
    is_stopped: bool


def _process(pid: int) -> _Process:
    try:
        with open(f"/proc/{pid}/stat", errors="replace") as file:
            name, _, fields = file.read().partition("(")[2].rpartition(") ")
    except OSError:
        return _Process(name="unknown", is_stopped=False)
    # The state is T after a stop signal, and t under a debugger.
    return _Process(name=one_line(name, 64), is_stopped=fields.startswith(("T", "t")))
