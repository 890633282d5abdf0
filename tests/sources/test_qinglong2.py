import json
import random
import sqlite3
from contextlib import closing

import pytest

from qinglong.model.definition import normalise_task
from qinglong.model.errors import InputError
from qinglong.model.secret import EMPTY_SECRET
from qinglong.sources.qinglong2.files import PanelFiles
from qinglong.sources.qinglong2.layout import panel_layout
from qinglong.sources.qinglong2.reader import read_qinglong2
from tests.support.panel import SAMPLE_TABLES, make_folder

SCRIPTS = "/new/data/scripts"
FILES = {"scripts/a.py": "", "scripts/b/c.js": "", "scripts/b/d.py": "", "scripts/我的 脚本.py": ""}


UNCONFINED, IN_PROJECT = panel_layout("/new", None, False), panel_layout("/new", "/project/scripts", True)


def read_folder(data, layout=UNCONFINED):
    files = PanelFiles(str(data.parent / "staging"), copy=False)
    files.read(str(data), lambda done, total: None)
    return read_qinglong2(files, layout)


@pytest.fixture
def plan_of(tmp_path):
    def read(config="", envs=(), layout=UNCONFINED, auths=(), **row):
        tables = {"Crontabs": [{"command": "task a.py", "schedule": "5 0 * * *", **row}], "Envs": envs}
        tables["Auths"] = auths
        return read_folder(make_folder(tmp_path, tables, {**FILES, "config/config.sh": config}), layout)

    return read


@pytest.mark.parametrize(
    ("command", "run", "folder"),
    [
        ("task a.py", ["python3", "a.py"], ""),
        ("  b/c.js \r", ["node", "c.js"], "/b"),
        ("task /ql/data/scripts/b/c.js now", ["node", "c.js"], "/b"),
        ("task '我的 脚本.py' x 'y z' # note", ["python3", "我的 脚本.py", "x", "y z"], ""),
        ("task -l e.ts now -- x y", ["ts-node", "e.ts", "x", "y"], ""),
        ("task e.mjs desi A 1 -- x", ["node", "e.mjs", "x"], ""),
        ("python3 /ql/scripts/b/d.py", ["python3", f"{SCRIPTS}/b/d.py"], ""),
        ("taskset 1 prog", ["taskset", "1", "prog"], ""),
        ('task a.py "$WHO"', ["bash", "-c", 'python3 a.py "$WHO"'], ""),
        ("task a.py now >/dev/null 2>&1", ["bash", "-c", "python3 a.py > /dev/null 2>& 1"], ""),
        ("task a.py now && task b/c.js;", ["bash", "-c", f"python3 a.py && (cd {SCRIPTS}/b && node c.js)"], ""),
    ],
)
def test_commands(plan_of, command, run, folder):
    table = plan_of(command=command).tasks[0].table
    assert (table["run"], table["workdir"]) == (run, SCRIPTS + folder)


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        (None, "empty"),
        ("task -m 5s", "empty"),
        ("ql repo https://token@example.invalid/r.git", "'ql repo …' is the old panel's own upkeep"),
        ("task a.py conc", "names no variable"),
        ("task a.py desi A 0", "count from 1"),
        ("task a.py 'x", "unclosed quote"),
        ("task a.py conc A; task a.py", "chains"),
    ],
)
def test_commands_that_are_not_carried(plan_of, command, reason):
    plan = plan_of(command=command)
    assert not plan.tasks
    assert reason in next(item for item in plan.entries if item.kind == "task").notes[0]


@pytest.mark.parametrize(
    ("command", "work_dir", "run", "folder"),
    [
        ("task a.py", "b", f"{SCRIPTS}/a.py", "/b"),
        ("task d.py", "/ql/data/scripts/b/", "d.py", "/b"),
        ("task a.py", "gone", "a.py", ""),
    ],
)
def test_working_folder(plan_of, command, work_dir, run, folder):
    table = plan_of(command=command, work_dir=work_dir).tasks[0].table
    assert (table["run"], table["workdir"]) == (["python3", run], SCRIPTS + folder)


@pytest.mark.parametrize(
    ("config", "command", "timeout"),
    [
        ("", "task a.py", None),
        ("CommandTimeoutTime=1h", "task a.py", "1h"),
        ("CommandTimeoutTime=1h", "task -m 90 a.py", "1m30s"),
        ("CommandTimeoutTime=1h", "task -m0 a.py", None),
    ],
)
def test_time_limit(plan_of, config, command, timeout):
    assert plan_of(config, command=command).tasks[0].table.get("timeout") == timeout


