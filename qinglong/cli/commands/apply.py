"""apply: task files into the store."""

import argparse
import gc
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from qinglong.cli.context import Context
from qinglong.cli.output.listing import Listing
from qinglong.cli.output.notes import note_if_unserved
from qinglong.cli.output.table import Cell, status_cell, table
from qinglong.cli.output.terminal import note, print_json, say
from qinglong.model.confinement import is_relative
from qinglong.model.errors import InputError
from qinglong.model.fields import DefinitionError
from qinglong.model.limits import TASK_FILE_BYTES, TASKS
from qinglong.model.schedule import BOOT, iso_time
from qinglong.model.shapes import Json
from qinglong.model.task import Task
from qinglong.model.taskfile import STDIN, is_stream, parse_task_file
from qinglong.model.text import command, counted, plain, some_of
from qinglong.model.variables import is_pattern
from qinglong.operations.callers import OwnerCaller
from qinglong.operations.perform import perform
from qinglong.operations.reads import secrets
from qinglong.operations.writes import tasks
from qinglong.settings import SETTINGS_FILE

_NAMED = 10
_CAUSES = {
    "edited": "was last stored from the console or over HTTP, and differs from the file's",
    "edited_and_gone": "has left its file, but was last stored from the console or over HTTP",
    "other_file": "is already defined by {other}",
    "exposed": "would get more than the sandboxed task {other} has, and that task may have rewritten the file",
}


class _FileTask(NamedTuple):
    definition: Json
    source: str
    task: Task


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="a task file, a folder of them, or - for stdin")
    parser.add_argument("--dry-run", action="store_true", help="show what would change, and change nothing")
    parser.add_argument("--prune", action="store_true", help="delete tasks that came from these files and left them")
    parser.add_argument("--force", action="store_true", help="replace console edits, and other files' tasks")


def run(context: Context) -> int:
    # Nearly all that we make lives until the exit. Searching it for cycles, again and again, would free nothing.
    gc.disable()
    args = context.args
    context.project()
    gone = _gone_files(context) if args.prune else {}
    # With --prune, a file or folder may be gone, if tasks came from it. Any other missing path is a mistake.
    present = [path for path in args.files if os.path.exists(path) or not gone.get(path)]
    sources = {_source(file): file for path in present for file in _task_files(path)}
    if args.prune and any(map(is_stream, sources)):
        raise InputError("--prune goes by the name of a file, and a pipe has none. Save it as a file first.")
    submitted = _read_files(sources, context.installation.timezone)
    parsed = {task_id: each.task for task_id, each in submitted.items()}
    prune = [*sources, *chain.from_iterable(gone.values())] if args.prune else []
    try:
        reply = _store(context, submitted, parsed, prune)
    except DefinitionError as error:
        at_fault = submitted.get(error.path[1]) if len(error.path) > 1 else None
        raise InputError(f"{sources[at_fault.source]}: {error.message}" if at_fault else error.message) from None
    except tasks.ApplyConflictError as error:
        _note_conflicts(context, error.conflicts)
        raise
    _note_conflicts(context, reply.get("conflicts", []))
    if args.json:
        print_json(reply)
    else:
        _print_changes(reply, parsed)
    for source, task_id in reply.get("exposedFiles", {}).items():
        note(f"The sandboxed task {task_id} can rewrite {sources[source]}. Give that task a workdir of its own.")
    if left := reply.get("leftBehind"):
        names = some_of(left, _NAMED)
        note(f"No longer in their file, but still stored and scheduled as before: {names}. apply --prune deletes them.")
    _note_unset_secrets(context, parsed)
    # `serve --apply` is about to serve the store itself.
    if not args.dry_run and args.command != "serve":
        note_if_unserved(context)
    return 0


def _source(path: str) -> str:
    """The file's own name is not resolved: a mounted ConfigMap links it to a new folder at every update."""
    folder, name = os.path.split(STDIN if path == "-" else path)
    return plain(os.path.join(os.path.realpath(folder), name))


def _task_files(path: str) -> list[str]:
    """A folder stands for the task files directly in it."""
    if path == "-" or not os.path.isdir(path):
        return [path]
    names = [name for name in sorted(os.listdir(path)) if name.lower().endswith(".toml") and not name.startswith(".")]
    return [os.path.join(path, name) for name in names if name != os.path.basename(SETTINGS_FILE)]


