# A record is in one of the two indexes, so that a change writes no more pages than a read.
STATEMENTS = """
ALTER TABLE audit ADD COLUMN is_change INTEGER NOT NULL DEFAULT 0;
ALTER TABLE audit ADD COLUMN result TEXT;
ALTER TABLE audit ADD COLUMN touched TEXT;
UPDATE audit SET is_change = 1 WHERE outcome = 'allowed' AND (subject LIKE 'owner:%' OR operation_id IN (
    'run.start', 'run.cancel', 'run.retry', 'approval.decide', 'task.definition.put', 'task.definition.delete',
    'task.switch', 'secret.put', 'secret.delete'));
DROP INDEX audit_page;
CREATE INDEX audit_changes ON audit (project_id, seq) WHERE is_change = 1;
CREATE INDEX audit_others ON audit (project_id, seq) WHERE is_change = 0
"""