@pytest.mark.parametrize(
    ("config", "command", "schedule", "jitter"),
    [
        ("", "task b/c.js", "5 0 * * *", "300s"),
        ("", "task b/c.js now", "5 0 * * *", None),
        ("", "task b/c.js x", "5 0 * * *", None),
        ("", "task b/c.js", "0,30 0 * * *", None),
        ("", "task a.py", "5 0 * * *", None),
        ("RandomDelayFileExtensions=", "task a.py", "5 0 * * *", "300s"),
        ("RandomDelayFileExtensions='js py'", "task a.py", "0 5 0 * * *", "300s"),
        ("RandomDelayIgnoredMinutes=''", "task b/c.js", "0 0 * * *", "300s"),
    ],
)
def test_random_delay(plan_of, config, command, schedule, jitter):
    plan = plan_of(f"RandomDelay=300\r\n{config}\r\n", command=command, schedule=schedule)
    assert plan.tasks[0].table.get("jitter") == jitter


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ({"schedule": " 0  1/4 * * *\r"}, "read it as '0 1 * * *'"),
        ({"schedule": "0 0 * * 7"}, "weekday of 7"),
        ({"schedule": "0 0 0 */2 * 1"}, "both day fields"),
        ({"schedule": "0 0 31 2 *"}, "never fire"),
        ({"extra_schedules": "[{"}, "extra schedules cannot be read"),
        ({"command": "task gone.py"}, "no scripts/gone.py"),
        ({"command": "task a.py conc A"}, "A, which has 0 items"),
        ({"task_after": "task b/c.js"}, "old panel's paths or commands"),
    ],
)
def test_differences_are_named(plan_of, row, words):
    [note] = plan_of(**row).tasks[0].differences
    assert words in note


def test_accounts_are_joined_in_order_and_numbered_as_pick_counts(plan_of):
    envs = [
        {"name": "A", "value": "d", "remarks": "no position"},
        {"name": "A", "value": "c", "position": 1, "createdAt": "2026-02-01", "remarks": "newer"},
        {"name": "A", "value": "a&b", "position": 1, "createdAt": "2026-01-01", "remarks": "older"},
        {"name": "A-B", "value": "x"},
        {"name": None, "value": "x"},
        {"name": "EMPTY", "value": None},
        {"name": "BYTES", "value": b"\xff"},
    ]
    plan = plan_of(envs=envs, command="task a.py conc A")
    [variable] = plan.variables
    assert variable.value == "a&b&c&d"
    assert variable.notes == ("4 items: 1 = older, 2 = older (2), 3 = newer, 4 = no position",)
    assert sum(item.kind == "variable" for item in plan.entries) == 4


def test_older_databases_with_missing_tables_columns_and_nulls(tmp_path):
    rng = random.Random(4)
    for _ in range(40):
        tables = {}
        for table, rows in SAMPLE_TABLES.items():
            gone = {column for row in rows for column in sorted(row) if rng.random() < 0.05}
            if table == "Crontabs" or rng.random() < 0.8:
                odd = [None, None, "", 7, b"\xff"]
                tables[table] = [
                    {key: rng.choice(odd) if rng.random() < 0.2 else row[key] for key in row if key not in gone}
                    for row in rows
                ]
        plan = read_folder(make_folder(tmp_path, tables))
        assert len(plan.tasks) + sum(item.kind == "task" for item in plan.entries) == len(SAMPLE_TABLES["Crontabs"])
        for job in plan.tasks:
            if "\\udcff" not in repr(job.table):
                assert normalise_task(job.stem, job.table, None, "UTC")["timezone"] == "Asia/Shanghai"


def test_a_running_panels_latest_writes_are_read(tmp_path):
    data = make_folder(tmp_path)
    with closing(sqlite3.connect(data / "db/database.sqlite", isolation_level=None)) as live:
        live.execute("PRAGMA journal_mode = WAL")
        live.execute("DELETE FROM Crontabs WHERE id > 1")
        assert len(read_folder(data).tasks) == 1


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda content: b"not a database" * 100, "damaged"),
        (lambda content: content[:4096] + b"\7" * 4096 + content[8192:], "damaged"),
        (lambda content: b"", "no Crontabs table"),
    ],
)
def test_damaged_or_unrelated_database_is_refused(tmp_path, damage, words):
    database = make_folder(tmp_path) / "db/database.sqlite"
    database.write_bytes(damage(database.read_bytes()))
    with pytest.raises(InputError, match=words):
        read_folder(tmp_path / "data")


def test_variables_that_name_the_old_panels_folders_are_pointed_out(plan_of):
    values = {"PATH": "/opt/bin", "QL_DIR": "/ql", "NODE_PATH": "/lib:/ql/deps", "URL": "http://host/ql/"}
    plan = plan_of(envs=[{"name": name, "value": value} for name, value in values.items()])
    assert [variable.name for variable in plan.variables if variable.notes] == ["PATH", "QL_DIR", "NODE_PATH"]


