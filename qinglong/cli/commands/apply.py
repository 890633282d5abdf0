"""apply: task files into the store."""

import argparse
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress

from qinglong.cli.context import Context
from qinglong.cli.lookup import note_if_unserved
from qinglong.cli.output.terminal import Cell, note, print_json, say, status_cell, table
from qinglong.control import tasks
from qinglong.control.tasks import Change, Submitted
from qinglong.model.errors import InputError
from qinglong.model.fields import DefinitionError
from qinglong.model.limits import TASK_FILE_BYTES, TASKS
from qinglong.model.schedule import BOOT, iso_time
from qinglong.model.shapes import Json
from qinglong.model.task import Task
from qinglong.model.taskfile import parse_task_file
from qinglong.model.text import command, counted, plain
from qinglong.projection.pages import present
from qinglong.store.base import Rollback
from qinglong.store.reads import access
from qinglong.store.writes.access import create_project

_STDIN = "/dev/stdin"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="a task file, or - for stdin")
    parser.add_argument("--dry-run", action="store_true", help="show what would change, and change nothing")
    parser.add_argument("--prune", action="store_true", help="delete tasks that came from these files and left them")


def run(context: Context) -> int:
    args = context.args
    sources = {_source(path): path for path in args.files}
    if args.prune and any(map(_is_stream, sources)):
        raise InputError("--prune goes by the name of a file, and a pipe has none. Save it as a file first.")
    submitted = _read_files(sources, context.timezone())
    parsed = {task_id: Task(each.definition) for task_id, each in submitted.items()}
    context.project()
    try:
        changes = _store(context, submitted, parsed, list(sources) if args.prune else [])
    except DefinitionError as error:
        at_fault = submitted.get(error.path[1]) if len(error.path) > 1 else None
        raise InputError(f"{sources[at_fault.source or '']}: {error.message}" if at_fault else error.message) from None
    if args.json:
        print_json({"dryRun": args.dry_run, "changes": [_as_json(change) for change in changes]})
    else:
        _print_changes(changes, parsed, args.dry_run)
    store = context.existing_store()
    _note_unset_secrets(parsed, access.secret_names(store, context.project()) if store else [], context.project())
    # `serve --apply` is about to serve the store itself.
    if store and not args.dry_run and not os.environ.get("QINGLONG_SERVING"):
        note_if_unserved(store)
    return 0


def _source(path: str) -> str:
    """The file's own name is not resolved: a mounted ConfigMap links it to a new folder at every update."""
    folder, name = os.path.split(_STDIN if path == "-" else path)
    return plain(os.path.join(os.path.realpath(folder), name))


def _is_stream(source: str) -> bool:
    """It has no folder, and its name says nothing of which file it carries."""
    return source == _STDIN or source.startswith("/proc/")


def _read_files(sources: Mapping[str, str], timezone: str) -> dict[str, Submitted]:
    submitted: dict[str, Submitted] = {}
    for source, path in sources.items():
        try:
            with open(os.dup(0) if source == _STDIN else path, "rb") as file:
                folder = os.path.realpath("." if _is_stream(source) else os.path.dirname(path))
                definitions = parse_task_file(file.read(TASK_FILE_BYTES + 1), folder, timezone)
        except OSError as error:
            hint = f" Name the files in it, like {os.path.join(path, '*.toml')}." if os.path.isdir(path) else ""
            raise InputError(f"Cannot read {path}: {error.strerror}.{hint}") from None
        except InputError as error:
            raise InputError(f"{path}: {error.message}") from None
        for task_id, definition in definitions.items():
            if other := submitted.get(task_id):
                raise InputError(f"{path}: task {task_id} is also in {sources[other.source or '']}. Rename one.")
            submitted[task_id] = Submitted(definition, source)
        if len(submitted) > TASKS:
            raise InputError(f"{path}: these files hold more than the limit of {TASKS:,} tasks.")
    return submitted


def _store(
    context: Context, submitted: Mapping[str, Submitted], parsed: Mapping[str, Task], prune: list[str]
) -> list[Change]:
    dry_run, clustered = context.args.dry_run, bool(context.settings.database)
    if context.existing_store() is None:
        if dry_run:
            return _rehearse(submitted, clustered)
        if any(task.calls or (clustered and BOOT in task.schedule) for task in parsed.values()):
            # With no temporary folder to be had, the real store finds the fault instead.
            with suppress(FileNotFoundError):
                _rehearse(submitted, clustered)
    if not dry_run:
        context.open_store("create", keys=False)
    with suppress(Rollback), context.change("task.apply", " ".join(submitted) or None) as tx:
        changes = tasks.apply(tx, context.project(), submitted, prune)
        if dry_run:
            raise Rollback
    return changes


def _rehearse(submitted: Mapping[str, Submitted], clustered: bool) -> list[Change]:
    """Some faults show only against a store, and a refused file must not leave a new one behind."""
    from contextlib import closing
    from tempfile import TemporaryDirectory

    from qinglong.store.sqlite.store import SqliteStore

    with TemporaryDirectory() as folder, closing(SqliteStore(folder, "create")) as store, store.transaction() as tx:
        store.clustered = clustered
        create_project(tx, "rehearsal")
        return tasks.apply(tx, "rehearsal", submitted)


def _as_json(change: Change) -> Json:
    return present(
        taskId=change.task_id,
        status=change.action,
        revision=change.revision,
        changedKeys=change.changed_keys,
        enabled=change.enabled,
        nextFiringAtMs=change.next_at_ms,
    )


def _next_firing(change: Change, task: Task | None) -> str:
    if task is None or not task.schedule:
        return ""
    if not change.enabled:
        return "disabled"
    return iso_time(change.next_at_ms, task.timezone or "UTC") if change.next_at_ms else "at boot"


def _print_changes(changes: Sequence[Change], parsed: Mapping[str, Task], dry_run: bool) -> None:
    rows: list[list[Cell]] = []
    for change in changes:
        firing, keys = _next_firing(change, parsed.get(change.task_id)), ", ".join(change.changed_keys)
        rows.append([change.task_id, status_cell(change.action), str(change.revision), firing, keys])
    table(
        ("TASK", "CHANGE", "REVISION", "NEXT FIRING", "CHANGED KEYS"), rows, shrink=["CHANGED KEYS"], spare=["REVISION"]
    )
    if not changes:
        note("There are no tasks in that. A task is a table like [tasks.hello], with a key run.")
    if dry_run:
        say("Dry run: nothing was changed.")


def _note_unset_secrets(parsed: Mapping[str, Task], known: Sequence[str], project: str) -> None:
    named = {name for task in parsed.values() for name in (*task.secret_names(), *task.notify)}
    if unset := sorted(named - {"*", *known}):
        names = ", ".join(unset[:12]) + (" and more" if len(unset) > 12 else "")
        remedy = command(f"secret set {unset[0]}", project)
        note(f"{counted(len(unset), 'secret')} not set yet: {names}. Run '{remedy}'.")
