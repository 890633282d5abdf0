"""The file in which release 0.1.0 kept an import's ledger."""

import json
from typing import Any

from qinglong.model.errors import InputError
from qinglong.model.shapes import Json
from qinglong.sources.ledger import SourceLedger
from qinglong.store.base import Reader
from qinglong.store.reads import sources as reads
from qinglong.store.reads import tasks as task_reads
from qinglong.store.reads.sources import SourceSecret, SourceTask


def read_ledger_file(path: str) -> Json | None:
    try:
        with open(path, "rb") as file:
            saved: Json = json.load(file)
    except FileNotFoundError:
        return None
    except ValueError:
        saved = {}
    if not _is_sound(saved):
        raise InputError(f"The record of earlier imports, {path}, is damaged. Delete it and import again.")
    return saved


def _is_sound(saved: Any) -> bool:
    match saved:
        case {"home": str() | None, "origin": str(), "tasks": dict(tasks), "secrets": dict(secrets)}:
            return all(map(_is_task, tasks.values())) and all(isinstance(digest, str) for digest in secrets.values())
    return False


def _is_task(saved: Any) -> bool:
    match saved:
        case [list(marks), str(), int(), int()]:
            return all(isinstance(mark, str) for mark in marks)
    return False


def take_over(db: Reader, saved: Json, ledger: SourceLedger) -> None:
    """Fill a new ledger with what the file holds."""
    for task_id, (marks, text_digest, revision, off_since_ms) in saved["tasks"].items():
        ledger.tasks[task_id] = SourceTask(
            position=len(ledger.tasks),
            marks=" ".join(marks),
            definition=reads.definition_at(db, ledger.project, task_id, revision),
            text_digest=text_digest,
            off_since_ms=off_since_ms,
        )
    # Even a deleted task keeps its row. With none, the file is from a store that is gone, and so are its secrets.
    if any(task_reads.find(db, ledger.project, task_id) for task_id in ledger.tasks):
        ledger.origin = saved["origin"]
        for name, digest in saved["secrets"].items():
            ledger.secrets[name] = SourceSecret(digest=digest, is_granted=True)
