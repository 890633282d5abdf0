# switches: how often its switch or its text changed since its revision was stored. The ETag needs it.
# edited: its definition was changed over HTTP since a file last stored it. Format 1 knew that only in its audit.
# own_folders: its sandbox may write to a folder that the owner named.
# task_texts: the TOML that a task was last stored from over HTTP, with its comments.
STATEMENTS = """
CREATE TABLE task_texts (
    project_id {id} NOT NULL,
    task_id {id} NOT NULL,
    toml TEXT NOT NULL,
    PRIMARY KEY (project_id, task_id)
);

ALTER TABLE tasks ADD COLUMN own_folders INTEGER NOT NULL DEFAULT 0;
ALTER TABLE tasks ADD COLUMN switches BIGINT NOT NULL DEFAULT 0;
ALTER TABLE tasks ADD COLUMN edited INTEGER NOT NULL DEFAULT 0;
UPDATE tasks SET edited = 1 WHERE deleted = 0 AND source IS NULL;
UPDATE tasks SET edited = 1 WHERE deleted = 0 AND (project_id, id) IN (
    SELECT tasks.project_id, tasks.id FROM audit CROSS JOIN tasks CROSS JOIN revisions
    WHERE audit.operation_id = 'task.definition.put' AND audit.outcome = 'allowed'
    AND tasks.project_id = audit.project_id AND tasks.id = audit.target
    AND revisions.project_id = tasks.project_id AND revisions.task_id = tasks.id AND revisions.revision = tasks.revision
    AND revisions.created_at_ms BETWEEN audit.occurred_at_ms AND audit.occurred_at_ms + 10000)
"""
