"""Subscriptions. The caller holds the project's lock."""

import json

from qinglong.model.subscription import Release, SubscriptionSettings, as_words
from qinglong.store.audit import new_id
from qinglong.store.base import Transaction


def put_settings(tx: Transaction, project: str, name: str, settings: SubscriptionSettings) -> None:
    sql = """INSERT INTO subscriptions (project_id, name, id, settings) VALUES (?, ?, ?, ?)
        ON CONFLICT (project_id, name) DO UPDATE SET settings = excluded.settings"""
    tx.execute(sql, (project, name, new_id(), json.dumps(as_words(settings))))


def put_release(tx: Transaction, project: str, name: str, release: Release) -> None:
    text = json.dumps(release._asdict() | {"settings": as_words(release.settings)})
    sql = "UPDATE subscriptions SET released = ?, released_at_ms = ? WHERE project_id = ? AND name = ?"
    tx.execute(sql, (text, tx.now(), project, name))


def put_findings(
    tx: Transaction, project: str, name: str, variables: list[str], report: str, files: dict[str, str]
) -> None:
    """`report` is JSON."""
    sql = "UPDATE subscriptions SET variables = ?, report = ?, files = ? WHERE project_id = ? AND name = ?"
    tx.execute(sql, (" ".join(variables), report, json.dumps(files), project, name))


def set_pinned(tx: Transaction, project: str, name: str, is_pinned: bool) -> None:
    sql = "UPDATE subscriptions SET pinned = ? WHERE project_id = ? AND name = ?"
    tx.execute(sql, (int(is_pinned), project, name))


def want(tx: Transaction, project: str, name: str, commit: str, run_id: str) -> None:
    sql = "UPDATE subscriptions SET wanted_commit = ?, wanted_run_id = ? WHERE project_id = ? AND name = ?"
    tx.execute(sql, (commit, run_id, project, name))


def delete(tx: Transaction, project: str, name: str) -> None:
    """With its rows as a source of tasks."""
    tx.execute("DELETE FROM subscriptions WHERE project_id = ? AND name = ?", (project, name))
    tx.execute("DELETE FROM source_tasks WHERE project_id = ? AND source = ?", (project, name))
    tx.execute("DELETE FROM sources WHERE project_id = ? AND name = ?", (project, name))
