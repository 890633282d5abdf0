"""From format 1 to format 2, by subject."""

from qinglong.store.schema.format2 import (
    alerts,
    attempts,
    audit,
    digest,
    results,
    runs,
    scripts,
    secrets,
    sources,
    subscriptions,
    tasks,
    triggers,
    turns,
)

_PARTS = (
    audit,
    tasks,
    runs,
    attempts,
    alerts,
    scripts,
    secrets,
    results,
    sources,
    subscriptions,
    triggers,
    turns,
    digest,
)
STATEMENTS = ";".join(part.STATEMENTS for part in _PARTS)
