"""Shrink a copy of a Local store to what people put into it."""

import sqlite3

# A run's seq will be used again, so no row may go on pointing at one. Older formats lack some of the tables.
_HISTORY = """SELECT name FROM sqlite_master AS tables WHERE type = 'table' AND (
    name IN ('runs', 'alerts', 'audit', 'task_troubles', 'task_weeks')
    OR EXISTS (SELECT 1 FROM pragma_table_info(tables.name) AS columns WHERE columns.name = 'run_seq'))"""


def drop_history(connection: sqlite3.Connection) -> None:
    """Every run goes, ended or not, with the audit and old definitions. `connection` must be in autocommit mode."""
    for (table,) in connection.execute(_HISTORY).fetchall():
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
    if connection.execute("SELECT 1 FROM pragma_table_info('tasks') WHERE name = 'recent_skips'").fetchall():
        connection.execute("UPDATE tasks SET recent_skips = '[]'")
    connection.execute("VACUUM")
