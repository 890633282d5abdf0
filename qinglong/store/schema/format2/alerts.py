# receivers: the secrets that are a project's defaults or have been sent to, and how the last delivery went.
# alert_rules: the alert keys of each task that has any. `notify` is NULL where the project's defaults apply.
# Format 1 kept `notify` only in the definition, which is compact JSON: a quote within a string is escaped there,
# so the text "notify":[ can only be the key.
STATEMENTS = """
CREATE TABLE receivers (
    project_id {id} NOT NULL,
    name {id} NOT NULL,
    is_default INTEGER NOT NULL DEFAULT 0,
    with_output INTEGER NOT NULL DEFAULT 0,
    is_failing INTEGER NOT NULL DEFAULT 0,
    delivered_at_ms BIGINT,
    failed_at_ms BIGINT,
    failure TEXT,
    PRIMARY KEY (project_id, name)
) {clustered};

CREATE TABLE alert_rules (
    project_id {id} NOT NULL,
    task_id {id} NOT NULL,
    notify TEXT,
    alert_after INTEGER NOT NULL DEFAULT 1,
    expect_ms BIGINT,
    since_ms BIGINT,
    due_at_ms BIGINT,
    alerted INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (project_id, task_id)
) {clustered};
CREATE INDEX alert_rules_due ON alert_rules (due_at_ms) WHERE due_at_ms IS NOT NULL;

INSERT INTO alert_rules (project_id, task_id, notify)
SELECT project_id, task_id, replace(replace(substr(rest, 1, {find}(rest, ']') - 1), '"', ''), ',', ' ') FROM (
    SELECT tasks.project_id, task_id, substr(definition, {find}(definition, '"notify":[') + 10) AS rest
    FROM tasks JOIN revisions
        ON revisions.project_id = tasks.project_id AND task_id = tasks.id AND revisions.revision = tasks.revision
    WHERE deleted = 0 AND {find}(definition, '"notify":[') > 0
) AS named WHERE {find}(rest, ']') > 0;

CREATE TABLE alerts_given_up (
    project_id {id} NOT NULL,
    secret_name {id} NOT NULL,
    task_id {id} NOT NULL,
    total BIGINT NOT NULL,
    PRIMARY KEY (project_id, secret_name, task_id)
) {clustered};

ALTER TABLE alerts ADD COLUMN attempt_id TEXT
"""
