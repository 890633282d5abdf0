# changes: see store/changes.py. A project has no rows here until someone first asks for its changes.
# tasks.webhook: the name of the secret that a caller must know. NULL for a deleted task.
STATEMENTS = """
CREATE TABLE changes (
    project_id {id} NOT NULL,
    kind {id} NOT NULL,
    version BIGINT NOT NULL,
    is_marked INTEGER NOT NULL,
    PRIMARY KEY (project_id, kind)
) {clustered};

ALTER TABLE tasks ADD COLUMN webhook TEXT;
CREATE INDEX tasks_with_webhook ON tasks (project_id, webhook) WHERE webhook IS NOT NULL
"""
