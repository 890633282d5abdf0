"""The packages of a project's own scripts. A task installs them, and its definition holds the lists."""

from contextlib import suppress

from qinglong.control import tasks
from qinglong.model.definition import normalise_task
from qinglong.model.errors import ConflictError
from qinglong.model.packages import INSTALL_TASK, PackageList, from_install_words, install_table, is_install
from qinglong.model.shapes import Json
from qinglong.model.states import RunStatus
from qinglong.model.task import DamagedTaskError, load_definition
from qinglong.store.base import Reader, Transaction
from qinglong.store.reads import runs as run_reads
from qinglong.store.reads import scripts as script_reads
from qinglong.store.reads import tasks as task_reads


def _definition(db: Reader, project: str) -> Json | None:
    row = task_reads.find(db, project, INSTALL_TASK)
    if row is None or row.deleted:
        return None
    with suppress(DamagedTaskError):
        definition = load_definition(tasks.stored_text(db, project, INSTALL_TASK, row.revision))
        if is_install(definition.get("run"), definition.get("sandbox")):
            return definition
    raise ConflictError(f"The install needs the task id {INSTALL_TASK}. Give that task another id.", "name_taken")


def listed(db: Reader, project: str) -> PackageList:
    """What the next change starts from. An addition that did not install is dropped, or it would fail that one too."""
    definition, row = _definition(db, project), task_reads.find(db, project, INSTALL_TASK)
    if definition is None or row is None:
        return script_reads.installed(db, project)
    last = run_reads.at(db, row.last_run_seq)
    is_dropped = last and last.finished_at_ms is not None and last.status != RunStatus.SUCCEEDED
    return from_install_words(definition["run"], with_added=not is_dropped)


def save(tx: Transaction, project: str, kept: PackageList, added: PackageList, zone: str) -> None:
    """What the user has changed in it, such as its timeout, stays."""
    table = install_table(kept, added)
    table = (_definition(tx, project) or table) | {"run": table["run"]}
    submitted = tasks.Submitted(normalise_task(INSTALL_TASK, table, None, zone), source=None)
    tasks.apply(tx, project, {INSTALL_TASK: submitted})
