# locks: the line for each lock. A row is one name that a run (holder '') or a step asks for. Ticket 0 holds it.
#   scope is '' for the project's line. Steps inside a holder have a line of their own, named after that holder.
# kept_alive: the tasks that have keep_alive. `restarts` counts the ends in a row, and is 0 once it runs steadily.
# storage_limit: one row, with the --max-storage of the server that started last.
STATEMENTS = """
CREATE TABLE locks (
    run_seq BIGINT NOT NULL,
    holder {id} NOT NULL,
    name {id} NOT NULL,
    project_id {id} NOT NULL,
    scope {id} NOT NULL,
    ticket BIGINT NOT NULL,
    PRIMARY KEY (run_seq, holder, name)
) {clustered};
CREATE INDEX locks_line ON locks (project_id, name, scope, ticket, run_seq);

CREATE TABLE kept_alive (
    project_id {id} NOT NULL,
    task_id {id} NOT NULL,
    restarts BIGINT NOT NULL,
    PRIMARY KEY (project_id, task_id)
) {clustered};

CREATE TABLE storage_limit (bytes BIGINT PRIMARY KEY) {clustered};

ALTER TABLE owners ADD COLUMN draining INTEGER NOT NULL DEFAULT 0
"""
