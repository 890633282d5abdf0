"""Who answered an approval, as far as the audit knows."""

from qinglong.store.base import Reader


def decided_by(db: Reader, project: str, run_id: str, step_key: str, count: int) -> str | None:
    """The subject of the record, if it is among the project's latest `count` changes."""
    sql = """SELECT subject FROM (SELECT subject, operation_id, target, result FROM audit
        WHERE project_id = ? AND is_change = 1 ORDER BY seq DESC LIMIT ?) AS latest
        WHERE operation_id = 'approval.decide' AND target = ? AND result = 'accepted' LIMIT 1"""
    row = db.row(sql, (project, count, f"{run_id} {step_key}"))
    return row[0] if row else None