@pytest.mark.parametrize(
    ("command", "work_dir", "run", "folder"),
    [
        ("task b/c.js", "", ["node", "c.js"], "@project/b"),
        ("task a.py /ql/data/scripts/x", "b", ["python3", "../a.py", "../x"], "@project/b"),
        ("python3 /ql/scripts/b/d.py", "", ["python3", "./b/d.py"], "@project"),
        ("task a.py && task b/c.js", "", ["bash", "-c", "python3 a.py && (cd ./b && node c.js)"], "@project"),
        ("task a.py", "/root", ["python3", "a.py"], "@project"),
        ("task /etc/x.py", "", ["python3", "/etc/x.py"], "@project"),
    ],
)
def test_a_sandboxed_task_names_no_folder_of_this_host(plan_of, command, work_dir, run, folder):
    table = plan_of(command=command, work_dir=work_dir, layout=IN_PROJECT).tasks[0].table
    assert (table["run"], table["workdir"], table["sandbox"]) == (run, folder, True)


def test_each_row_is_an_item_with_a_label_that_the_rules_allow(plan_of):
    remarks = ["1", "a,b\u00ad", "Me", "me", "长" * 99, "", "13800138000"]
    [variable] = plan_of(envs=[{"name": "A", "value": "x=1&y=2", "remarks": each} for each in remarks]).variables
    assert [item.label for item in variable.items] == ["#1", "a b", "Me", "me (4)", "长" * 55 + "…", None, remarks[-1]]
    EMPTY_SECRET.with_added(variable.items).check_labels()


def test_selectors_count_only_the_rows_that_are_on(plan_of):
    envs = [{"name": "A", "value": value, "status": int(value == "off")} for value in ("a", "off", "b")]
    plan = plan_of(envs=envs, command="task a.py desi A max 1-max")
    secret, pick = EMPTY_SECRET.with_added(plan.variables[0].items), plan.tasks[0].table["env"]["A"]["pick"]
    assert [item.value for item in secret.enabled(0, pick)] == ["b", "a"]


def test_config_sh_applies_where_every_row_is_off(plan_of):
    [variable] = plan_of("export A=config", envs=[{"name": "A", "value": "off", "status": 1}]).variables
    assert (variable.value, len(variable.items)) == ("config", 2)


@pytest.mark.parametrize(
    ("config", "url"),
    [
        ("BARK_PUSH=k BARK_SOUND=choo", "bark+https://api.day.app/k?sound=choo"),
        ("BARK_PUSH=http://nas:8080/k", "bark+http://nas:8080/k"),
        (
            "TG_BOT_TOKEN=1:k TG_USER_ID=-5 TG_API_HOST=tg.test",
            "telegram+https://tg.test/bot1:k/sendMessage?chat_id=-5",
        ),
        ("DD_BOT_TOKEN=k DD_BOT_SECRET=s", "dingtalk+https://oapi.dingtalk.com/robot/send?access_token=k&secret=s"),
        ("QYWX_KEY=k", "wecom+https://qyapi.weixin.qq.com/cgi-bin/webhook/send?key=k"),
        ("FSKEY=k FSSECRET=s", "feishu+https://open.feishu.cn/open-apis/bot/v2/hook/k?secret=s"),
        ("PUSH_KEY=SCTk", "serverchan+https://sctapi.ftqq.com/SCTk.send"),
        ("PUSH_KEY=sctp12tk", "serverchan+https://12.push.ft07.com/send/sctp12tk.send"),
        ("PUSH_PLUS_TOKEN=k PUSH_PLUS_USER=g", "pushplus+https://www.pushplus.plus/send?token=k&topic=g"),
        ("GOTIFY_URL=http://nas/ GOTIFY_TOKEN=k GOTIFY_PRIORITY=0", "gotify+http://nas/message?token=k"),
        ("NTFY_TOPIC=t NTFY_TOKEN=k", "ntfy+https://:k@ntfy.sh/t"),
    ],
)
def test_channels_in_config_sh(plan_of, config, url):
    assert [each.value for each in plan_of(f"export {config}").alert_urls] == [url]


@pytest.mark.parametrize(
    ("config", "settings", "words"),
    [
        ("export TG_BOT_TOKEN=hunter2", {}, "incomplete"),
        ("export QYWX_AM=hunter2", {}, "no built-in kind"),
        ("", {"type": "email", "emailPass": "hunter2"}, "no built-in kind"),
        ("", {"type": "bark", "barkPush": "http://host:hunter2/"}, "not valid"),
    ],
)
def test_a_channel_that_is_not_carried_is_named(plan_of, config, settings, words):
    plan = plan_of(config, auths=[{"type": "notification", "info": json.dumps(settings)}])
    [entry] = [entry for entry in plan.entries if "notification channel" in entry.source]
    assert (entry.outcome, plan.alert_urls, words in entry.notes[0]) == ("not_carried", [], True)
    assert "hunter2" not in repr(plan.entries)
