"""Tasks as they were typed."""

from qinglong.store.base import Transaction


def put(tx: Transaction, project: str, task_id: str, toml: str) -> None:
    sql = """INSERT INTO task_texts (project_id, task_id, toml) VALUES (?, ?, ?)
        ON CONFLICT (project_id, task_id) DO UPDATE SET toml = excluded.toml"""
    tx.execute(sql, (project, task_id, toml))


def delete(tx: Transaction, project: str, task_id: str) -> None:
    tx.execute("DELETE FROM task_texts WHERE project_id = ? AND task_id = ?", (project, task_id))
