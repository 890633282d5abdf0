"""Secrets with items.

A migration has no keys, so it cannot split a value. A secret stays one sealed text, with a NULL `last_number`, until
an item is changed or a fan-out needs the items. Then each gets a row. The text is kept until an item changes, as
only it knows about empty items; after that `secrets.sealed` is empty.
"""

STATEMENTS = """
ALTER TABLE secrets ADD COLUMN last_number INTEGER;
ALTER TABLE secrets ADD COLUMN item_bytes INTEGER NOT NULL DEFAULT 0;
ALTER TABLE secrets ADD COLUMN revision BIGINT NOT NULL DEFAULT 0;
ALTER TABLE secrets ADD COLUMN by_owner INTEGER NOT NULL DEFAULT 1;

CREATE TABLE secret_items (
    project_id {id} NOT NULL REFERENCES projects,
    name {id} NOT NULL,
    number INTEGER NOT NULL,
    label TEXT,
    disabled_until_ms BIGINT,
    updated_at_ms BIGINT NOT NULL,
    revision BIGINT NOT NULL,
    moved INTEGER NOT NULL,
    key_id TEXT NOT NULL,
    sealed {blob} NOT NULL,
    PRIMARY KEY (project_id, name, number)
);

CREATE TABLE secret_undo (
    project_id {id} NOT NULL REFERENCES projects,
    name {id} NOT NULL,
    revision BIGINT NOT NULL,
    key_id TEXT NOT NULL,
    sealed {blob} NOT NULL,
    PRIMARY KEY (project_id, name)
);

CREATE TABLE private_secrets (
    project_id {id} NOT NULL REFERENCES projects,
    name {id} NOT NULL,
    PRIMARY KEY (project_id, name)
);

ALTER TABLE steps ADD COLUMN label TEXT
"""
