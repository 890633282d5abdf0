# script_folders: what each node must have in a project's script folder before it starts a job there. `packages` is the
# list of the last good install, as JSON.
# script_edits: in a Cluster, the last change of each script, for every node to repeat. No content means deleted,
# and that of a link is its target.
# script_revisions: every edit_revision that the folder has had. A node whose copy is at another has seen edits that
# this database has not, as after a restore.
STATEMENTS = """
CREATE TABLE script_folders (
    project_id {id} PRIMARY KEY REFERENCES projects,
    edit_revision BIGINT NOT NULL DEFAULT 0,
    packages_key TEXT NOT NULL DEFAULT '',
    packages TEXT NOT NULL DEFAULT '[]'
) {clustered};

CREATE TABLE script_edits (
    project_id {id} NOT NULL,
    path {id} NOT NULL,
    revision BIGINT NOT NULL,
    mode INTEGER NOT NULL,
    bytes BIGINT NOT NULL,
    content {blob},
    PRIMARY KEY (project_id, path)
);
CREATE INDEX script_edits_in_order ON script_edits (project_id, revision);

CREATE TABLE script_revisions (
    project_id {id} NOT NULL,
    revision BIGINT NOT NULL,
    PRIMARY KEY (project_id, revision)
) {clustered}
"""
