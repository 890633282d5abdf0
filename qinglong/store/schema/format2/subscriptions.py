# id: tells it from an earlier subscription of that name, whose files a node may still have.
# settings: a copy of those in the sync's task, so that starting a job need not read that.
# released: what the last good sync recorded. wanted_commit counts only for the run wanted_run_id.
# variables, report and files are large, and stand last so that reading the others does not pass over them.
STATEMENTS = """
CREATE TABLE subscriptions (
    project_id {id} NOT NULL REFERENCES projects,
    name {id} NOT NULL,
    id TEXT NOT NULL,
    settings TEXT NOT NULL,
    released TEXT,
    released_at_ms BIGINT,
    pinned INTEGER NOT NULL DEFAULT 0,
    wanted_commit TEXT,
    wanted_run_id TEXT,
    variables TEXT NOT NULL DEFAULT '',
    report TEXT,
    files TEXT,
    PRIMARY KEY (project_id, name)
)
"""
