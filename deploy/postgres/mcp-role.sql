-- A role for `qinglong mcp`: it reads what the tools show, and appends audit records.
-- Run this in the store's database once the store exists, as a superuser or an owner who may create roles.
-- Then give the role a password, with psql's \password qinglong_mcp.
-- It is safe to run again, and should be after an upgrade.

DO $$
BEGIN
    IF to_regrole('qinglong_mcp') IS NULL THEN
        CREATE ROLE qinglong_mcp LOGIN;
    END IF;
    EXECUTE format('GRANT CONNECT ON DATABASE %I TO qinglong_mcp', current_database());
    EXECUTE format('GRANT USAGE ON SCHEMA %I TO qinglong_mcp', current_schema());
END
$$;

GRANT SELECT ON store_format, projects, credentials, tasks, runs, steps, events, queue, attempts, owners, log_chunks
    TO qinglong_mcp;

-- A diagnosis says which keys and secrets changed. It needs neither a definition nor a secret's value.
GRANT SELECT (project_id, task_id, revision, changed_keys, secret_names) ON revisions TO qinglong_mcp;
GRANT SELECT (project_id, name, updated_at_ms) ON secrets TO qinglong_mcp;
GRANT SELECT ON receivers, alert_rules, alerts_given_up, locks, kept_alive TO qinglong_mcp;
GRANT SELECT ON task_results, task_weeks, task_failures, task_troubles TO qinglong_mcp;
GRANT SELECT (project_id, task_id, secret_name, tries, deferred) ON alerts TO qinglong_mcp;

-- Not seq: the database alone decides a record's place.
GRANT INSERT (project_id, request_id, operation_id, subject, outcome, reasons, target, occurred_at_ms,
    is_change, result, touched) ON audit TO qinglong_mcp;
