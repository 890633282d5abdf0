"""The owner of the store passes no gate, but its changes are audited."""

import os
from collections.abc import Iterable

from qinglong.model.text import one_line
from qinglong.store.audit import AuditRecord, insert_audit, new_id, touched_text
from qinglong.store.base import Transaction


def record_owner_change(
    tx: Transaction, project: str, operation: str, target: str | None, result: str = "done", touched: Iterable[str] = ()
) -> None:
    record = AuditRecord(
        project_id=project,
        request_id=new_id(),
        operation_id=operation,
        subject=f"owner:{os.getuid()}",
        outcome="allowed",
        reasons="store_owner",
        target=target and one_line(target, 400),
        occurred_at_ms=tx.now(),
        is_change=1,
        result=result,
        touched=touched_text(touched),
    )
    tx.execute(*insert_audit([record]))
