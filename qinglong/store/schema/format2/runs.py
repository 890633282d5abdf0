STATEMENTS = """
ALTER TABLE tasks ADD COLUMN recent_skips TEXT NOT NULL DEFAULT '[]';
ALTER TABLE tasks ADD COLUMN scheduled_since_ms BIGINT;
UPDATE tasks SET scheduled_since_ms =
    CASE WHEN planned_at_ms < updated_at_ms THEN planned_at_ms ELSE updated_at_ms END;

ALTER TABLE runs ADD COLUMN stuck_at_ms BIGINT;
ALTER TABLE runs ADD COLUMN retried_by TEXT;
CREATE INDEX runs_retrying ON runs (retry_of, seq) WHERE retry_of IS NOT NULL;
UPDATE runs SET retried_by = (SELECT id FROM runs AS later WHERE later.retry_of = runs.id ORDER BY seq DESC LIMIT 1)
    WHERE id IN (SELECT retry_of FROM runs WHERE retry_of IS NOT NULL);
DROP INDEX runs_retrying
"""
