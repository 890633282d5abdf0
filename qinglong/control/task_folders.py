"""Keep what a sandboxed job may change apart from the store, and from what runs with no sandbox.

This goes by the text of paths, and so refuses a plain mistake early. The executor follows links, on its own host.
"""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping

from qinglong.model.confinement import is_relative
from qinglong.model.fields import DefinitionError
from qinglong.model.task import DamagedTaskError, StepSpec, Task, full_path, load_task
from qinglong.process.scripts import named_scripts
from qinglong.store.base import Reader
from qinglong.store.folder import DataFolder
from qinglong.store.places import projects_folder
from qinglong.store.reads import definitions, tasks
from qinglong.store.sql import Row


def own_folders(task: Task) -> set[str]:
    """Where its sandbox may write, apart from the project's folder."""
    return {path for step in task.steps.values() if step.sandbox for path in _paths(step, ".", *step.sandbox.write)}


def _paths(step: StepSpec, *written: str) -> list[str]:
    """Each in full, as seen from the step's workdir. Those in the project's folder are left out."""
    paths = (full_path(step.workdir, path) for path in written)
    return [os.path.normpath(os.path.expanduser(path)) for path in paths if not is_relative(path)]


def enclosing(path: str, folders: Collection[str]) -> str | None:
    """The one of the folders that holds the path, or is the path."""
    while path not in folders:
        if (parent := os.path.dirname(path)) == path:
            return None
        path = parent
    return path


def check(db: Reader, folder: DataFolder, keys_path: str, changed: Mapping[str, Task]) -> None:
    """`changed` holds the tasks that have just been stored."""
    private_paths = (folder.path, os.path.abspath(keys_path))
    for task_id, task in changed.items():
        _check_store_is_hidden(task_id, task, private_paths)
    # A folder that becomes writable may hold the script of any task, in any project.
    opens_folders = any(map(own_folders, changed.values()))
    _check_scripts(db, folder, _load(db, definitions.all_current(db)) if opens_folders else changed.items())


def _check_store_is_hidden(task_id: str, task: Task, private_paths: Collection[str]) -> None:
    for key, step in task.steps.items():
        if step.sandbox is None or not step.run:
            continue
        given = set(_paths(step, ".", *step.sandbox.read, *step.sandbox.write))
        for private in private_paths:
            if folder := enclosing(private, given):
                raise DefinitionError(
                    ("tasks", task_id),
                    f"the sandbox of step '{key}' would take in {folder}, which holds {private}. "
                    'Name a narrower folder, or set workdir = "@project".',
                )


def writers(db: Reader) -> dict[str, tuple[str, Task]]:
    """Each folder of the owner's that a sandboxed job may write to, with one such task and its id."""
    found = _load(db, definitions.with_own_folders(db))
    return {folder: (task_id, task) for task_id, task in found for folder in own_folders(task)}


def _check_scripts(db: Reader, folder: DataFolder, checked: Iterable[tuple[str, Task]]) -> None:
    """Refuse a script that runs with no sandbox, and that a sandboxed job could rewrite."""
    writable = {path: f"the sandboxed task '{task_id}'" for path, (task_id, _) in writers(db).items()}
    writable[projects_folder(folder)] = "admins and sandboxed jobs"
    for task_id, task in checked:
        for step in task.steps.values():
            if step.sandbox or not step.run:
                continue
            for script in _paths(step, *(script.name for script in named_scripts(step.run))):
                if place := enclosing(script, writable):
                    raise DefinitionError(
                        ("tasks", task_id),
                        f"has no sandbox, and runs a script in {place}, where {writable[place]} may write. "
                        "Give it a sandbox, or keep the two in different folders.",
                    )


def _load(db: Reader, rows: Iterable[Row]) -> Iterator[tuple[str, Task]]:
    for project, task_id, revision in rows:
        try:
            yield task_id, load_task(tasks.definition_text(db, project, task_id, revision))
        except DamagedTaskError:
            # It cannot run, and must not keep other tasks from being stored.
            continue