def _gone_files(context: Context) -> dict[str, list[str]]:
    """For each path on the command line, the files at or under it that once gave tasks and are gone now."""
    missing = context.perform(tasks.MISSING_FILES)["files"] if context.has_store() else {}
    return {
        path: [file for file in missing if file == _source(path) or file.startswith(_folder_prefix(path))]
        for path in context.args.files
    }


def _folder_prefix(path: str) -> str:
    return plain(os.path.join(os.path.realpath(path), ""))


def _read_files(sources: Mapping[str, str], timezone: str) -> dict[str, _FileTask]:
    submitted: dict[str, _FileTask] = {}
    for source, path in sources.items():
        try:
            with open(os.dup(0) if source == STDIN else path, "rb") as file:
                folder = os.path.realpath("." if is_stream(source) else os.path.dirname(path))
                definitions = parse_task_file(file.read(TASK_FILE_BYTES + 1), folder, timezone)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None
        except InputError as error:
            raise InputError(f"{path}: {error.message}") from None
        for task_id, definition in definitions.items():
            if other := submitted.get(task_id):
                raise InputError(f"{path}: task {task_id} is also in {sources[other.source]}. Rename one.")
            submitted[task_id] = _FileTask(definition=definition, source=source, task=Task(definition))
        if len(submitted) > TASKS:
            raise InputError(f"{path}: these files hold more than the limit of {TASKS:,} tasks.")
    return submitted


def _store(context: Context, submitted: Mapping[str, _FileTask], parsed: Mapping[str, Task], prune: list[str]) -> Json:
    args = {"tasks": submitted, "prune": prune, "dryRun": context.args.dry_run, "onConflict": _on_conflict(context)}
    if not context.has_store():
        if context.args.dry_run:
            return _rehearse(context, args)
        if any(map(_may_be_refused, parsed.values())):
            # With no temporary folder to be had, the real store finds the fault instead.
            with suppress(FileNotFoundError):
                _rehearse(context, args)
    return context.perform(tasks.APPLY, **args)


def _on_conflict(context: Context) -> tasks.OnConflict:
    if context.args.command == "serve":
        return tasks.OnConflict.KEEP
    return tasks.OnConflict.REPLACE if context.args.force else tasks.OnConflict.REFUSE


def _may_be_refused(task: Task) -> bool:
    """Whether even an empty store might refuse it."""
    confinement_matters = any(step.sandbox or is_relative(step.workdir) for step in task.steps.values())
    return bool(task.calls) or BOOT in task.schedule or confinement_matters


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


def _print_changes(reply: Json, parsed: Mapping[str, Task]) -> None:
    rows: list[list[Cell]] = []
    for change in reply["changes"]:
        firing, keys = _next_firing(change, parsed.get(change["taskId"])), ", ".join(change["changedKeys"])
        rows.append([change["taskId"], status_cell(change["status"]), str(change["revision"]), firing, keys])
    table(
        ("TASK", "CHANGE", "REVISION", "NEXT FIRING", "CHANGED KEYS"), rows, shrink=["CHANGED KEYS"], spare=["REVISION"]
    )
    if not (rows or parsed):
        note("There are no tasks in that. A task is a table like [tasks.hello], with a key run.")
    if reply["dryRun"]:
        say("Dry run: nothing was changed.")


def _note_conflicts(context: Context, conflicts: Sequence[Json]) -> None:
    for conflict in conflicts:
        sentence = f"Task {conflict['taskId']} {_CAUSES[conflict['cause']].format(other=conflict.get('other'))}."
        if context.args.command == "serve":
            # A service's log is no place for commands, so the difference is left out.
            remedy = command("apply FILE", context.project())
            note(f"{sentence} What is stored stays. '{remedy}' shows the difference, and --force takes the file's.")
        else:
            note("\n    ".join([sentence, *conflict.get("difference", ())]))


def _note_unset_secrets(context: Context, parsed: Mapping[str, Task]) -> None:
    known = [each["name"] for each in Listing(context, secrets.LIST, "secrets")] if context.has_store() else []
    named = {name for task in parsed.values() for name in (*task.secret_names(), *task.notify, task.webhook) if name}
    if unset := sorted(name for name in named.difference(known) if not is_pattern(name)):
        names = ", ".join(unset[:12]) + (" and more" if len(unset) > 12 else "")
        remedy = command(f"secret set {unset[0]}", context.project())
        note(f"{counted(len(unset), 'secret')} not set yet: {names}. Run '{remedy}'.")
