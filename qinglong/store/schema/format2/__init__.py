"""From format 1 to format 2, by subject."""

from qinglong.store.schema.format2 import alerts, attempts, audit, results, retention, runs, secrets, sources, tasks

STATEMENTS = ";".join(
    part.STATEMENTS for part in (audit, tasks, runs, attempts, alerts, secrets, results, retention, sources)
)
