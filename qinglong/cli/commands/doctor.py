"""`doctor`: look for what would stop tasks from running or lose data. It changes nothing."""

import argparse
import os
import shlex
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from qinglong.cli.context import Context
from qinglong.cli.output.terminal import GREEN, RED, YELLOW, paint, print_json, say
from qinglong.control.firing import LARGE_STEP_MS
from qinglong.control.workflows import task_at
from qinglong.keys.ring import KeyRingError
from qinglong.maintenance import doctor_tasks
from qinglong.model.errors import QinglongError, StoreError
from qinglong.model.task import Task
from qinglong.model.text import counted
from qinglong.model.units import MINUTE, rough_size
from qinglong.store.base import Store
from qinglong.store.folder import LOG_FLOOR
from qinglong.store.reads import access, owners
from qinglong.store.reads import tasks as task_reads
from qinglong.store.sqlite import transfer
from qinglong.store.sqlite.store import SqliteStore

PROBLEM, WARNING, OK = "problem", "warning", "ok"
_COLOURS = {PROBLEM: RED, WARNING: YELLOW, OK: GREEN}
# This code did not exist in 2024. A router with no battery boots in 1970, or on the day its firmware was built.
_EARLIEST_MS = 1_735_689_600_000
_TASK_CHECKS = ("zones", "secrets", "notify", "users", "folders", "commands")


