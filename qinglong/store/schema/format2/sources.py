"""What each source of tasks, such as an import, has brought into a project.

Format 1 kept this in a file. The next import of that kind takes it over: see `sources/ledger_file.py`.
"""

STATEMENTS = """
CREATE TABLE sources (
    project_id {id} NOT NULL REFERENCES projects,
    name {id} NOT NULL,
    revision BIGINT NOT NULL,
    origin TEXT NOT NULL,
    settings TEXT NOT NULL,
    key_id TEXT,
    sealed_salt {blob},
    PRIMARY KEY (project_id, name)
);

CREATE TABLE source_tasks (
    project_id {id} NOT NULL,
    source {id} NOT NULL,
    task_id {id} NOT NULL,
    position INTEGER NOT NULL,
    marks TEXT NOT NULL,
    definition TEXT,
    text_digest TEXT NOT NULL,
    off_since_ms BIGINT NOT NULL,
    PRIMARY KEY (project_id, source, task_id)
);

CREATE TABLE source_secrets (
    project_id {id} NOT NULL,
    source {id} NOT NULL,
    name {id} NOT NULL,
    digest TEXT NOT NULL,
    is_granted INTEGER NOT NULL,
    PRIMARY KEY (project_id, source, name)
) {clustered}
"""
