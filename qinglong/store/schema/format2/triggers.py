# changes: see store/changes.py. A project has no rows here until someone first asks for its changes.
STATEMENTS = """
CREATE TABLE changes (
    project_id {id} NOT NULL,
    kind {id} NOT NULL,
    version BIGINT NOT NULL,
    is_marked INTEGER NOT NULL,
    PRIMARY KEY (project_id, kind)
) {clustered}
"""