class Finding(NamedTuple):
    check: str
    status: str
    message: str
    fix: str | None = None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has no flags of its own."""


def run(context: Context) -> int:
    findings = list(_examine(context))
    problems = sum(finding.status == PROBLEM for finding in findings)
    if context.args.json:
        found = [{name: value for name, value in finding._asdict().items() if value} for finding in findings]
        print_json({"healthy": not problems, "findings": found})
    else:
        for check, status, message, fix in findings:
            print(paint(f"{status:8}", _COLOURS[status]), end=" ")
            say(f"{check:12} {message}" + (f"\n{'':22}{fix}" if fix else ""))
        say(f"\nFound {counted(problems, 'problem')}." if problems else "\nFound no problems.")
    return 1 if problems else 0


def _examine(context: Context) -> Iterator[Finding]:
    if os.path.isdir(context.folder.path):
        yield from list(_permissions(context)) or [Finding("permissions", OK, "The files are private and writable.")]
        yield _space(context)
    try:
        store = context.open_store("audit")
        if isinstance(store, SqliteStore) and (damage := store.damage()):
            raise store.damaged(damage)
        verdict = "answers" if store.clustered else "passed its integrity check"
        yield Finding("integrity", OK, f"The store at {store.location} {verdict}.")
        yield from (_clock(store), _keys(context, store), _server(store))
        yield from _tasks(context, store)
    except QinglongError as error:
        cause, _, fix = error.message.partition(". ")
        yield Finding("integrity", PROBLEM, f"{cause.rstrip('.')}.", fix or "Put that right, then run doctor again.")


def _permissions(context: Context) -> Iterator[Finding]:
    folder, keys = context.folder, context.keys.path
    owner = os.stat(folder.path).st_uid
    if not os.access(folder.path, os.W_OK | os.X_OK):
        fix = "Run as its owner, mount it for writing, or name another with --data."
        yield Finding("permissions", PROBLEM, f"{folder.path} is not writable.", fix)
        return
    for path in (folder.path, folder.logs, folder.run, folder.database, f"{folder.database}-wal", keys):
        with suppress(OSError):
            status, mode = os.stat(path), 0o700 if os.path.isdir(path) else 0o600
            # An orchestrator that mounts a folder or a key file chooses its owner and mode.
            mounted = path in (folder.path, keys) and (path != folder.keys and os.geteuid() not in (0, status.st_uid))
            chmod = f"Run: chmod {mode:o} {shlex.quote(path)}"
            if status.st_mode & (0o007 if mounted else 0o077):
                message = f"{path} is open to other users (mode {status.st_mode & 0o777:o})."
                yield Finding("permissions", WARNING if mounted else PROBLEM, message, chmod)
            elif path != keys and not os.access(path, os.W_OK) and status.st_uid == os.geteuid():
                yield Finding("permissions", PROBLEM, f"{path} is read-only.", chmod)
            if not mounted and owner != 0 and status.st_uid != owner and path.startswith(f"{folder.path}/"):
                message = f"{path} does not belong to the owner of its folder."
                yield Finding("permissions", PROBLEM, message, f"Run: chown -R {owner} {shlex.quote(folder.path)}")


def _space(context: Context) -> Finding:
    free = context.folder.free_bytes()
    message = f"{rough_size(free)} free at {context.folder.path}"
    if not context.folder.total_bytes():
        fix = "If it is held in memory, a restart loses the store: move it with --data."
        return Finding("space", WARNING, f"The filesystem at {context.folder.path} reports no size.", fix)
    if free >= LOG_FLOOR:
        return Finding("space", OK, f"{message}.")
    effect = "no job starts" if context.folder.short_of_space() else "logs are being dropped"
    return Finding("space", PROBLEM, f"Only {message}, so {effect}.", "Free some space, or move the store with --data.")


def _clock(store: Store) -> Finding:
    now, own, fix = store.now(), time.time_ns() // 1_000_000, "Set the clock, and keep it set with NTP."
    reads = f"The clock reads {_utc(now)}"
    if now < _EARLIEST_MS:
        return Finding("clock", PROBLEM, f"{reads}, which is long past.", fix)
    if (latest := transfer.last_written_ms(store)) > now + LARGE_STEP_MS:
        fix = f"{fix} If it is right now, this passes as new runs are stored."
        return Finding("clock", PROBLEM, f"{reads}, but the last run was stored at {_utc(latest)}.", fix)
    if abs(now - own) > MINUTE:
        return Finding("clock", WARNING, f"{reads} in the database, and {_utc(own)} on this machine.", fix)
    return Finding("clock", OK, f"{reads}.")


def _utc(ms: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(ms // 1000))


def _keys(context: Context, store: Store) -> Finding:
    path = context.keys.path
    fix = "Put the store's key file there, or name it with --keys. If it is lost, set secrets and create tokens again."
    try:
        if lacking := access.keys_in_use(store) - context.keys.keys().keys():
            return Finding("keys", PROBLEM, f"{path} lacks keys in use: {', '.join(sorted(lacking))}.", fix)
    except KeyRingError as error:
        return Finding("keys", PROBLEM, error.message, fix)
    return Finding("keys", OK, f"No key in use is missing from {path}.")


def _server(store: Store) -> Finding:
    if servers := owners.servers(store):
        return Finding("server", OK, f"Served by {', '.join(server.name for server in servers)}.")
    return Finding("server", WARNING, "No server is running, so no schedule fires.", "Start one: qinglong serve")


def _tasks(context: Context, store: Store) -> Iterator[Finding]:
    """One finding for each thing that is lacking, however many tasks need it."""
    needed_by: dict[tuple[doctor_tasks.Lack, bool], dict[str, None]] = {}
    count = 0
    for project, status, _ in access.projects(store):
        for task_id in task_reads.ids(store, project) if status == "active" else ():
            row, count = task_reads.require(store, project, task_id), count + 1
            name = task_id if project == context.settings.project else f"{project}/{task_id}"
            for lack, certain in _lacks(context, store, project, task_id, row.revision):
                needed_by.setdefault((lack, certain and bool(row.enabled)), {})[name] = None
    for ((check, message, fix), certain), names in needed_by.items():
        users = ", ".join(list(names)[:5]) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")
        yield Finding(check, PROBLEM if certain else WARNING, f"{message} Needed by: {users}.", fix)
    if clean := [check for check in _TASK_CHECKS if all(lack[0] != check for lack, _ in needed_by)]:
        yield Finding("tasks", OK, f"Checked {counted(count, 'task')} for: {', '.join(clean)}.")


def _lacks(
    context: Context, store: Store, project: str, task_id: str, revision: int
) -> Iterator[tuple[doctor_tasks.Lack, bool]]:
    """Each with whether it is certain to matter."""
    try:
        task: Task = task_at(store, project, task_id, revision)
    except (StoreError, LookupError, ValueError, TypeError, AttributeError):
        yield ("integrity", "A stored definition is damaged.", "Restore a backup, or delete and apply the task."), True
        return
    for lack in (*doctor_tasks.zone_lacks(task), *doctor_tasks.secret_lacks(store, context.keys, project, task)):
        yield lack, True
    if store.clustered and not set(task.runs_on) <= set(context.settings.labels):
        return
    for step in task.steps.values():
        for lack in doctor_tasks.step_lacks(task, step) if step.run else ():
            # An earlier step may make the folder or install the command.
            yield lack, lack[0] == "users" or not step.needs
