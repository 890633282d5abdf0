"""Note which tasks have keep_alive, and how often each has ended."""

from qinglong.store.base import Transaction


def put(tx: Transaction, project: str, task_id: str, restarts: int) -> None:
    sql = """INSERT INTO kept_alive (project_id, task_id, restarts) VALUES (?, ?, ?)
        ON CONFLICT (project_id, task_id) DO UPDATE SET restarts = excluded.restarts"""
    tx.execute(sql, (project, task_id, restarts))


def delete(tx: Transaction, project: str, task_id: str) -> bool:
    return bool(tx.execute("DELETE FROM kept_alive WHERE project_id = ? AND task_id = ?", (project, task_id)))
