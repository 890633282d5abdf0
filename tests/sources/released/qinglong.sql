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
INSERT INTO "audit" VALUES(1,'default','a359738922ccb1da','import.qinglong2','owner:0','allowed','store_owner','/tmp/qinglong-format1-imports/panel/data',1799080058250);
INSERT INTO "audit" VALUES(2,'default','845b0a1221738901','import.crontab','owner:0','allowed','store_owner','-',1799080058378);
INSERT INTO "audit" VALUES(3,'default','6e819f3414c16389','task.apply','owner:0','allowed','store_owner','tea tea-conc tea-desi weather clean slow',1799080058478);
INSERT INTO "audit" VALUES(4,'default','b7357901859e887f','task.definition.delete','owner:0','allowed','store_owner','tea-desi',1799080058569);
INSERT INTO "audit" VALUES(5,'default','f4ba980c9cc1100e','secret.put','owner:0','allowed','store_owner','CITY',1799080058637);
INSERT INTO "audit" VALUES(6,'default','64c5588d8872698c','task.switch','owner:0','allowed','store_owner','weather',1799080058729);
INSERT INTO "audit" VALUES(7,'default','a85b062d61139263','task.switch','owner:0','allowed','store_owner','weather',1799080058820);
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
CREATE TABLE events (
    run_seq BIGINT NOT NULL,
    sequence BIGINT NOT NULL,
    type TEXT NOT NULL,
    actor TEXT NOT NULL,
    created_at_ms BIGINT NOT NULL,
    PRIMARY KEY (run_seq, sequence)
) WITHOUT ROWID;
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
INSERT INTO "projects" VALUES('default','active',1799080058240);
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
INSERT INTO "revisions" VALUES('default','tea',1,1799080058248,'','*','{"name":"茶社签到","schedule":"30 8 * * *","timezone":"Asia/Shanghai","overlap":"replace","run":["python3","tea.py"],"timeout":"1h","workdir":"/tmp/qinglong-format1-imports/data/imported/qinglong2/data/scripts","secrets":["*"],"env":{"NODE_PATH":"/tmp/qinglong-format1-imports/data/imported/qinglong2/node_modules:/usr/local/lib/node_modules:/usr/lib/node_modules","PYTHONPATH":"/tmp/qinglong-format1-imports/data/imported/qinglong2/data/config:/tmp/qinglong-format1-imports/data/imported/qinglong2/python","PYTHONUNBUFFERED":"1","QL_DIR":"/tmp/qinglong-format1-imports/data/imported/qinglong2"}}');
INSERT INTO "revisions" VALUES('default','tea-conc',1,1799080058248,'','* TEA_CK','{"name":"茶社签到","schedule":"0 0 9 * * *","timezone":"Asia/Shanghai","overlap":"allow","run":["python3","tea.py"],"for_each":{"secret":"TEA_CK","split":"&"},"timeout":"1h","workdir":"/tmp/qinglong-format1-imports/data/imported/qinglong2/data/scripts","secrets":["*"],"env":{"NODE_PATH":"/tmp/qinglong-format1-imports/data/imported/qinglong2/node_modules:/usr/local/lib/node_modules:/usr/lib/node_modules","PYTHONPATH":"/tmp/qinglong-format1-imports/data/imported/qinglong2/data/config:/tmp/qinglong-format1-imports/data/imported/qinglong2/python","PYTHONUNBUFFERED":"1","QL_DIR":"/tmp/qinglong-format1-imports/data/imported/qinglong2"}}');
INSERT INTO "revisions" VALUES('default','tea-desi',1,1799080058248,'','* TEA_CK','{"name":"Two accounts","timezone":"Asia/Shanghai","overlap":"allow","run":["python3","tea.py"],"timeout":"1h","workdir":"/tmp/qinglong-format1-imports/data/imported/qinglong2/data/scripts","secrets":["*"],"env":{"NODE_PATH":"/tmp/qinglong-format1-imports/data/imported/qinglong2/node_modules:/usr/local/lib/node_modules:/usr/lib/node_modules","PYTHONPATH":"/tmp/qinglong-format1-imports/data/imported/qinglong2/data/config:/tmp/qinglong-format1-imports/data/imported/qinglong2/python","PYTHONUNBUFFERED":"1","QL_DIR":"/tmp/qinglong-format1-imports/data/imported/qinglong2","TEA_CK":{"secret":"TEA_CK","split":"&","pick":"2-3"}}}');
INSERT INTO "revisions" VALUES('default','weather',1,1799080058248,'','*','{"name":"Weather","schedule":["0 1/4 * * *","15 7 * * 1-5"],"timezone":"Asia/Shanghai","overlap":"allow","run":["node","weather.js"],"timeout":"1h","workdir":"/tmp/qinglong-format1-imports/data/imported/qinglong2/data/scripts/club_tools","secrets":["*"],"env":{"NODE_PATH":"/tmp/qinglong-format1-imports/data/imported/qinglong2/node_modules:/usr/local/lib/node_modules:/usr/lib/node_modules","PYTHONPATH":"/tmp/qinglong-format1-imports/data/imported/qinglong2/data/config:/tmp/qinglong-format1-imports/data/imported/qinglong2/python","PYTHONUNBUFFERED":"1","QL_DIR":"/tmp/qinglong-format1-imports/data/imported/qinglong2"}}');
INSERT INTO "revisions" VALUES('default','clean',1,1799080058248,'','*','{"name":"Clean","schedule":"@boot","timezone":"Asia/Shanghai","overlap":"allow","run":["bash","-c","set -- clean.sh\neval ''export MODE=deep''\ncd /tmp/qinglong-format1-imports/data/imported/qinglong2/data/scripts || exit\nbash clean.sh"],"timeout":"1h","workdir":"/tmp/qinglong-format1-imports/data/imported/qinglong2/data/scripts","secrets":["*"],"env":{"NODE_PATH":"/tmp/qinglong-format1-imports/data/imported/qinglong2/node_modules:/usr/local/lib/node_modules:/usr/lib/node_modules","PYTHONPATH":"/tmp/qinglong-format1-imports/data/imported/qinglong2/data/config:/tmp/qinglong-format1-imports/data/imported/qinglong2/python","PYTHONUNBUFFERED":"1","QL_DIR":"/tmp/qinglong-format1-imports/data/imported/qinglong2"}}');
INSERT INTO "revisions" VALUES('default','slow',1,1799080058248,'','*','{"name":"Slow","schedule":"0 0 29 2 *","timezone":"Asia/Shanghai","overlap":"allow","run":["python3","slow.py"],"timeout":"2s","workdir":"/tmp/qinglong-format1-imports/data/imported/qinglong2/data/scripts","secrets":["*"],"env":{"NODE_PATH":"/tmp/qinglong-format1-imports/data/imported/qinglong2/node_modules:/usr/local/lib/node_modules:/usr/lib/node_modules","PYTHONPATH":"/tmp/qinglong-format1-imports/data/imported/qinglong2/data/config:/tmp/qinglong-format1-imports/data/imported/qinglong2/python","PYTHONUNBUFFERED":"1","QL_DIR":"/tmp/qinglong-format1-imports/data/imported/qinglong2"}}');
INSERT INTO "revisions" VALUES('default','then',1,1799080058376,'','KEY','{"schedule":"0 1 * * *","timezone":"UTC","overlap":"allow","run":"if [ -x /opt/rotate ]; then /opt/rotate; fi","workdir":"~","secrets":["KEY"]}');
INSERT INTO "revisions" VALUES('default','takes-a-second-or-two',1,1799080058376,'','KEY','{"name":"takes a second or two","schedule":"0 2 * * *","timezone":"UTC","overlap":"allow","run":"/opt/clear","workdir":"~","secrets":["KEY"]}');
INSERT INTO "revisions" VALUES('default','tea',2,1799080058478,'schedule','*','{"name":"茶社签到","schedule":"31 8 * * *","timezone":"Asia/Shanghai","overlap":"replace","run":["python3","tea.py"],"timeout":"1h","workdir":"/tmp/qinglong-format1-imports/data/imported/qinglong2/data/scripts","secrets":["*"],"env":{"NODE_PATH":"/tmp/qinglong-format1-imports/data/imported/qinglong2/node_modules:/usr/local/lib/node_modules:/usr/lib/node_modules","PYTHONPATH":"/tmp/qinglong-format1-imports/data/imported/qinglong2/data/config:/tmp/qinglong-format1-imports/data/imported/qinglong2/python","PYTHONUNBUFFERED":"1","QL_DIR":"/tmp/qinglong-format1-imports/data/imported/qinglong2"}}');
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
CREATE TABLE secrets (
    project_id TEXT NOT NULL REFERENCES projects,
    name TEXT NOT NULL,
    key_id TEXT NOT NULL,
    updated_at_ms BIGINT NOT NULL,
    sealed BLOB NOT NULL,
    PRIMARY KEY (project_id, name)
);
INSERT INTO "secrets" VALUES('default','KEEP_DAYS','87bcd3a3',1799080058247,X'6CA7B154AC8A19BC166390049316869B6D4879AFB3975D261FAF82387F28BD9B5A4CEB139B030599E582');
INSERT INTO "secrets" VALUES('default','TEA_CK','87bcd3a3',1799080058247,X'A76076C51255C62BCF16B3063A15FB3B03C7C363E9511C1B443B4FB93876D9C6F143E7062F59017657F9C5E6D208895F0A52F8B928309D2429BD4F16F5C12F84966979203F5A3DFEF5362F7C5D0FBBF1FF6359A221514ACDFD8F');
INSERT INTO "secrets" VALUES('default','CITY','87bcd3a3',1799080058637,X'2EF65482CFAFC297CBC5611C523B6F6C37F24807D371A225ECA39DC6AC8766660300E2DD67A0A569589AEB71');
INSERT INTO "secrets" VALUES('default','KEY','87bcd3a3',1799080058376,X'713098D08C8B6AB97BEA2424609AB13A1B904E7BD7AC10700B58C0058D73FFBCC284E024EBAE7BC80842BB91335BF0DFB626CB');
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
INSERT INTO "tasks" VALUES('default','tea',2,'茶社签到','task',1799080058478,0,0,0,0,'/tmp/qinglong-format1-imports/data/imported/qinglong2/tasks.toml',NULL,'31 8 * * *','Asia/Shanghai',NULL,1799080058478,NULL,NULL,NULL,NULL,NULL,0,0,NULL,NULL,NULL,0,0,0,0,NULL,'[]');
INSERT INTO "tasks" VALUES('default','tea-conc',1,'茶社签到','task',1799080058248,0,0,0,0,'/tmp/qinglong-format1-imports/data/imported/qinglong2/tasks.toml',NULL,'0 0 9 * * *','Asia/Shanghai',NULL,1799080058248,NULL,NULL,NULL,NULL,NULL,0,0,NULL,NULL,NULL,0,0,0,0,NULL,'[]');
INSERT INTO "tasks" VALUES('default','tea-desi',1,'Two accounts','task',1799080058248,1,0,NULL,0,NULL,NULL,NULL,'Asia/Shanghai',NULL,1799080058568,NULL,NULL,NULL,NULL,NULL,0,0,NULL,NULL,NULL,0,0,0,0,NULL,'[]');
INSERT INTO "tasks" VALUES('default','weather',1,'Weather','task',1799080058820,0,0,0,0,'/tmp/qinglong-format1-imports/data/imported/qinglong2/tasks.toml',NULL,'0 1/4 * * *
15 7 * * 1-5','Asia/Shanghai',NULL,1799080058820,NULL,NULL,NULL,NULL,NULL,0,0,NULL,NULL,NULL,0,0,0,0,NULL,'[]');
INSERT INTO "tasks" VALUES('default','clean',1,'Clean','task',1799080058248,0,0,0,0,'/tmp/qinglong-format1-imports/data/imported/qinglong2/tasks.toml',NULL,'@boot','Asia/Shanghai',NULL,1799080058248,NULL,'',NULL,NULL,NULL,0,0,NULL,NULL,NULL,0,0,0,0,NULL,'[]');
INSERT INTO "tasks" VALUES('default','slow',1,'Slow','task',1799080058248,0,0,0,1,'/tmp/qinglong-format1-imports/data/imported/qinglong2/tasks.toml',NULL,'0 0 29 2 *','Asia/Shanghai',NULL,1799080058248,NULL,NULL,NULL,NULL,NULL,0,0,NULL,NULL,NULL,0,0,0,0,NULL,'[]');
INSERT INTO "tasks" VALUES('default','then',1,'then','task',1799080058376,0,0,0,0,'/tmp/qinglong-format1-imports/data/imported/crontab/tasks.toml',NULL,'0 1 * * *','UTC',NULL,1799080058376,NULL,NULL,NULL,NULL,NULL,0,0,NULL,NULL,NULL,0,0,0,0,NULL,'[]');
INSERT INTO "tasks" VALUES('default','takes-a-second-or-two',1,'takes a second or two','task',1799080058376,0,0,0,0,'/tmp/qinglong-format1-imports/data/imported/crontab/tasks.toml',NULL,'0 2 * * *','UTC',NULL,1799080058376,NULL,NULL,NULL,NULL,NULL,0,0,NULL,NULL,NULL,0,0,0,0,NULL,'[]');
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
PRAGMA application_id = 0;
PRAGMA user_version = 1;
