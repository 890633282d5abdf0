"""Shrink a copy of a Local store to what people put into it."""

import sqlite3

from qinglong.store.writes.retention import TABLES_OF_A_RUN

_HISTORY = (*TABLES_OF_A_RUN, "queue", "runs", "alerts", "audit")


def drop_history(connection: sqlite3.Connection) -> None:
    """Every run goes, ended or not, with the audit and old definitions. `connection` must be in autocommit mode."""
    for table in _HISTORY:
        connection.execute(f"DELETE FROM {table}")
    connection.execute(
        """DELETE FROM revisions WHERE revision <
        (SELECT revision FROM tasks WHERE tasks.project_id = revisions.project_id AND tasks.id = revisions.task_id)"""
    )
    connection.execute(
        """UPDATE tasks SET last_run_seq = NULL, last_success_seq = NULL, last_failure_seq = NULL, recent = '[]',
        skip_reason = NULL, skip_at_ms = NULL, skip_run_id = NULL, skip_count = 0, skip_is_latest = 0,
        run_bytes = 0, log_bytes = 0"""
    )
    connection.execute("VACUUM")
