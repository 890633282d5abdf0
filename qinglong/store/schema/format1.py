"""Format 1, which is released."""

STATEMENTS = """
CREATE TABLE projects (
    id {id} PRIMARY KEY,
    status TEXT NOT NULL CHECK (status IN ('active', 'archived')),
    created_at_ms BIGINT NOT NULL
) {clustered};

CREATE TABLE credentials (
    id {id} PRIMARY KEY,
    project_id {id} NOT NULL REFERENCES projects,
    name {id} NOT NULL,
    role TEXT NOT NULL,
    key_id TEXT NOT NULL,
    digest TEXT NOT NULL,
    created_at_ms BIGINT NOT NULL,
    expires_at_ms BIGINT,
    revoked_at_ms BIGINT
) {clustered};
CREATE UNIQUE INDEX credentials_named ON credentials (project_id, name) WHERE revoked_at_ms IS NULL;

CREATE TABLE audit (
    seq {serial},
    project_id {id} NOT NULL,
    request_id TEXT NOT NULL,
    operation_id TEXT NOT NULL,
    subject TEXT,
    outcome TEXT NOT NULL,
    reasons TEXT NOT NULL,
    target TEXT,
    occurred_at_ms BIGINT NOT NULL
);
CREATE INDEX audit_page ON audit (project_id, seq);

CREATE TABLE secrets (
    project_id {id} NOT NULL REFERENCES projects,
    name {id} NOT NULL,
    key_id TEXT NOT NULL,
    updated_at_ms BIGINT NOT NULL,
    sealed {blob} NOT NULL,
    PRIMARY KEY (project_id, name)
);

CREATE TABLE tasks (
    project_id {id} NOT NULL REFERENCES projects,
    id {id} NOT NULL,
    revision BIGINT NOT NULL,
    name TEXT NOT NULL,
    kind TEXT NOT NULL,
    updated_at_ms BIGINT NOT NULL,
    deleted INTEGER NOT NULL DEFAULT 0,
    enabled INTEGER NOT NULL DEFAULT 0,
    file_enabled INTEGER,
    stays_off INTEGER NOT NULL DEFAULT 0,
    source TEXT,
    calls TEXT,
    schedule TEXT,
    timezone TEXT,
    next_at_ms BIGINT,
    planned_at_ms BIGINT,
    schedule_error TEXT,
    boot TEXT,
    skip_reason TEXT,
    skip_at_ms BIGINT,
    skip_run_id TEXT,
    skip_count BIGINT NOT NULL DEFAULT 0,
    skip_is_latest INTEGER NOT NULL DEFAULT 0,
    last_run_seq BIGINT,
    last_success_seq BIGINT,
    last_failure_seq BIGINT,
    success_count BIGINT NOT NULL DEFAULT 0,
    failure_count BIGINT NOT NULL DEFAULT 0,
    run_bytes BIGINT NOT NULL DEFAULT 0,
    log_bytes BIGINT NOT NULL DEFAULT 0,
    alert_state TEXT,
    recent TEXT NOT NULL DEFAULT '[]',
    PRIMARY KEY (project_id, id)
);
CREATE INDEX tasks_due ON tasks (next_at_ms) WHERE next_at_ms IS NOT NULL;
CREATE INDEX tasks_calling ON tasks (project_id, id) WHERE calls IS NOT NULL;

CREATE TABLE revisions (
    project_id {id} NOT NULL,
    task_id {id} NOT NULL,
    revision BIGINT NOT NULL,
    created_at_ms BIGINT NOT NULL,
    changed_keys TEXT NOT NULL,
    secret_names TEXT NOT NULL,
    definition TEXT NOT NULL,
    PRIMARY KEY (project_id, task_id, revision)
);

CREATE TABLE runs (
    seq {serial},
    id {id} NOT NULL UNIQUE,
    project_id {id} NOT NULL,
    task_id {id} NOT NULL,
    revision BIGINT NOT NULL,
    origin TEXT NOT NULL,
    status TEXT NOT NULL,
    version BIGINT NOT NULL,
    event_sequence BIGINT NOT NULL,
    created_at_ms BIGINT NOT NULL,
    updated_at_ms BIGINT NOT NULL,
    started_at_ms BIGINT,
    finished_at_ms BIGINT,
    held INTEGER NOT NULL DEFAULT 0,
    cancel_requested TEXT,
    owner_id TEXT,
    slot_ms BIGINT,
    mutation_id TEXT,
    retry_of TEXT,
    wait_alerted INTEGER NOT NULL DEFAULT 0,
    bytes BIGINT NOT NULL DEFAULT 0,
    inputs TEXT,
    CHECK ((finished_at_ms IS NULL) = (status IN ('queued', 'running', 'retry_wait', 'waiting_approval')))
);
CREATE INDEX runs_page ON runs (project_id, created_at_ms, id);
CREATE INDEX runs_of_task ON runs (project_id, task_id, created_at_ms, id);
CREATE INDEX runs_active ON runs (project_id, task_id, seq) WHERE finished_at_ms IS NULL;
CREATE INDEX runs_ended ON runs (project_id, status, created_at_ms, id) WHERE finished_at_ms IS NOT NULL;
CREATE INDEX runs_ended_of_task ON runs (project_id, task_id, status, created_at_ms, id)
    WHERE finished_at_ms IS NOT NULL;
CREATE UNIQUE INDEX runs_mutation ON runs (project_id, task_id, mutation_id) WHERE mutation_id IS NOT NULL;

CREATE TABLE steps (
    run_seq BIGINT NOT NULL,
    step_key {id} NOT NULL,
    position INTEGER NOT NULL,
    id {id} NOT NULL,
    parent_id TEXT,
    kind TEXT NOT NULL,
    required INTEGER NOT NULL,
    status TEXT NOT NULL,
    version BIGINT NOT NULL,
    attempt_count INTEGER NOT NULL,
    ready_at_ms BIGINT,
    started_at_ms BIGINT,
    finished_at_ms BIGINT,
    result_code TEXT,
    created_at_ms BIGINT NOT NULL,
    updated_at_ms BIGINT NOT NULL,
    cause_key TEXT,
    last_attempt BIGINT,
    width INTEGER NOT NULL,
    needs TEXT,
    question TEXT,
    PRIMARY KEY (run_seq, step_key)
) {clustered};
CREATE INDEX steps_not_succeeded ON steps (run_seq, status, position) WHERE result_code IS NOT NULL;

CREATE TABLE events (
    run_seq BIGINT NOT NULL,
    sequence BIGINT NOT NULL,
    type TEXT NOT NULL,
    actor TEXT NOT NULL,
    created_at_ms BIGINT NOT NULL,
    PRIMARY KEY (run_seq, sequence)
) {clustered};

CREATE TABLE queue (
    run_seq BIGINT NOT NULL,
    position INTEGER NOT NULL,
    step_key TEXT NOT NULL,
    since_ms BIGINT NOT NULL,
    due_at_ms BIGINT NOT NULL,
    runs_on TEXT NOT NULL,
    PRIMARY KEY (run_seq, position)
) {clustered};
CREATE INDEX queue_delayed ON queue (due_at_ms) WHERE due_at_ms > 0;

CREATE TABLE attempts (
    run_seq BIGINT NOT NULL,
    number BIGINT NOT NULL,
    step_key TEXT NOT NULL,
    attempt INTEGER NOT NULL,
    status TEXT NOT NULL,
    owner_id TEXT NOT NULL,
    node TEXT NOT NULL,
    started_at_ms BIGINT NOT NULL,
    finished_at_ms BIGINT,
    result_code TEXT,
    detail TEXT,
    exit_code INTEGER,
    signal INTEGER,
    cpu_ms BIGINT,
    peak_bytes BIGINT,
    log_bytes BIGINT NOT NULL DEFAULT 0,
    log_retired INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (run_seq, number)
) {clustered};
CREATE INDEX attempts_running ON attempts (owner_id) WHERE finished_at_ms IS NULL;
CREATE INDEX attempts_logged ON attempts (run_seq, number) WHERE log_bytes > 0;

CREATE TABLE outputs (
    run_seq BIGINT NOT NULL,
    step_key {id} NOT NULL,
    key_id TEXT,
    content {blob} NOT NULL,
    PRIMARY KEY (run_seq, step_key)
);
CREATE INDEX outputs_sealed ON outputs (key_id) WHERE key_id IS NOT NULL;

CREATE TABLE owners (
    id {id} PRIMARY KEY,
    name TEXT NOT NULL,
    serves INTEGER NOT NULL,
    slots INTEGER NOT NULL,
    labels TEXT NOT NULL,
    listen TEXT,
    boot TEXT NOT NULL,
    key_ids TEXT NOT NULL,
    started_at_ms BIGINT NOT NULL,
    lease_until_ms BIGINT
) {clustered};

CREATE TABLE alerts (
    seq {serial},
    project_id {id} NOT NULL,
    task_id {id} NOT NULL,
    secret_name TEXT NOT NULL,
    due_at_ms BIGINT NOT NULL,
    tries INTEGER NOT NULL DEFAULT 0,
    deferred INTEGER NOT NULL,
    payload TEXT NOT NULL
);
CREATE INDEX alerts_due ON alerts (due_at_ms);
CREATE INDEX alerts_of_task ON alerts (project_id, task_id);

CREATE TABLE log_chunks (
    attempt_id {id} NOT NULL,
    start BIGINT NOT NULL,
    content {blob} NOT NULL,
    PRIMARY KEY (attempt_id, start)
)
"""
