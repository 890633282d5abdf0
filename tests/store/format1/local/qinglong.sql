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
INSERT INTO "alerts" VALUES(1,'default','broken','PHONE',1799078542725,1,0,'{"event": "run_failed", "title": "qinglong: broken failed", "message": "Step main failed: its command reported an error. See: qinglong why f7e0fc9ec7ed26c9", "projectId": "default", "taskId": "broken", "runId": "f7e0fc9ec7ed26c9", "status": "failed", "stepKey": "main", "resultCode": "exit_nonzero", "occurredAtMs": 1799078541677}');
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
INSERT INTO "attempts" VALUES(1,6,'main',1,'succeeded','402145ce41ad2a97','router',1799078541458,1799078541461,NULL,NULL,0,NULL,1,NULL,4096,0);
INSERT INTO "attempts" VALUES(2,6,'main',1,'succeeded','402145ce41ad2a97','router',1799078541462,1799078541477,NULL,NULL,0,NULL,1,NULL,4096,0);
INSERT INTO "attempts" VALUES(3,6,'main',1,'failed','402145ce41ad2a97','router',1799078541672,1799078541677,'exit_nonzero',NULL,3,NULL,2,NULL,8192,0);
INSERT INTO "attempts" VALUES(4,6,'main',1,'failed','402145ce41ad2a97','router',1799078541804,1799078541806,'exit_nonzero',NULL,1,NULL,1,NULL,0,0);
INSERT INTO "attempts" VALUES(5,6,'login',1,'succeeded','402145ce41ad2a97','router',1799078541934,1799078541936,NULL,NULL,0,NULL,1,NULL,0,0);
INSERT INTO "attempts" VALUES(6,8,'main.1',1,'succeeded','402145ce41ad2a97','router',1799078542302,1799078542305,NULL,NULL,0,NULL,1,NULL,4096,0);
INSERT INTO "attempts" VALUES(6,13,'main.2',1,'running','402145ce41ad2a97','router',1799078542305,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,0);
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
INSERT INTO "audit" VALUES(1,'default','6cf3946a77403b72','task.apply','owner:0','allowed','store_owner','accounts picky check deploy broken later gone',1799078540509);
INSERT INTO "audit" VALUES(2,'default','9d50196894d2f4a8','import.crontab','owner:0','allowed','store_owner','/tmp/qinglong-format1/crontab',1799078540612);
INSERT INTO "audit" VALUES(3,'default','2c2a3e0f83286434','secret.put','owner:0','allowed','store_owner','COOKIES',1799078540671);
INSERT INTO "audit" VALUES(4,'default','0d9573e6800e6f91','secret.put','owner:0','allowed','store_owner','PASSWORD',1799078540729);
INSERT INTO "audit" VALUES(5,'default','8373e0e2b983d4d3','secret.put','owner:0','allowed','store_owner','PHONE',1799078540788);
INSERT INTO "audit" VALUES(6,'old','0865f31fcea227b7','project.create','owner:0','allowed','store_owner','old',1799078540842);
INSERT INTO "audit" VALUES(7,'old','0db3715d42fdab96','task.apply','owner:0','allowed','store_owner','elsewhere',1799078540919);
INSERT INTO "audit" VALUES(8,'old','1b1b154a88e32f3b','project.archive','owner:0','allowed','store_owner','old',1799078540972);
INSERT INTO "audit" VALUES(9,'default','a8ac355c6661833c','token.create','owner:0','allowed','store_owner','admin-e84d8fae8b8fdb85',1799078541030);
INSERT INTO "audit" VALUES(10,'default','ee8174575b33b1ec','token.create','owner:0','allowed','store_owner','observer-867342620cca7371',1799078541088);
INSERT INTO "audit" VALUES(11,'default','285c0791ef1d3255','token.create','owner:0','allowed','store_owner','lost',1799078541145);
INSERT INTO "audit" VALUES(12,'default','5508104c44377859','token.revoke','owner:0','allowed','store_owner','lost',1799078541197);
INSERT INTO "audit" VALUES(13,'default','7a07f1436159fb86','run.list','token:admin-e84d8fae8b8fdb85','allowed','role_admin',NULL,1799078541451);
INSERT INTO "audit" VALUES(14,'default','af862dec643a8cbc','run.list','token:observer-867342620cca7371','allowed','role_observer',NULL,1799078541453);
INSERT INTO "audit" VALUES(15,'default','f117af69981ce025','run.list',NULL,'authentication_rejected','token_revoked',NULL,1799078541455);
INSERT INTO "audit" VALUES(16,'default','3a29140cf0c05fcc','run.start','token:observer-867342620cca7371','denied','permission_missing','gone',1799078541456);
INSERT INTO "audit" VALUES(17,'default','cbc14d074d4cbd13','run.start','token:admin-e84d8fae8b8fdb85','allowed','role_admin','gone',1799078541457);
INSERT INTO "audit" VALUES(18,'default','8705dae9e0a67b00','run.start','token:admin-e84d8fae8b8fdb85','allowed','role_admin','picky',1799078541459);
INSERT INTO "audit" VALUES(19,'default','97bfd6ada1fbad34','run.start','owner:0','allowed','store_owner','broken',1799078541671);
INSERT INTO "audit" VALUES(20,'default','17fb8c893c86cb9f','run.start','owner:0','allowed','store_owner','later',1799078541802);
INSERT INTO "audit" VALUES(21,'default','79e1df4cd3bc6741','run.start','owner:0','allowed','store_owner','deploy',1799078541932);
INSERT INTO "audit" VALUES(22,'default','f38530ce4d1f827d','task.definition.delete','owner:0','allowed','store_owner','gone',1799078542087);
INSERT INTO "audit" VALUES(23,'default','7af81f26098f8f36','task.switch','owner:0','allowed','store_owner','deploy',1799078542156);
INSERT INTO "audit" VALUES(24,'default','0fa4c5be46f8ff1e','task.apply','owner:0','allowed','store_owner','accounts picky check deploy broken later',1799078542234);
INSERT INTO "audit" VALUES(25,'default','5682ae84ea348497','run.start','owner:0','allowed','store_owner','accounts',1799078542298);
INSERT INTO "audit" VALUES(26,'default','89a2424270e51c32','run.start','owner:0','allowed','store_owner','accounts',1799078542367);
INSERT INTO "audit" VALUES(27,'default','6587d52b3926c087','run.start','owner:0','allowed','store_owner','check',1799078542508);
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
INSERT INTO "credentials" VALUES('0e435be6343fb2ce','default','observer-867342620cca7371','observer','459e4a06','a44d410e8ee573918617df51a840f88ed8240ea34814af35f922ed64f01a1663',1799078541088,NULL,NULL);
INSERT INTO "credentials" VALUES('430b759f64b4710b','default','admin-e84d8fae8b8fdb85','admin','459e4a06','99f2d8eb456a2b278f10b136efd91f2888c279320ec7769bc9b701613550c766',1799078541030,NULL,NULL);
INSERT INTO "credentials" VALUES('fd66e5d2ca25d30a','default','lost','admin','459e4a06','efb6d0f8e50639f1ef806bfceb8412103afcfd99e12a7a75c947133e123d3a60',1799078541145,NULL,1799078541197);
CREATE TABLE events (
    run_seq BIGINT NOT NULL,
    sequence BIGINT NOT NULL,
    type TEXT NOT NULL,
    actor TEXT NOT NULL,
    created_at_ms BIGINT NOT NULL,
    PRIMARY KEY (run_seq, sequence)
) WITHOUT ROWID;
INSERT INTO "events" VALUES(1,1,'run.created','user',1799078541457);
INSERT INTO "events" VALUES(1,2,'run.queued','user',1799078541457);
INSERT INTO "events" VALUES(1,3,'step.ready','user',1799078541457);
INSERT INTO "events" VALUES(1,4,'run.running','executor',1799078541458);
INSERT INTO "events" VALUES(1,5,'step.running','executor',1799078541458);
INSERT INTO "events" VALUES(1,6,'attempt.running','executor',1799078541458);
INSERT INTO "events" VALUES(1,7,'attempt.succeeded','executor',1799078541461);
INSERT INTO "events" VALUES(1,8,'step.succeeded','executor',1799078541461);
INSERT INTO "events" VALUES(1,9,'run.succeeded','executor',1799078541461);
INSERT INTO "events" VALUES(2,1,'run.created','user',1799078541460);
INSERT INTO "events" VALUES(2,2,'run.queued','user',1799078541460);
INSERT INTO "events" VALUES(2,3,'step.ready','user',1799078541460);
INSERT INTO "events" VALUES(2,4,'run.running','executor',1799078541462);
INSERT INTO "events" VALUES(2,5,'step.running','executor',1799078541462);
INSERT INTO "events" VALUES(2,6,'attempt.running','executor',1799078541462);
INSERT INTO "events" VALUES(2,7,'attempt.succeeded','executor',1799078541477);
INSERT INTO "events" VALUES(2,8,'step.succeeded','executor',1799078541477);
INSERT INTO "events" VALUES(2,9,'run.succeeded','executor',1799078541477);
INSERT INTO "events" VALUES(3,1,'run.created','user',1799078541671);
INSERT INTO "events" VALUES(3,2,'run.queued','user',1799078541671);
INSERT INTO "events" VALUES(3,3,'step.ready','user',1799078541671);
INSERT INTO "events" VALUES(3,4,'run.running','executor',1799078541672);
INSERT INTO "events" VALUES(3,5,'step.running','executor',1799078541672);
INSERT INTO "events" VALUES(3,6,'attempt.running','executor',1799078541672);
INSERT INTO "events" VALUES(3,7,'attempt.failed','executor',1799078541677);
INSERT INTO "events" VALUES(3,8,'step.failed','executor',1799078541677);
INSERT INTO "events" VALUES(3,9,'run.failed','executor',1799078541677);
INSERT INTO "events" VALUES(4,1,'run.created','user',1799078541802);
INSERT INTO "events" VALUES(4,2,'run.queued','user',1799078541802);
INSERT INTO "events" VALUES(4,3,'step.ready','user',1799078541802);
INSERT INTO "events" VALUES(4,4,'run.running','executor',1799078541804);
INSERT INTO "events" VALUES(4,5,'step.running','executor',1799078541804);
INSERT INTO "events" VALUES(4,6,'attempt.running','executor',1799078541804);
INSERT INTO "events" VALUES(4,7,'attempt.failed','executor',1799078541806);
INSERT INTO "events" VALUES(4,8,'step.ready','executor',1799078541806);
INSERT INTO "events" VALUES(4,9,'run.retry_wait','executor',1799078541806);
INSERT INTO "events" VALUES(5,1,'run.created','user',1799078541932);
INSERT INTO "events" VALUES(5,2,'run.queued','user',1799078541932);
INSERT INTO "events" VALUES(5,3,'step.ready','user',1799078541932);
INSERT INTO "events" VALUES(5,4,'run.running','executor',1799078541934);
INSERT INTO "events" VALUES(5,5,'step.running','executor',1799078541934);
INSERT INTO "events" VALUES(5,6,'attempt.running','executor',1799078541934);
INSERT INTO "events" VALUES(5,7,'attempt.succeeded','executor',1799078541936);
INSERT INTO "events" VALUES(5,8,'step.succeeded','executor',1799078541936);
INSERT INTO "events" VALUES(5,9,'step.waiting_approval','executor',1799078541936);
INSERT INTO "events" VALUES(5,10,'run.waiting_approval','executor',1799078541936);
INSERT INTO "events" VALUES(6,1,'run.created','user',1799078542298);
INSERT INTO "events" VALUES(6,2,'run.queued','user',1799078542298);
INSERT INTO "events" VALUES(6,3,'step.ready','user',1799078542298);
INSERT INTO "events" VALUES(6,4,'run.running','executor',1799078542299);
INSERT INTO "events" VALUES(6,5,'step.running','executor',1799078542299);
INSERT INTO "events" VALUES(6,6,'step.ready','executor',1799078542299);
INSERT INTO "events" VALUES(6,7,'step.running','executor',1799078542302);
INSERT INTO "events" VALUES(6,8,'attempt.running','executor',1799078542302);
INSERT INTO "events" VALUES(6,9,'attempt.succeeded','executor',1799078542305);
INSERT INTO "events" VALUES(6,10,'step.succeeded','executor',1799078542305);
INSERT INTO "events" VALUES(6,11,'step.ready','executor',1799078542305);
INSERT INTO "events" VALUES(6,12,'step.running','executor',1799078542305);
INSERT INTO "events" VALUES(6,13,'attempt.running','executor',1799078542305);
INSERT INTO "events" VALUES(7,1,'run.created','user',1799078542366);
INSERT INTO "events" VALUES(7,2,'run.queued','user',1799078542366);
INSERT INTO "events" VALUES(8,1,'run.created','user',1799078542508);
INSERT INTO "events" VALUES(8,2,'run.queued','user',1799078542508);
INSERT INTO "events" VALUES(8,3,'step.ready','user',1799078542508);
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
INSERT INTO "outputs" VALUES(5,'login','459e4a06',X'AAF6D8DDE443A22D40710C0A930372D97C763E77CEAD2C371FF8C6EE33A596F086746F606AEC12B6BF7ABC07EEFA25660106FAF28D4D67098C2E94AC3DB6D8962F3B1D784CC8DE9E1FB015653BFA932C3DF3D201D547CA1A3EA52E707EC5789171BD2DD2B248A2A00D11');
INSERT INTO "outputs" VALUES(6,'main:items',NULL,X'5B223435396534613036222C205B226636663564313230663261623733373331363239373130303732636231313666222C20223463666636663066346132626364303765653034646330626434653239616135222C20223737656565353132623462353166653334383262626430313431336632613236225D5D');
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
INSERT INTO "owners" VALUES('402145ce41ad2a97','router',1,4,'','127.0.0.1:40743','b9331c2c-3091-486e-8af9-9dd7effcded8/33','459e4a06',1799078541374,NULL);
CREATE TABLE projects (
    id TEXT PRIMARY KEY,
    status TEXT NOT NULL CHECK (status IN ('active', 'archived')),
    created_at_ms BIGINT NOT NULL
) WITHOUT ROWID;
INSERT INTO "projects" VALUES('default','active',1799078540508);
INSERT INTO "projects" VALUES('old','archived',1799078540842);
CREATE TABLE queue (
    run_seq BIGINT NOT NULL,
    position INTEGER NOT NULL,
    step_key TEXT NOT NULL,
    since_ms BIGINT NOT NULL,
    due_at_ms BIGINT NOT NULL,
    runs_on TEXT NOT NULL,
    PRIMARY KEY (run_seq, position)
) WITHOUT ROWID;
INSERT INTO "queue" VALUES(4,1,'main',1799078541806,1799082141806,'');
INSERT INTO "queue" VALUES(8,1,'main',1799078542508,0,'');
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
INSERT INTO "revisions" VALUES('default','accounts',1,1799078540509,'','COOKIES','{"overlap":"queue","run":"echo \"$QINGLONG_STEP has ${#COOKIES} bytes\"\nif [ \"$STALL $QINGLONG_ATTEMPT\" = \"$QINGLONG_STEP 1\" ]; then exec sleep 5; fi\n","for_each":{"secret":"COOKIES","split":"&"},"parallel":1,"retries":1,"retry_delay":"1ms","workdir":"/","params":{"STALL":""}}');
INSERT INTO "revisions" VALUES('default','picky',1,1799078540509,'','COOKIES','{"run":"echo \"${#SOME} of ${#COOKIES}\"","workdir":"/","secrets":["COOKIES"],"env":{"SOME":{"secret":"COOKIES","split":"&","pick":"2-max"}}}');
INSERT INTO "revisions" VALUES('default','check',1,1799078540509,'','','{"run":"echo \"check 1 got $WORD\"","workdir":"/","params":{"WORD":"unset"}}');
INSERT INTO "revisions" VALUES('default','deploy',1,1799078540509,'','PASSWORD','{"name":"部署","schedule":"30 3 1 1 *","timezone":"UTC","workdir":"/","steps":{"login":{"run":"echo \"SESSION=$PASSWORD!\" >> \"$QINGLONG_OUTPUT\"","secrets":["PASSWORD"]},"ask":{"approval":"Go on?","needs":["login"]},"use":{"run":"echo \"$SESSION has ${#SESSION} bytes\"","needs":["login","ask"]},"verify":{"task":"check","needs":["use"],"env":{"WORD":"deployed"}}}}');
INSERT INTO "revisions" VALUES('default','broken',1,1799078540509,'','','{"notify":["PHONE"],"run":"seq 400; exit 3","workdir":"/"}');
INSERT INTO "revisions" VALUES('default','later',1,1799078540509,'','','{"run":"test \"$QINGLONG_ATTEMPT\" = 2","retries":1,"retry_delay":"1h","workdir":"/"}');
INSERT INTO "revisions" VALUES('default','gone',1,1799078540509,'','','{"run":"echo once","workdir":"/tmp/qinglong-format1"}');
INSERT INTO "revisions" VALUES('default','rotate',1,1799078540610,'','GREETING','{"name":"rotate","schedule":"15 4 1 1 *","timezone":"UTC","overlap":"allow","run":"echo ${#GREETING}","workdir":"~","secrets":["GREETING"]}');
INSERT INTO "revisions" VALUES('old','elsewhere',1,1799078540919,'','','{"run":"true","workdir":"/tmp/qinglong-format1"}');
INSERT INTO "revisions" VALUES('default','check',2,1799078542234,'run','','{"run":"echo \"check 2 got $WORD\"","workdir":"/","params":{"WORD":"unset"}}');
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
INSERT INTO "runs" VALUES(1,'891acaffc9759222','default','gone',1,'manual','succeeded',3,9,1799078541457,1799078541461,1799078541458,1799078541461,0,NULL,'402145ce41ad2a97',NULL,NULL,NULL,0,1044,NULL);
INSERT INTO "runs" VALUES(2,'87c89cd961a77b05','default','picky',1,'manual','succeeded',3,9,1799078541460,1799078541477,1799078541462,1799078541477,0,NULL,'402145ce41ad2a97',NULL,'order-1',NULL,0,1082,NULL);
INSERT INTO "runs" VALUES(3,'f7e0fc9ec7ed26c9','default','broken',1,'manual','failed',3,9,1799078541671,1799078541677,1799078541672,1799078541677,0,NULL,'402145ce41ad2a97',NULL,NULL,NULL,0,1116,NULL);
INSERT INTO "runs" VALUES(4,'da6c5875f79b301d','default','later',1,'manual','retry_wait',3,9,1799078541802,1799078541806,1799078541804,NULL,0,NULL,'402145ce41ad2a97',NULL,NULL,NULL,0,24,NULL);
INSERT INTO "runs" VALUES(5,'b4f16b1c37398fc2','default','deploy',1,'manual','waiting_approval',3,10,1799078541932,1799078541936,1799078541934,NULL,0,NULL,'402145ce41ad2a97',NULL,NULL,NULL,0,216,'{"pins": {"check": 1}}');
INSERT INTO "runs" VALUES(6,'f56ddb734e966643','default','accounts',1,'manual','running',5,13,1799078542298,1799078542305,1799078542299,NULL,0,NULL,'402145ce41ad2a97',NULL,NULL,NULL,0,192,'{"params": {"STALL": "main.2"}}');
INSERT INTO "runs" VALUES(7,'f7193d43151cc1cc','default','accounts',1,'manual','queued',1,2,1799078542366,1799078542366,NULL,NULL,1,NULL,NULL,NULL,NULL,NULL,0,0,NULL);
INSERT INTO "runs" VALUES(8,'904ec6f0b8f61943','default','check',2,'manual','queued',1,3,1799078542508,1799078542508,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,0,0,NULL);
CREATE TABLE secrets (
    project_id TEXT NOT NULL REFERENCES projects,
    name TEXT NOT NULL,
    key_id TEXT NOT NULL,
    updated_at_ms BIGINT NOT NULL,
    sealed BLOB NOT NULL,
    PRIMARY KEY (project_id, name)
);
INSERT INTO "secrets" VALUES('default','GREETING','459e4a06',1799078540610,X'4D34CAFE3113BECA1C44D6A86AA47C7E49A52DD495BA410CB010900BE8E12C75305BB73ED72E0D96DCF08CF14A96EBD8CC2CEA9B572DBA');
INSERT INTO "secrets" VALUES('default','COOKIES','459e4a06',1799078540671,X'1E054084BA3DC2EE4E84B64BAAD7B10F5B6328FAD74831DA71DDD0997E429AC4E5211160802FE7621AEB32A46A32351C819EAF4C16536CBA3845C4CAF0B9A1B4D624E11196720ED3EE7A26');
INSERT INTO "secrets" VALUES('default','PASSWORD','459e4a06',1799078540729,X'474B4CC12244B76B5B99F018AB539B34E3ED38CFAFACB2DEF852E25E39CA3D9C0C80F5B707DA7DA54B6E7F44A6EBA641041E1F0C59E78D03BB040FADE0');
INSERT INTO "secrets" VALUES('default','PHONE','459e4a06',1799078540788,X'0199BBB2574430452BB3476A51FD08F811918F121E9001A8D63929D30E0FC478746E773B2C359016FFEB3EB6551C23193D80314B1B81908702ED84DA32F1F6');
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
INSERT INTO "steps" VALUES(1,'main',1,'891acaffc9759222-s1',NULL,'task',1,'succeeded',4,1,1799078541457,1799078541458,1799078541461,NULL,1799078541457,1799078541461,NULL,6,0,NULL,NULL);
INSERT INTO "steps" VALUES(2,'main',1,'87c89cd961a77b05-s1',NULL,'task',1,'succeeded',4,1,1799078541460,1799078541462,1799078541477,NULL,1799078541460,1799078541477,NULL,6,0,NULL,NULL);
INSERT INTO "steps" VALUES(3,'main',1,'f7e0fc9ec7ed26c9-s1',NULL,'task',1,'failed',4,1,1799078541671,1799078541672,1799078541677,'exit_nonzero',1799078541671,1799078541677,NULL,6,0,NULL,NULL);
INSERT INTO "steps" VALUES(4,'main',1,'da6c5875f79b301d-s1',NULL,'task',1,'ready',4,1,1799078541806,NULL,NULL,NULL,1799078541802,1799078541806,NULL,6,0,NULL,NULL);
INSERT INTO "steps" VALUES(5,'ask',2,'b4f16b1c37398fc2-s2',NULL,'approval',1,'waiting_approval',2,0,1799078541936,NULL,NULL,NULL,1799078541932,1799078541936,NULL,NULL,0,'login','Go on?');
INSERT INTO "steps" VALUES(5,'login',1,'b4f16b1c37398fc2-s1',NULL,'task',1,'succeeded',4,1,1799078541932,1799078541934,1799078541936,NULL,1799078541932,1799078541936,NULL,6,0,NULL,NULL);
INSERT INTO "steps" VALUES(5,'use',3,'b4f16b1c37398fc2-s3',NULL,'task',1,'pending',1,0,NULL,NULL,NULL,NULL,1799078541932,1799078541932,NULL,NULL,0,'login ask',NULL);
INSERT INTO "steps" VALUES(5,'verify',4,'b4f16b1c37398fc2-s4',NULL,'subworkflow',1,'pending',1,0,NULL,NULL,NULL,NULL,1799078541932,1799078541932,NULL,NULL,0,'use',NULL);
INSERT INTO "steps" VALUES(6,'main',1,'f56ddb734e966643-s1',NULL,'task',1,'running',3,0,1799078542298,1799078542299,NULL,NULL,1799078542298,1799078542299,NULL,NULL,1,NULL,NULL);
INSERT INTO "steps" VALUES(6,'main.1',2,'f56ddb734e966643-s2','f56ddb734e966643-s1','task',1,'succeeded',4,1,1799078542299,1799078542302,1799078542305,NULL,1799078542299,1799078542305,NULL,8,0,NULL,NULL);
INSERT INTO "steps" VALUES(6,'main.2',3,'f56ddb734e966643-s3','f56ddb734e966643-s1','task',1,'running',3,1,1799078542305,1799078542305,NULL,NULL,1799078542299,1799078542305,NULL,13,0,NULL,NULL);
INSERT INTO "steps" VALUES(6,'main.3',4,'f56ddb734e966643-s4','f56ddb734e966643-s1','task',1,'pending',1,0,NULL,NULL,NULL,NULL,1799078542299,1799078542299,NULL,NULL,0,NULL,NULL);
INSERT INTO "steps" VALUES(7,'main',1,'f7193d43151cc1cc-s1',NULL,'task',1,'pending',1,0,NULL,NULL,NULL,NULL,1799078542366,1799078542366,NULL,NULL,0,NULL,NULL);
INSERT INTO "steps" VALUES(8,'main',1,'904ec6f0b8f61943-s1',NULL,'task',1,'ready',2,0,1799078542508,NULL,NULL,NULL,1799078542508,1799078542508,NULL,NULL,0,NULL,NULL);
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
INSERT INTO "tasks" VALUES('default','accounts',1,'accounts','task',1799078540509,0,1,1,0,'/tmp/qinglong-format1/tasks.toml',NULL,NULL,NULL,NULL,1799078540509,NULL,NULL,NULL,NULL,NULL,0,0,7,NULL,NULL,0,0,0,4096,NULL,'[]');
INSERT INTO "tasks" VALUES('default','picky',1,'picky','task',1799078540509,0,1,1,0,'/tmp/qinglong-format1/tasks.toml',NULL,NULL,NULL,NULL,1799078540509,NULL,NULL,NULL,NULL,NULL,0,0,2,2,NULL,1,0,1082,4096,NULL,'[{"runId":"87c89cd961a77b05","status":"succeeded","finishedAtMs":1799078541477}]');
INSERT INTO "tasks" VALUES('default','check',2,'check','task',1799078542234,0,1,1,0,'/tmp/qinglong-format1/tasks.toml',NULL,NULL,NULL,NULL,1799078540509,NULL,NULL,NULL,NULL,NULL,0,0,8,NULL,NULL,0,0,0,0,NULL,'[]');
INSERT INTO "tasks" VALUES('default','deploy',1,'部署','workflow',1799078542156,0,0,1,0,'/tmp/qinglong-format1/tasks.toml','check','30 3 1 1 *','UTC',NULL,1799078542156,NULL,NULL,NULL,NULL,NULL,0,0,5,NULL,NULL,0,0,0,0,NULL,'[]');
INSERT INTO "tasks" VALUES('default','broken',1,'broken','task',1799078540509,0,1,1,0,'/tmp/qinglong-format1/tasks.toml',NULL,NULL,NULL,NULL,1799078540509,NULL,NULL,NULL,NULL,NULL,0,0,3,NULL,3,0,1,1116,8192,'{"hour_began": 1799078541677, "flips": 1, "run_failed": 1799078541677}','[{"runId":"f7e0fc9ec7ed26c9","status":"failed","finishedAtMs":1799078541677}]');
INSERT INTO "tasks" VALUES('default','later',1,'later','task',1799078540509,0,1,1,0,'/tmp/qinglong-format1/tasks.toml',NULL,NULL,NULL,NULL,1799078540509,NULL,NULL,NULL,NULL,NULL,0,0,4,NULL,NULL,0,0,0,0,NULL,'[]');
INSERT INTO "tasks" VALUES('default','gone',1,'gone','task',1799078540509,1,0,NULL,0,NULL,NULL,NULL,NULL,NULL,1799078542087,NULL,NULL,NULL,NULL,NULL,0,0,1,1,NULL,1,0,1044,4096,NULL,'[{"runId":"891acaffc9759222","status":"succeeded","finishedAtMs":1799078541461}]');
INSERT INTO "tasks" VALUES('default','rotate',1,'rotate','task',1799078540610,0,0,0,0,'/tmp/qinglong-format1/data/imported/crontab/tasks.toml',NULL,'15 4 1 1 *','UTC',NULL,1799078540610,NULL,NULL,NULL,NULL,NULL,0,0,NULL,NULL,NULL,0,0,0,0,NULL,'[]');
INSERT INTO "tasks" VALUES('old','elsewhere',1,'elsewhere','task',1799078540919,0,1,1,0,'/tmp/qinglong-format1/old.toml',NULL,NULL,NULL,NULL,1799078540919,NULL,NULL,NULL,NULL,NULL,0,0,NULL,NULL,NULL,0,0,0,0,NULL,'[]');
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
