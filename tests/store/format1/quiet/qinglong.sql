BEGIN TRANSACTION;
CREATE TABLE alerts (
    seq INTEGER PRIMARY KEY,
    project_id TEXT NOT NULL,
    task_id TEXT NOT NULL,
    secret_name TEXT NOT NULL,
    due_at_ms BIGINT NOT NULL,
    tries INTEGER NOT NULL DEFAULT 0,
    deferred INTEGER NOT NULL,
    payload TEXT NOT NULL
);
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
) WITHOUT ROWID;
INSERT INTO "attempts" VALUES(1,6,'main',1,'succeeded','43e80515a2ea3269','router',1798908752930,1798908752958,NULL,NULL,0,NULL,1,NULL,8192,0);
INSERT INTO "attempts" VALUES(2,7,'tell',1,'succeeded','43e80515a2ea3269','router',1798908752975,1798908752987,NULL,NULL,0,NULL,1,NULL,0,0);
INSERT INTO "attempts" VALUES(2,12,'fan.1',1,'failed','43e80515a2ea3269','router',1798908752975,1798908752988,'exit_nonzero',NULL,3,NULL,0,NULL,0,0);
INSERT INTO "attempts" VALUES(2,14,'fan.2',1,'failed','43e80515a2ea3269','router',1798908752975,1798908752988,'exit_nonzero',NULL,3,NULL,1,NULL,0,0);
INSERT INTO "attempts" VALUES(3,7,'tell',1,'succeeded','43e80515a2ea3269','router',1798908753005,1798908753014,NULL,NULL,0,NULL,1,NULL,0,0);
INSERT INTO "attempts" VALUES(3,12,'fan.1',1,'succeeded','43e80515a2ea3269','router',1798908753006,1798908753014,NULL,NULL,0,NULL,0,NULL,0,0);
INSERT INTO "attempts" VALUES(3,14,'fan.2',1,'succeeded','43e80515a2ea3269','router',1798908753006,1798908753015,NULL,NULL,0,NULL,0,NULL,0,0);
CREATE TABLE audit (
    seq INTEGER PRIMARY KEY,
    project_id TEXT NOT NULL,
    request_id TEXT NOT NULL,
    operation_id TEXT NOT NULL,
    subject TEXT,
    outcome TEXT NOT NULL,
    reasons TEXT NOT NULL,
    target TEXT,
    occurred_at_ms BIGINT NOT NULL
);
INSERT INTO "audit" VALUES(1,'default','3162fa8cd1645fa8','task.apply','owner:0','allowed','store_owner','hello flow',1798908752307);
INSERT INTO "audit" VALUES(2,'old','0a70456fa233c3e9','project.create','owner:0','allowed','store_owner','old',1798908752667);
INSERT INTO "audit" VALUES(3,'old','ff6dae4fb6d02fb7','project.archive','owner:0','allowed','store_owner','old',1798908752800);
CREATE TABLE credentials (
    id TEXT PRIMARY KEY,
    project_id TEXT NOT NULL REFERENCES projects,
    name TEXT NOT NULL,
    role TEXT NOT NULL,
    key_id TEXT NOT NULL,
    digest TEXT NOT NULL,
    created_at_ms BIGINT NOT NULL,
    expires_at_ms BIGINT,
    revoked_at_ms BIGINT
) WITHOUT ROWID;
INSERT INTO "credentials" VALUES('1e646b8b5dfc0369','default','reader','admin','b08acbc8','bf4d93463039c2cf3e9dff654c2e6f4c64c43ca4c54ae57c598d5b1b4ed63cee',1798908752031,NULL,NULL);
CREATE TABLE events (
    run_seq BIGINT NOT NULL,
    sequence BIGINT NOT NULL,
    type TEXT NOT NULL,
    actor TEXT NOT NULL,
    created_at_ms BIGINT NOT NULL,
    PRIMARY KEY (run_seq, sequence)
) WITHOUT ROWID;
INSERT INTO "events" VALUES(1,1,'run.created','user',1798908752924);
INSERT INTO "events" VALUES(1,2,'run.queued','user',1798908752924);
INSERT INTO "events" VALUES(1,3,'step.ready','user',1798908752924);
INSERT INTO "events" VALUES(1,4,'run.running','executor',1798908752930);
INSERT INTO "events" VALUES(1,5,'step.running','executor',1798908752930);
INSERT INTO "events" VALUES(1,6,'attempt.running','executor',1798908752930);
INSERT INTO "events" VALUES(1,7,'attempt.succeeded','executor',1798908752958);
INSERT INTO "events" VALUES(1,8,'step.succeeded','executor',1798908752958);
INSERT INTO "events" VALUES(1,9,'run.succeeded','executor',1798908752958);
INSERT INTO "events" VALUES(2,1,'run.created','user',1798908752969);
INSERT INTO "events" VALUES(2,2,'run.queued','user',1798908752969);
INSERT INTO "events" VALUES(2,3,'step.ready','user',1798908752969);
INSERT INTO "events" VALUES(2,4,'step.ready','user',1798908752969);
INSERT INTO "events" VALUES(2,5,'run.running','executor',1798908752975);
INSERT INTO "events" VALUES(2,6,'step.running','executor',1798908752975);
INSERT INTO "events" VALUES(2,7,'attempt.running','executor',1798908752975);
INSERT INTO "events" VALUES(2,8,'step.running','executor',1798908752975);
INSERT INTO "events" VALUES(2,9,'step.ready','executor',1798908752975);
INSERT INTO "events" VALUES(2,10,'step.ready','executor',1798908752975);
INSERT INTO "events" VALUES(2,11,'step.running','executor',1798908752975);
INSERT INTO "events" VALUES(2,12,'attempt.running','executor',1798908752975);
INSERT INTO "events" VALUES(2,13,'step.running','executor',1798908752975);
INSERT INTO "events" VALUES(2,14,'attempt.running','executor',1798908752975);
INSERT INTO "events" VALUES(2,15,'attempt.succeeded','executor',1798908752987);
INSERT INTO "events" VALUES(2,16,'step.succeeded','executor',1798908752987);
INSERT INTO "events" VALUES(2,17,'attempt.failed','executor',1798908752988);
INSERT INTO "events" VALUES(2,18,'step.failed','executor',1798908752988);
INSERT INTO "events" VALUES(2,19,'attempt.failed','executor',1798908752988);
INSERT INTO "events" VALUES(2,20,'step.failed','executor',1798908752988);
INSERT INTO "events" VALUES(2,21,'step.failed','executor',1798908752988);
INSERT INTO "events" VALUES(2,22,'step.skipped','executor',1798908752988);
INSERT INTO "events" VALUES(2,23,'step.skipped','executor',1798908752988);
INSERT INTO "events" VALUES(2,24,'step.skipped','executor',1798908752988);
INSERT INTO "events" VALUES(2,25,'run.failed','executor',1798908752988);
INSERT INTO "events" VALUES(3,1,'run.created','user',1798908752999);
INSERT INTO "events" VALUES(3,2,'run.queued','user',1798908752999);
INSERT INTO "events" VALUES(3,3,'step.ready','user',1798908752999);
INSERT INTO "events" VALUES(3,4,'step.ready','user',1798908752999);
INSERT INTO "events" VALUES(3,5,'run.running','executor',1798908753005);
INSERT INTO "events" VALUES(3,6,'step.running','executor',1798908753005);
INSERT INTO "events" VALUES(3,7,'attempt.running','executor',1798908753005);
INSERT INTO "events" VALUES(3,8,'step.running','executor',1798908753006);
INSERT INTO "events" VALUES(3,9,'step.ready','executor',1798908753006);
INSERT INTO "events" VALUES(3,10,'step.ready','executor',1798908753006);
INSERT INTO "events" VALUES(3,11,'step.running','executor',1798908753006);
INSERT INTO "events" VALUES(3,12,'attempt.running','executor',1798908753006);
INSERT INTO "events" VALUES(3,13,'step.running','executor',1798908753006);
INSERT INTO "events" VALUES(3,14,'attempt.running','executor',1798908753006);
INSERT INTO "events" VALUES(3,15,'attempt.succeeded','executor',1798908753014);
INSERT INTO "events" VALUES(3,16,'step.succeeded','executor',1798908753014);
INSERT INTO "events" VALUES(3,17,'attempt.succeeded','executor',1798908753014);
INSERT INTO "events" VALUES(3,18,'step.succeeded','executor',1798908753014);
INSERT INTO "events" VALUES(3,19,'attempt.succeeded','executor',1798908753015);
INSERT INTO "events" VALUES(3,20,'step.succeeded','executor',1798908753015);
INSERT INTO "events" VALUES(3,21,'step.succeeded','executor',1798908753015);
INSERT INTO "events" VALUES(3,22,'step.waiting_approval','executor',1798908753015);
INSERT INTO "events" VALUES(3,23,'run.waiting_approval','executor',1798908753015);
CREATE TABLE log_chunks (
    attempt_id TEXT NOT NULL,
    start BIGINT NOT NULL,
    content BLOB NOT NULL,
    PRIMARY KEY (attempt_id, start)
);
CREATE TABLE outputs (
    run_seq BIGINT NOT NULL,
    step_key TEXT NOT NULL,
    key_id TEXT,
    content BLOB NOT NULL,
    PRIMARY KEY (run_seq, step_key)
);
INSERT INTO "outputs" VALUES(2,'tell','b08acbc8',X'0F4ECC0CC40F6FA24704231A8CB1A251C1AC6BFAF8DF9CA5FE08B1C2DF2106119E6042DD53A96FD2A55E52618158F37C6780A7B89A052C0933F05C84F6CC493D20CA2080974CD9E46105BFCA4736F5AFE5FFA6BCC3E74FF39BA93AFA4B89F627CCBF2879BEE3');
INSERT INTO "outputs" VALUES(3,'tell','b08acbc8',X'587725D0C0FB9F1B31C8C85563BE509A509D73E949213F75C5C5C4A0BFF3A7CEBDBB7D0F1657DB4F27410AC758489996D7ADE50785E561CCC459D496EFBC6EE717941F5FCB944520F07A6E17A1A58662FC7A72125CA94AE6AE8887BDA82970CE04348F491787');
CREATE TABLE owners (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    serves INTEGER NOT NULL,
    slots INTEGER NOT NULL,
    labels TEXT NOT NULL,
    listen TEXT,
    boot TEXT NOT NULL,
    key_ids TEXT NOT NULL,
    started_at_ms BIGINT NOT NULL,
    lease_until_ms BIGINT
) WITHOUT ROWID;
CREATE TABLE projects (
    id TEXT PRIMARY KEY,
    status TEXT NOT NULL CHECK (status IN ('active', 'archived')),
    created_at_ms BIGINT NOT NULL
) WITHOUT ROWID;
INSERT INTO "projects" VALUES('default','active',1798908751926);
INSERT INTO "projects" VALUES('old','archived',1798908752667);
CREATE TABLE queue (
    run_seq BIGINT NOT NULL,
    position INTEGER NOT NULL,
    step_key TEXT NOT NULL,
    since_ms BIGINT NOT NULL,
    due_at_ms BIGINT NOT NULL,
    runs_on TEXT NOT NULL,
    PRIMARY KEY (run_seq, position)
) WITHOUT ROWID;
CREATE TABLE revisions (
    project_id TEXT NOT NULL,
    task_id TEXT NOT NULL,
    revision BIGINT NOT NULL,
    created_at_ms BIGINT NOT NULL,
    changed_keys TEXT NOT NULL,
    secret_names TEXT NOT NULL,
    definition TEXT NOT NULL,
    PRIMARY KEY (project_id, task_id, revision)
);
INSERT INTO "revisions" VALUES('default','hello',1,1798908752307,'','WORD','{"name":"你好","schedule":["30 3 1 1 *","@boot"],"timezone":"UTC","run":"test \"$WORD\" = correct-horse-battery && seq 400","workdir":"/","secrets":["WORD"]}');
INSERT INTO "revisions" VALUES('default','flow',1,1798908752307,'','WORD','{"timezone":"UTC","workdir":"/","params":{"CODE":"0"},"steps":{"tell":{"run":"echo \"SAID=$WORD\" >> \"$QINGLONG_OUTPUT\"","secrets":["WORD"]},"fan":{"run":"exit \"$CODE\"","for_each":["a","b"]},"ask":{"approval":"Go on?","needs":["fan"]},"hear":{"run":"test \"$SAID\" = correct-horse-battery","needs":["tell","ask"]},"call":{"task":"hello","needs":["ask"]}}}');
CREATE TABLE runs (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    project_id TEXT NOT NULL,
    task_id TEXT NOT NULL,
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
INSERT INTO "runs" VALUES(1,'bcb893d922620e30','default','hello',1,'manual','succeeded',3,9,1798908752924,1798908752958,1798908752930,1798908752958,0,NULL,'43e80515a2ea3269',NULL,NULL,NULL,0,1049,NULL);
INSERT INTO "runs" VALUES(2,'d0b21fa18860beba','default','flow',1,'manual','failed',8,25,1798908752969,1798908752988,1798908752975,1798908752988,0,NULL,'43e80515a2ea3269',NULL,NULL,NULL,0,3124,'{"params": {"CODE": "3"}, "pins": {"hello": 1}}');
INSERT INTO "runs" VALUES(3,'e0bdb4f9796a12ee','default','flow',1,'manual','waiting_approval',8,23,1798908752999,1798908753015,1798908753005,NULL,0,NULL,'43e80515a2ea3269',NULL,NULL,NULL,0,221,'{"pins": {"hello": 1}}');
CREATE TABLE secrets (
    project_id TEXT NOT NULL REFERENCES projects,
    name TEXT NOT NULL,
    key_id TEXT NOT NULL,
    updated_at_ms BIGINT NOT NULL,
    sealed BLOB NOT NULL,
    PRIMARY KEY (project_id, name)
);
INSERT INTO "secrets" VALUES('default','WORD','b08acbc8',1798908752009,X'B4190D397C8A6DEB09D568DD22419AD16834516BA020E87E03091CA43A9C7F6B16011AD97F31254184477921A275DACDFC2D21F4781EF5EA79280DF88C');
CREATE TABLE steps (
    run_seq BIGINT NOT NULL,
    step_key TEXT NOT NULL,
    position INTEGER NOT NULL,
    id TEXT NOT NULL,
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
) WITHOUT ROWID;
INSERT INTO "steps" VALUES(1,'main',1,'bcb893d922620e30-s1',NULL,'task',1,'succeeded',4,1,1798908752924,1798908752930,1798908752958,NULL,1798908752924,1798908752958,NULL,6,0,NULL,NULL);
INSERT INTO "steps" VALUES(2,'ask',3,'d0b21fa18860beba-s3',NULL,'approval',1,'skipped',2,0,NULL,NULL,1798908752988,'dependency_not_succeeded',1798908752969,1798908752988,'fan',NULL,0,'fan','Go on?');
INSERT INTO "steps" VALUES(2,'call',5,'d0b21fa18860beba-s5',NULL,'subworkflow',1,'skipped',2,0,NULL,NULL,1798908752988,'dependency_not_succeeded',1798908752969,1798908752988,'fan',NULL,0,'ask',NULL);
INSERT INTO "steps" VALUES(2,'fan',2,'d0b21fa18860beba-s2',NULL,'task',1,'failed',4,0,1798908752969,1798908752975,1798908752988,'child_not_succeeded',1798908752969,1798908752988,NULL,NULL,2,NULL,NULL);
INSERT INTO "steps" VALUES(2,'fan.1',6,'d0b21fa18860beba-s6','d0b21fa18860beba-s2','task',1,'failed',4,1,1798908752975,1798908752975,1798908752988,'exit_nonzero',1798908752975,1798908752988,NULL,12,0,NULL,NULL);
INSERT INTO "steps" VALUES(2,'fan.2',7,'d0b21fa18860beba-s7','d0b21fa18860beba-s2','task',1,'failed',4,1,1798908752975,1798908752975,1798908752988,'exit_nonzero',1798908752975,1798908752988,NULL,14,0,NULL,NULL);
INSERT INTO "steps" VALUES(2,'hear',4,'d0b21fa18860beba-s4',NULL,'task',1,'skipped',2,0,NULL,NULL,1798908752988,'dependency_not_succeeded',1798908752969,1798908752988,'fan',NULL,0,'tell ask',NULL);
INSERT INTO "steps" VALUES(2,'tell',1,'d0b21fa18860beba-s1',NULL,'task',1,'succeeded',4,1,1798908752969,1798908752975,1798908752987,NULL,1798908752969,1798908752987,NULL,7,0,NULL,NULL);
INSERT INTO "steps" VALUES(3,'ask',3,'e0bdb4f9796a12ee-s3',NULL,'approval',1,'waiting_approval',2,0,1798908753015,NULL,NULL,NULL,1798908752999,1798908753015,NULL,NULL,0,'fan','Go on?');
INSERT INTO "steps" VALUES(3,'call',5,'e0bdb4f9796a12ee-s5',NULL,'subworkflow',1,'pending',1,0,NULL,NULL,NULL,NULL,1798908752999,1798908752999,NULL,NULL,0,'ask',NULL);
INSERT INTO "steps" VALUES(3,'fan',2,'e0bdb4f9796a12ee-s2',NULL,'task',1,'succeeded',4,0,1798908752999,1798908753006,1798908753015,NULL,1798908752999,1798908753015,NULL,NULL,2,NULL,NULL);
INSERT INTO "steps" VALUES(3,'fan.1',6,'e0bdb4f9796a12ee-s6','e0bdb4f9796a12ee-s2','task',1,'succeeded',4,1,1798908753006,1798908753006,1798908753014,NULL,1798908753006,1798908753014,NULL,12,0,NULL,NULL);
INSERT INTO "steps" VALUES(3,'fan.2',7,'e0bdb4f9796a12ee-s7','e0bdb4f9796a12ee-s2','task',1,'succeeded',4,1,1798908753006,1798908753006,1798908753015,NULL,1798908753006,1798908753015,NULL,14,0,NULL,NULL);
INSERT INTO "steps" VALUES(3,'hear',4,'e0bdb4f9796a12ee-s4',NULL,'task',1,'pending',1,0,NULL,NULL,NULL,NULL,1798908752999,1798908752999,NULL,NULL,0,'tell ask',NULL);
INSERT INTO "steps" VALUES(3,'tell',1,'e0bdb4f9796a12ee-s1',NULL,'task',1,'succeeded',4,1,1798908752999,1798908753005,1798908753014,NULL,1798908752999,1798908753014,NULL,7,0,NULL,NULL);
CREATE TABLE tasks (
    project_id TEXT NOT NULL REFERENCES projects,
    id TEXT NOT NULL,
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
INSERT INTO "tasks" VALUES('default','hello',1,'你好','task',1798908752307,0,0,0,0,'/srv/tasks/t.toml',NULL,'30 3 1 1 *
@boot','UTC',NULL,1798908752307,NULL,'1954f0a4-e315-48f3-b327-da2714a91e0c/13',NULL,NULL,NULL,0,0,1,1,NULL,1,0,1049,8192,NULL,'[{"runId":"bcb893d922620e30","status":"succeeded","finishedAtMs":1798908752958}]');
INSERT INTO "tasks" VALUES('default','flow',1,'flow','workflow',1798908752307,0,1,1,0,'/srv/tasks/t.toml','hello',NULL,'UTC',NULL,1798908752307,NULL,NULL,NULL,NULL,NULL,0,0,3,NULL,2,0,1,3124,0,NULL,'[{"runId":"d0b21fa18860beba","status":"failed","finishedAtMs":1798908752988}]');
CREATE UNIQUE INDEX credentials_named ON credentials (project_id, name) WHERE revoked_at_ms IS NULL;
CREATE INDEX audit_page ON audit (project_id, seq);
CREATE INDEX tasks_due ON tasks (next_at_ms) WHERE next_at_ms IS NOT NULL;
CREATE INDEX tasks_calling ON tasks (project_id, id) WHERE calls IS NOT NULL;
CREATE INDEX runs_page ON runs (project_id, created_at_ms, id);
CREATE INDEX runs_of_task ON runs (project_id, task_id, created_at_ms, id);
CREATE INDEX runs_active ON runs (project_id, task_id, seq) WHERE finished_at_ms IS NULL;
CREATE INDEX runs_ended ON runs (project_id, status, created_at_ms, id) WHERE finished_at_ms IS NOT NULL;
CREATE INDEX runs_ended_of_task ON runs (project_id, task_id, status, created_at_ms, id)
    WHERE finished_at_ms IS NOT NULL;
CREATE UNIQUE INDEX runs_mutation ON runs (project_id, task_id, mutation_id) WHERE mutation_id IS NOT NULL;
CREATE INDEX steps_not_succeeded ON steps (run_seq, status, position) WHERE result_code IS NOT NULL;
CREATE INDEX queue_delayed ON queue (due_at_ms) WHERE due_at_ms > 0;
CREATE INDEX attempts_running ON attempts (owner_id) WHERE finished_at_ms IS NULL;
CREATE INDEX attempts_logged ON attempts (run_seq, number) WHERE log_bytes > 0;
CREATE INDEX outputs_sealed ON outputs (key_id) WHERE key_id IS NOT NULL;
CREATE INDEX alerts_due ON alerts (due_at_ms);
CREATE INDEX alerts_of_task ON alerts (project_id, task_id);
COMMIT;
PRAGMA user_version = 1;
