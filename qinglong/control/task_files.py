"""Task files against the store: what applying them would overwrite, and which tasks they no longer hold."""

import os
from collections.abc import Collection, Iterable, Mapping
from enum import StrEnum
from typing import NamedTuple

from qinglong.control import task_folders
from qinglong.control.tasks import Submitted, stored_text, text_to_store
from qinglong.model.confinement import is_confined
from qinglong.model.errors import InputError
from qinglong.model.fields import DefinitionError
from qinglong.model.limits import TASK_FILE_BYTES
from qinglong.model.task import DamagedTaskError, Task, load_definition
from qinglong.model.taskfile import STDIN, is_stream, render_toml, task_ids_in
from qinglong.store.base import Reader
from qinglong.store.folder import DataFolder
from qinglong.store.places import projects_folder
from qinglong.store.reads import definitions, tasks
from qinglong.store.reads.definitions import TaskOrigin


class Cause(StrEnum):
    #: The stored task was made or changed over HTTP.
    EDITED = "edited"
    #: It was changed over HTTP, and would be deleted for having left its file.
    EDITED_AND_GONE = "edited_and_gone"
    #: Another file still defines it.
    OTHER_FILE = "other_file"
    #: A sandboxed job may have rewritten the file.
    EXPOSED = "exposed"


class Conflict(NamedTuple):
    task_id: str
    cause: Cause
    #: The other file, or the sandboxed task.
    other: str | None = None


def moved_tasks(db: Reader, project: str, submitted: Mapping[str, Submitted]) -> dict[str, str]:
    """The submitted tasks that have left the file that last stored them, each with that file.

    It reads those files, so call it outside a transaction.
    """
    by_file: dict[str, list[str]] = {}
    for task_id, origin in definitions.origins(db, project).items():
        if origin.source and task_id in submitted and not _is_same_file(origin.source, submitted[task_id].source):
            by_file.setdefault(origin.source, []).append(task_id)
    return {task_id: source for source, ids in by_file.items() for task_id in _not_defined(source, ids)}


def _is_same_file(stored: str, given: str | None) -> bool:
    """One pipe cannot be told from another."""
    return given is not None and (stored == given or (is_stream(stored) and is_stream(given)))


def _not_defined(source: str, task_ids: list[str]) -> set[str]:
    """A file that we cannot read is taken to define them all still."""
    if is_stream(source):
        return set()
    try:
        # A FIFO with no writer would block the open.
        with open(os.open(source, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            return set(task_ids) - task_ids_in(file.read(TASK_FILE_BYTES + 1) or b"")
    except (FileNotFoundError, NotADirectoryError):
        return set(task_ids)
    except (OSError, InputError):
        return set()


def conflicts(db: Reader, project: str, submitted: Mapping[str, Submitted], moved: Mapping[str, str]) -> list[Conflict]:
    """The submitted tasks that would replace a definition that did not come from their own file."""
    found = []
    for task_id, origin in definitions.origins(db, project).items():
        if task_id not in submitted:
            continue
        given, source = submitted[task_id], origin.source
        if origin.edited or source is None:
            conflict = Conflict(task_id, Cause.EDITED)
        elif _is_same_file(source, given.source) or moved.get(task_id) == source:
            continue
        else:
            conflict = Conflict(task_id, Cause.OTHER_FILE, other=STDIN if is_stream(source) else source)
        if _differs(db, project, task_id, origin, given):
            found.append(conflict)
    return found


def _differs(db: Reader, project: str, task_id: str, origin: TaskOrigin | None, given: Submitted) -> bool:
    return origin is None or stored_text(db, project, task_id, origin.revision) != text_to_store(given.definition)


def difference(db: Reader, project: str, task_id: str, given: Submitted | None) -> list[str]:
    """The lines of a unified diff from the stored task to the file's, if that has it."""
    from difflib import unified_diff

    def lines(text: str) -> list[str]:
        try:
            return render_toml(load_definition(text)).split("\n")
        except DamagedTaskError:
            return []

    row = tasks.find(db, project, task_id)
    stored = stored_text(db, project, task_id, row.revision) if row and not row.deleted else ""
    in_file = lines(text_to_store(given.definition)) if given else []
    return list(unified_diff(lines(stored), in_file, "stored", "file", n=2, lineterm=""))


def check_sources(folder: DataFolder, submitted: Mapping[str, Submitted]) -> None:
    """An admin can rewrite a file in a project's folder, so it may hold only what an admin may store."""
    projects = {os.path.realpath(projects_folder(folder))}
    sources = {given.source for given in submitted.values()}
    exposed = {source for source in sources if source and task_folders.enclosing(source, projects)}
    for task_id, given in submitted.items():
        if given.source in exposed and not is_confined(Task(given.definition)):
            raise DefinitionError(
                ("tasks", task_id),
                "admins and sandboxed jobs may write to this file, so its tasks need sandbox = true and "
                'workdir = "@project". Or move the file out of the project\'s folder.',
            )


def exposed_files(db: Reader, sources: Iterable[str]) -> dict[str, tuple[str, Task]]:
    """The files that a stored task's sandbox may rewrite, each with that task and its id."""
    writers = task_folders.writers(db)
    return {source: writers[folder] for source in sources if (folder := task_folders.enclosing(source, writers))}


def escapes(db: Reader, project: str, submitted: Mapping[str, Submitted]) -> list[Conflict]:
    """The changes by which a sandboxed job that rewrote a task file would get more than its own sandbox."""
    exposed = exposed_files(db, {given.source for given in submitted.values() if given.source})
    origins = definitions.origins(db, project) if exposed else {}
    held = {source: _reach(writer) for source, (_, writer) in exposed.items()}
    return [
        Conflict(task_id, Cause.EXPOSED, other=exposed[given.source][0])
        for task_id, given in submitted.items()
        if given.source in exposed
        and not _reach(Task(given.definition)) <= held[given.source]
        and _differs(db, project, task_id, origins.get(task_id), given)
    ]


def _reach(task: Task) -> set[tuple[object, ...]]:
    return {(step.sandbox, step.workdir, step.user, step.task) for step in task.steps.values()}


def left_behind(db: Reader, project: str, files: Collection[str], submitted: Collection[str]) -> list[str]:
    """The tasks that came from these files, and are not submitted now."""
    origins = definitions.origins(db, project) if files else {}
    return [task_id for task_id, origin in origins.items() if origin.source in files and task_id not in submitted]


def edited_among(db: Reader, project: str, to_delete: Collection[str]) -> list[Conflict]:
    origins = definitions.origins(db, project) if to_delete else {}
    return [Conflict(task_id, Cause.EDITED_AND_GONE) for task_id in to_delete if origins[task_id].edited]


def stored_files(db: Reader, project: str) -> dict[str, list[str]]:
    """Each file that tasks came from, with their ids."""
    by_file: dict[str, list[str]] = {}
    for task_id, origin in definitions.origins(db, project).items():
        if origin.source and not is_stream(origin.source):
            by_file.setdefault(origin.source, []).append(task_id)
    return dict(sorted(by_file.items()))


def is_missing(path: str, shared_store: bool = False) -> bool:
    """A `shared_store` also has the files of other hosts, so there a file counts only if its folder is here."""
    return _is_gone(path) and not (shared_store and _is_gone(os.path.dirname(path)))


def _is_gone(path: str) -> bool:
    """A file that we are not allowed to see is not gone."""
    try:
        os.stat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False
