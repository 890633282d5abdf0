"""apply: task files into the store."""

import argparse
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from qinglong.cli.context import Context
from qinglong.cli.output.listing import Listing
from qinglong.cli.output.notes import note_if_unserved
from qinglong.cli.output.terminal import Cell, note, print_json, say, status_cell, table
from qinglong.model.errors import InputError
from qinglong.model.fields import DefinitionError
from qinglong.model.limits import TASK_FILE_BYTES, TASKS
from qinglong.model.schedule import BOOT, iso_time
from qinglong.model.shapes import Json
from qinglong.model.task import Task
from qinglong.model.taskfile import parse_task_file
from qinglong.model.text import command, counted, plain
from qinglong.operations.callers import OwnerCaller
from qinglong.operations.perform import perform
from qinglong.operations.reads import secrets
from qinglong.operations.writes import tasks

_STDIN = "/dev/stdin"


class _FileTask(NamedTuple):
    definition: Json
    source: str


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="a task file, or - for stdin")
    parser.add_argument("--dry-run", action="store_true", help="show what would change, and change nothing")
    parser.add_argument("--prune", action="store_true", help="delete tasks that came from these files and left them")


def run(context: Context) -> int:
    args = context.args
    sources = {_source(path): path for path in args.files}
    if args.prune and any(map(_is_stream, sources)):
        raise InputError("--prune goes by the name of a file, and a pipe has none. Save it as a file first.")
    submitted = _read_files(sources, context.installation.timezone)
    parsed = {task_id: Task(each.definition) for task_id, each in submitted.items()}
    context.project()
    try:
        reply = _store(context, submitted, parsed, list(sources) if args.prune else [])
    except DefinitionError as error:
        at_fault = submitted.get(error.path[1]) if len(error.path) > 1 else None
        raise InputError(f"{sources[at_fault.source]}: {error.message}" if at_fault else error.message) from None
    if args.json:
        print_json(reply)
    else:
        _print_changes(reply["changes"], parsed, args.dry_run)
    _note_unset_secrets(context, parsed)
    # `serve --apply` is about to serve the store itself.
    if not args.dry_run and args.command != "serve":
        note_if_unserved(context)
    return 0


def _source(path: str) -> str:
    """The file's own name is not resolved: a mounted ConfigMap links it to a new folder at every update."""
    folder, name = os.path.split(_STDIN if path == "-" else path)
    return plain(os.path.join(os.path.realpath(folder), name))


def _is_stream(source: str) -> bool:
    """It has no folder, and its name says nothing of which file it carries."""
    return source == _STDIN or source.startswith("/proc/")


def _read_files(sources: Mapping[str, str], timezone: str) -> dict[str, _FileTask]:
    submitted: dict[str, _FileTask] = {}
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
                raise InputError(f"{path}: task {task_id} is also in {sources[other.source]}. Rename one.")
            submitted[task_id] = _FileTask(definition, source)
        if len(submitted) > TASKS:
            raise InputError(f"{path}: these files hold more than the limit of {TASKS:,} tasks.")
    return submitted


def _store(context: Context, submitted: Mapping[str, _FileTask], parsed: Mapping[str, Task], prune: list[str]) -> Json:
    args = {"tasks": submitted, "prune": prune, "dryRun": context.args.dry_run}
    if not context.has_store():
        if context.args.dry_run:
            return _rehearse(context, args)
        if any(task.calls or (context.settings.database and BOOT in task.schedule) for task in parsed.values()):
            # With no temporary folder to be had, the real store finds the fault instead.
            with suppress(FileNotFoundError):
                _rehearse(context, args)
    return context.perform(tasks.APPLY, **args)


def _rehearse(context: Context, args: Json) -> Json:
    """Some faults show only against a store, and a refused file must not leave a new one behind."""
    with context.installation.rehearsal() as scratch:
        return perform(OwnerCaller(scratch, context.project()), tasks.APPLY, args).body


def _next_firing(change: Json, task: Task | None) -> str:
    if task is None or not task.schedule:
        return ""
    if not change["enabled"]:
        return "disabled"
    return iso_time(change["nextFiringAtMs"], task.timezone or "UTC") if "nextFiringAtMs" in change else "at boot"


def _print_changes(changes: Sequence[Json], parsed: Mapping[str, Task], dry_run: bool) -> None:
    rows: list[list[Cell]] = []
    for change in changes:
        firing, keys = _next_firing(change, parsed.get(change["taskId"])), ", ".join(change["changedKeys"])
        rows.append([change["taskId"], status_cell(change["status"]), str(change["revision"]), firing, keys])
    table(
        ("TASK", "CHANGE", "REVISION", "NEXT FIRING", "CHANGED KEYS"), rows, shrink=["CHANGED KEYS"], spare=["REVISION"]
    )
    if not changes:
        note("There are no tasks in that. A task is a table like [tasks.hello], with a key run.")
    if dry_run:
        say("Dry run: nothing was changed.")


def _note_unset_secrets(context: Context, parsed: Mapping[str, Task]) -> None:
    known = [each["name"] for each in Listing(context, secrets.LIST, "secrets")] if context.has_store() else []
    named = {name for task in parsed.values() for name in (*task.secret_names(), *task.notify)}
    if unset := sorted(named - {"*", *known}):
        names = ", ".join(unset[:12]) + (" and more" if len(unset) > 12 else "")
        remedy = command(f"secret set {unset[0]}", context.project())
        note(f"{counted(len(unset), 'secret')} not set yet: {names}. Run '{remedy}'.")
