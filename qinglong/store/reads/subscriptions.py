"""Subscriptions: their settings, and what each one's last good sync recorded."""

import json
from typing import NamedTuple

from qinglong.model.errors import InputError, NotFoundError, StoreError, suggestion
from qinglong.model.shapes import Json, ListOf, Record, Text, Word
from qinglong.model.subscription import Release, SubscriptionSettings, from_words
from qinglong.store.base import Reader
from qinglong.store.sql import Row

_WORDS = ListOf(Text(65536), 4096)
# The version and the key become parts of paths.
_KEY = Word("[0-9a-z-]{0,80}", "a key")
_RELEASE = Record({"version": _KEY, "commit": _KEY, "packages": _KEY, "settings": _WORDS})


class Subscription(NamedTuple):
    name: str
    id: str
    settings: SubscriptionSettings
    release: Release | None = None
    released_at_ms: int | None = None
    #: A scheduled sync stays at the release's commit.
    is_pinned: bool = False
    #: A hash or LATEST, which `sync` asked of the run `wanted_run_id`.
    wanted_commit: str | None = None
    wanted_run_id: str | None = None


def _damaged() -> StoreError:
    return StoreError("A subscription's record is damaged. Unsubscribe, and subscribe again.", "store_damaged")


def _parsed(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError:
        raise _damaged() from None


def _settings(words: object) -> SubscriptionSettings:
    if not (isinstance(words, list) and _WORDS.accepts(words)):
        raise _damaged()
    try:
        return from_words(words)
    except InputError:
        raise _damaged() from None


def _release(text: str) -> Release:
    fields = _parsed(text)
    if not (isinstance(fields, dict) and _RELEASE.accepts(fields)):
        raise _damaged()
    return Release(
        version=fields["version"],
        commit=fields["commit"],
        packages=fields["packages"],
        settings=_settings(fields["settings"]),
    )


def _subscription(row: Row) -> Subscription:
    name, subscription_id, settings, released, released_at_ms, pinned, wanted_commit, wanted_run_id = row
    return Subscription(
        name=name,
        id=subscription_id,
        settings=_settings(_parsed(settings)),
        release=_release(released) if released else None,
        released_at_ms=released_at_ms,
        is_pinned=bool(pinned),
        wanted_commit=wanted_commit,
        wanted_run_id=wanted_run_id,
    )


def find(db: Reader, project: str, name: str) -> Subscription | None:
    sql = """SELECT name, id, settings, released, released_at_ms, pinned, wanted_commit, wanted_run_id
        FROM subscriptions WHERE project_id = ? AND name = ?"""
    row = db.row(sql, (project, name))
    return _subscription(row) if row else None


def not_found(db: Reader, project: str, name: str) -> NotFoundError:
    hint = suggestion(name, names(db, project)) or " 'qinglong subscriptions' lists them."
    return NotFoundError(f"There is no such subscription in this project.{hint}", "subscription_not_found")


def names(db: Reader, project: str) -> list[str]:
    return [
        name for (name,) in db.rows("SELECT name FROM subscriptions WHERE project_id = ? ORDER BY name", (project,))
    ]


def readable(db: Reader, project: str) -> list[Subscription]:
    """All but the damaged ones, which must not stop the project's other work."""
    sql = """SELECT name, id, settings, released, released_at_ms, pinned, wanted_commit, wanted_run_id
        FROM subscriptions WHERE project_id = ? ORDER BY name"""
    found = []
    for row in db.rows(sql, (project,)):
        try:
            found.append(_subscription(row))
        except StoreError:
            continue
    return found


def release(db: Reader, project: str, name: str) -> Release | None:
    """None also if it is damaged: the job then fails alone, with the cause."""
    row = db.row("SELECT released FROM subscriptions WHERE project_id = ? AND name = ?", (project, name))
    try:
        return _release(row[0]) if row and row[0] else None
    except StoreError:
        return None


def variables(db: Reader, project: str, name: str) -> list[str]:
    """Those that its scripts mention."""
    row = db.row("SELECT variables FROM subscriptions WHERE project_id = ? AND name = ?", (project, name))
    return str(row[0]).split() if row else []


def _object(row: Row | None) -> Json:
    value = _parsed(row[0]) if row and row[0] else {}
    if not isinstance(value, dict):
        raise _damaged()
    return value


def report(db: Reader, project: str, name: str) -> Json:
    """Of the last sync that changed something."""
    return _object(db.row("SELECT report FROM subscriptions WHERE project_id = ? AND name = ?", (project, name)))


def files(db: Reader, project: str, name: str) -> Json:
    """The digest of each file of the release, by its path."""
    return _object(db.row("SELECT files FROM subscriptions WHERE project_id = ? AND name = ?", (project, name)))


def definitions_holding(db: Reader, project: str, text: str) -> dict[str, str]:
    """By task id, at least those whose stored form holds the text."""
    sql = """SELECT tasks.id, (SELECT definition FROM revisions WHERE revisions.project_id = tasks.project_id
        AND revisions.task_id = tasks.id AND revisions.revision = tasks.revision AND definition LIKE ?)
        FROM tasks WHERE project_id = ? AND deleted = 0 ORDER BY id"""
    return {task_id: definition for task_id, definition in db.rows(sql, (f"%{text}%", project)) if definition}


def task_count(db: Reader, project: str, name: str) -> int:
    sql = """SELECT COUNT(*) FROM source_tasks
        JOIN tasks ON tasks.project_id = source_tasks.project_id AND tasks.id = source_tasks.task_id
        WHERE source_tasks.project_id = ? AND source_tasks.source = ? AND tasks.deleted = 0"""
    return int(db.rows(sql, (project, name))[0][0])


def credential_names(db: Reader, project: str) -> set[str]:
    """Also those that only a release still names, which a node may need to fetch it."""
    settings = (each for found in readable(db, project) for each in (found, found.release) if each)
    return {each.settings.credential for each in settings} - {""}
