"""Whether schedules are being fired, and if not, why. It only reads, so it answers while another process writes."""

from typing import NamedTuple

from qinglong.diagnosis.words import START_A_SERVER
from qinglong.model.errors import QinglongError
from qinglong.model.text import one_line
from qinglong.model.units import MINUTE, SECOND, exact_duration
from qinglong.store.base import Reader, Store
from qinglong.store.folder import DataFolder
from qinglong.store.reads import owners, tasks

OVERDUE_MS = MINUTE
# The store's own messages name its path.
_STORE_FAULTS = {
    "store_busy": "Another process holds the store's write lock, or its disk has stalled.",
    "store_full": "The store's disk is full.",
}


class Stall(NamedTuple):
    overdue_ms: int
    #: Names no project, path or process, so anyone may see it.
    cause: str
    #: May name a process.
    fix: str

    @property
    def message(self) -> str:
        return f"A firing is {exact_duration(self.overdue_ms // SECOND * SECOND)} overdue: {self.cause}."


def check_ready(store: Store) -> None:
    """For callers with no token: the message gives nothing away, and the rest is in the error's cause."""
    try:
        store.check_ready()
        stall = find_stall(store, tasks.earliest_firing(store))
    except QinglongError as error:
        cause = _STORE_FAULTS.get(error.code, "The store would not take a write.")
        raise QinglongError(f"{cause} The service's log says more.", "not_ready") from error
    if stall:
        raise QinglongError(stall.message, "not_ready") from QinglongError(stall.fix)


def find_stall(db: Reader, due_at_ms: int | None) -> Stall | None:
    """Why a firing or a step that was due at that time is still waiting. None unless it is overdue."""
    if due_at_ms is None or (overdue_ms := db.now() - due_at_ms) < OVERDUE_MS:
        return None
    if not (servers := owners.servers(db)):
        return Stall(overdue_ms, cause="no server is running", fix=START_A_SERVER)
    if isinstance(db, Store):
        stall = _in_cluster(db, overdue_ms) if db.clustered else _on_local(DataFolder(db.location), overdue_ms)
        if stall:
            return stall
    if all(0 <= db.now() - server.started_at_ms < OVERDUE_MS for server in servers):
        # It has just started, and is still working through what came due while it was down.
        return None
    fix = "Read the service's log, and restart it if it is stuck."
    return Stall(overdue_ms, cause="the server is not making progress", fix=fix)


def _on_local(folder: DataFolder, overdue_ms: int) -> Stall | None:
    from qinglong.store import holders

    server, writer = holders.local_server(folder), holders.local_writer(folder)
    if server and _process(server).is_stopped:
        fix = f"Let it go on with 'kill -CONT {server}'."
        return Stall(overdue_ms, cause="the server's process has been stopped by a signal", fix=fix)
    if writer and writer != server:
        fix = f"It is process {writer} ({_process(writer).name}). Let it finish, or end it."
        return Stall(overdue_ms, cause="another process holds the store's write lock", fix=fix)
    return None


def _in_cluster(store: Store, overdue_ms: int) -> Stall | None:
    from qinglong.store import holders

    if session := holders.cluster_writer(store):
        fix = f"Let it finish, or end it with 'SELECT pg_terminate_backend({session})'."
        return Stall(overdue_ms, cause="another session holds a lock in the database", fix=fix)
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
