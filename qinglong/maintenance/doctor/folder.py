"""The data folder and the key file: who may read and write them, and the room that is left."""

import os
import shlex
from collections.abc import Iterator

from qinglong.maintenance.doctor.findings import Finding, ok, problem, problem_from_sentences, warning
from qinglong.maintenance.doctor.mounts import Prober, Visit
from qinglong.model.errors import StoreError
from qinglong.model.units import rough_size
from qinglong.store.folder import LOG_FLOOR, DataFolder


def check(folder: DataFolder, keys_path: str, prober: Prober, is_local: bool) -> list[Finding]:
    (findings,) = prober.run([lambda visit: _check(folder, keys_path, is_local, visit)])
    return findings


def _check(folder: DataFolder, keys_path: str, is_local: bool, visit: Visit) -> Iterator[Finding]:
    visit(keys_path)
    visit(folder.database)
    if os.path.isdir(folder.path):
        yield from list(_permissions(folder, keys_path)) or [ok("permissions", "The files are private and writable.")]
        yield _space(folder)
    if is_local and os.access(folder.run, os.W_OK):
        try:
            folder.check_fifos()
        except StoreError as error:
            yield problem_from_sentences("filesystem", error.message, "Move the store with --data.")


def _permissions(folder: DataFolder, keys_path: str) -> Iterator[Finding]:
    if not os.access(folder.path, os.W_OK | os.X_OK):
        fix = "Run as its owner, mount it for writing, or name another with --data."
        yield problem("permissions", f"{folder.path} is not writable.", fix)
        return
    folder_owner = os.stat(folder.path).st_uid
    for path in (folder.path, folder.logs, folder.run, folder.database, f"{folder.database}-wal", keys_path):
        try:
            status = os.stat(path)
        except OSError:
            continue
        # An orchestrator that mounts a folder or a key file chooses its owner and mode.
        may_be_mounted = path in (folder.path, keys_path) and path != folder.keys
        is_mounted = may_be_mounted and os.geteuid() not in (0, status.st_uid)
        chmod = f"Run: chmod {'700' if os.path.isdir(path) else '600'} {shlex.quote(path)}"
        if status.st_mode & (0o007 if is_mounted else 0o077):
            message = f"{path} is open to other users (mode {status.st_mode & 0o777:o})."
            yield warning("permissions", message, chmod) if is_mounted else problem("permissions", message, chmod)
        elif path != keys_path and not os.access(path, os.W_OK) and status.st_uid == os.geteuid():
            yield problem("permissions", f"{path} is read-only.", chmod)
        if not is_mounted and folder_owner not in (0, status.st_uid) and path.startswith(f"{folder.path}/"):
            chown = f"Run: chown -R {folder_owner} {shlex.quote(folder.path)}"
            yield problem("permissions", f"{path} does not belong to the owner of its folder.", chown)


def _space(folder: DataFolder) -> Finding:
    if not folder.total_bytes():
        fix = "If it is held in memory, a restart loses the store: move it with --data."
        return warning("space", f"The filesystem at {folder.path} reports no size.", fix)
    free = folder.free_bytes()
    message = f"{rough_size(free)} free at {folder.path}"
    if free >= LOG_FLOOR:
        return ok("space", f"{message}.")
    effect = "no job starts" if folder.short_of_space() else "logs are being dropped"
    return problem("space", f"Only {message}, so {effect}.", "Free some space, or move the store with --data.")
