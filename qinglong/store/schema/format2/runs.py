STATEMENTS = """
ALTER TABLE tasks ADD COLUMN recent_skips TEXT NOT NULL DEFAULT '[]';
ALTER TABLE tasks ADD COLUMN scheduled_since_ms BIGINT;
UPDATE tasks SET scheduled_since_ms =
    CASE WHEN planned_at_ms < updated_at_ms THEN planned_at_ms ELSE updated_at_ms END;

ALTER TABLE runs ADD COLUMN stuck_at_ms BIGINT;
ALTER TABLE runs ADD COLUMN retried_by TEXT;
UPDATE runs SET retried_by = later.id FROM runs AS later WHERE runs.id = later.retry_of
    AND later.seq IN (SELECT max(seq) FROM runs WHERE retry_of IS NOT NULL GROUP BY retry_of);

CREATE TABLE queue_format1 AS SELECT * FROM queue;
DROP TABLE queue;
CREATE TABLE queue (
    project_id {id} NOT NULL,
    task_id {id} NOT NULL,
    run_seq BIGINT NOT NULL,
    position INTEGER NOT NULL,
    step_key TEXT NOT NULL,
    since_ms BIGINT NOT NULL,
    due_at_ms BIGINT NOT NULL,
    runs_on TEXT NOT NULL,
    PRIMARY KEY (project_id, task_id, run_seq, position)
) {clustered};
CREATE INDEX queue_delayed ON queue (due_at_ms) WHERE due_at_ms > 0;
INSERT INTO queue SELECT project_id, task_id, run_seq, position, step_key, since_ms, due_at_ms, runs_on
    FROM queue_format1 JOIN runs ON runs.seq = run_seq;
DROP TABLE queue_format1
"""
