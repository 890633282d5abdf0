# History is listed in the order in which runs were stored, which no clock can upset. The indexes hold `seq + 0`
# because PostgreSQL would answer ORDER BY seq by walking the primary key, through every project's runs.
STATEMENTS = """
DROP INDEX runs_of_task;
DROP INDEX runs_ended;
DROP INDEX runs_ended_of_task;
CREATE INDEX runs_of_slot ON runs (project_id, task_id, slot_ms) WHERE slot_ms IS NOT NULL;
CREATE INDEX runs_ended ON runs (project_id, status, (seq + 0)) WHERE finished_at_ms IS NOT NULL;
CREATE INDEX runs_ended_of_task ON runs (project_id, task_id, status, (seq + 0)) WHERE finished_at_ms IS NOT NULL
"""
