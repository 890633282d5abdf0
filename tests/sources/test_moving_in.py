"""The import command, and the imported tasks really run."""

import copy
import json
import os
import shutil
import tomllib

import pytest

from tests.support import panel
from tests.support.importing import WERE_ON, definitions, enabled, import_panel, output, scripts, secret, task_file
from tests.support.panel import SAMPLE_FILES, SAMPLE_TABLES, make_backup, make_folder
from tests.support.receiver import receiving
from tests.support.waiting import wait_for


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_a_panels_tasks_run_as_they_did(any_site, tmp_path):
    site = any_site
    site.env["HOME"] = str(tmp_path)
    report = site.cli("import", "qinglong2", make_backup(tmp_path)).stdout
    assert not enabled(site)
    assert definitions(site).keys() == {*WERE_ON, "slow"}
    assert (definitions(site)["tea"]["name"], len(definitions(site)["weather"]["schedule"])) == ("茶社签到", 2)

    assert output(site, "tea") == "accounts: four one three.\n"
    assert output(site, "tea-desi") == "accounts: one three.\n"
    assert output(site, "clean") == "keep=14 mode=deep\n"
    run_id = site.execute("tea-conc")
    assert [site.log(run_id, key) for key in site.steps(run_id) if key != "main"] == [
        f"accounts: {name}.\n" for name in ("four", "one", "three")
    ]
    assert site.run(site.execute("slow"))["status"] == "timed_out"

    left = report.partition("Not carried")[2]
    for words in ("'ql rmlog 7'", "subscription Club tools (ftp://example", "app phone", "got@11", "-e .", "gcc"):
        assert words in left
    assert "1 = four, 2 = one, 3 = three, 4 = two (off)" in report
    assert not (tmp_path / "config-sh-was-executed").exists()
    kept = b"".join(filter(None, (snapshot(site.data / "imported") | snapshot(scripts(site))).values())).decode()
    for hidden in (panel.PASSWORD, panel.APP_SECRET, panel.REPOSITORY_TOKEN, "key=k"):
        assert hidden not in report + kept


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
def test_node_script_runs_in_its_own_folder(site, tmp_path):
    import_panel(site, make_folder(tmp_path))
    assert output(site, "weather") == "杭 州 in club_tools\n"


@pytest.mark.parametrize("flags", [[], ["--into", "new home's"], ["--no-sandbox"]])
def test_hooks_surround_the_script_even_when_it_fails(site, tmp_path, flags):
    row = {
        "command": "task sub/job.sh now -- 'a b'",
        "task_before": "export WHO=$WHO-own # it's a comment\r\ncd /",
        "task_after": 'echo "own after $1"; exit 1',
    }
    files = {
        "config/task_before.sh": "case $1 in sub/job.sh) export WHO=$WHO-all;; esac\r\n",
        "config/task_after.sh": "echo all after\n",
        "scripts/sub/job.sh": 'echo "$WHO [$1] ${PWD##*/}"; ls "$QL_DIR/data/scripts"; exit $CODE\n',
    }
    envs = [{"name": "WHO", "value": "env"}, {"name": "CODE", "value": "3"}]
    source = make_folder(tmp_path, {"Crontabs": [row], "Envs": envs}, files)
    import_panel(site, source, *flags)
    run_id = site.execute("job")
    assert site.run(run_id)["status"] == "failed"
    assert site.log(run_id) == "env-all-own [a b] sub\nnotify.py\nsendNotify.js\nsub\n"
    assert site.log(run_id, "after") == "all after\nown after sub/job.sh\n"
    site.secret("CODE", "0")
    assert site.run(site.execute("job"))["status"] == "succeeded"


def test_only_tasks_that_were_on_are_turned_on(site, tmp_path):
    import_panel(site, make_folder(tmp_path))
    assert {change["status"] for change in site.cli_json("apply", task_file(site))["changes"]} == {"unchanged"}
    site.cli("enable", "--all")
    site.cli("apply", task_file(site))
    assert enabled(site) == WERE_ON


def test_a_later_enable_goes_by_the_panels_present_switches(site, tmp_path):
    def panel_with(off):
        rows = [{"command": f"task {name}.sh", "isDisabled": int(name == off)} for name in "ab"]
        return make_folder(tmp_path, {"Crontabs": rows}, {"scripts/a.sh": "", "scripts/b.sh": ""})

    import_panel(site, panel_with(off="b"))
    entries = import_panel(site, panel_with(off="a"), "--enable")
    assert enabled(site) == {"b"} and "it was off, and stays off." in entries["task 1"]["notes"]
    site.cli("enable", "--all")
    import_panel(site, panel_with(off="b"), "--enable")
    assert enabled(site) == {"a", "b"}


def test_importing_again_brings_the_sources_changes_and_keeps_the_users(site, tmp_path):
    import_panel(site, make_folder(tmp_path), "--enable")
    assert enabled(site) == WERE_ON
    path, script = task_file(site), scripts(site) / "tea.py"
    path.write_text(path.read_text().replace("[tasks.tea]\n", "[tasks.tea]\nretries = 2 # mine\n"))
    script.write_text("mine")
    site.cli("apply", "--force", site.write("mine.toml", "[tasks.weather]\nrun = 'mine'"))
    site.secret("CITY", "mine")
    site.perform("secret.delete", name="KEEP_DAYS")
    site.delete("tea-desi")
    site.switch("clean", False)

    tables = copy.deepcopy(SAMPLE_TABLES)
    for row in tables["Crontabs"]:
        row["schedule"] = "1 2 * * *"
    tables["Crontabs"].insert(0, {"name": "New", "command": "task tea.py now"})
    tables["Envs"][0]["value"] = "id=uno"
    report = import_panel(site, make_folder(tmp_path, tables), "--enable")

    now = definitions(site)
    assert {task_id: task.get("schedule") for task_id, task in now.items()} == {
        "tea": "30 8 * * *",
        "weather": None,
        "tea-2": None,
        **dict.fromkeys(["tea-conc", "clean", "slow"], "1 2 * * *"),
    }
    assert enabled(site) == {"tea", "weather", "tea-2", "tea-conc"}
    assert [secret(site, name) for name in ("CITY", "KEEP_DAYS")] == ["mine", None]
    assert "id=uno" in secret(site, "TEA_CK")
    assert "retries = 2 # mine" in path.read_text()
    assert tomllib.loads(path.read_text())["tasks"]["tea-conc"]["schedule"] == "1 2 * * *"
    assert (script.read_text(), report["scripts/tea.py"]["outcome"]) == ("mine", "kept")


def test_importing_again_says_that_a_subscription_takes_no_more_files(site, tmp_path):
    subscription = {"url": "https://forge.invalid/someone/tea.git"}
    tables = {"Crontabs": [{"command": "task someone_tea/a.sh"}], "Subscriptions": [subscription]}
    source = make_folder(tmp_path, tables, {"scripts/someone_tea/a.sh": ""})
    assert "scripts/someone_tea" not in import_panel(site, source)
    (source / "scripts/someone_tea/token").write_text("new")
    assert "gets none of these" in import_panel(site, source)["scripts/someone_tea"]["notes"][0]


def test_a_full_backup_completes_a_default_one_but_not_the_reverse(site, tmp_path):
    bare, full = make_backup(tmp_path / "bare", files={}), make_backup(tmp_path / "full")
    assert "has no scripts" in site.cli("import", "qinglong2", bare).stdout
    import_panel(site, full)
    complete = definitions(site)
    assert complete["tea"]["timeout"] == "1h"
    import_panel(site, bare)
    assert definitions(site) == complete


def test_another_panel_overwrites_nothing(site, tmp_path):
    for day in ("1", "2"):
        tables = {
            "Crontabs": [{"command": "task tea.py", "schedule": f"0 0 {day} * *"}],
            "Envs": [{"name": "DAY", "value": day}],
            "Auths": [{"createdAt": f"2026-01-0{day}"}],
        }
        report = site.cli("import", "qinglong2", make_folder(tmp_path, tables)).stdout
    assert "--project" in report
    assert (definitions(site)["tea"]["schedule"], secret(site, "DAY")) == ("0 0 1 * *", "1")


def test_losing_the_task_file_makes_no_duplicates(site, tmp_path):
    source = make_folder(tmp_path)
    import_panel(site, source)
    before = definitions(site), task_file(site).read_text()
    task_file(site).unlink()
    import_panel(site, source)
    assert (definitions(site), task_file(site).read_text()) == before


def test_a_task_file_that_outlives_its_store_keeps_its_edits(make_site, tmp_path):
    first, second, source = make_site(), make_site(), make_folder(tmp_path)
    import_panel(first, source)
    task_file(first).write_text(task_file(first).read_text().replace("30 8 * * *", "31 8 * * *"))
    for name in ("qinglong.db", "qinglong.db-wal", "qinglong.db-shm"):
        (first.data / name).unlink(missing_ok=True)
    shutil.copytree(first.data, second.data, symlinks=True)
    import_panel(second, source)
    assert (len(definitions(second)), definitions(second)["tea"]["schedule"]) == (6, "31 8 * * *")
    assert secret(second, "CITY") == "杭州"


def test_dry_runs_and_refusals_change_nothing(site, tmp_path):
    backup = make_backup(tmp_path)
    (tmp_path / "cut.tgz").write_bytes(backup.read_bytes()[:-20])
    source = snapshot(tmp_path)
    planned = import_panel(site, backup, "--dry-run")
    for words, arguments in {
        "damaged": [tmp_path / "cut.tgz"],
        "no db/database.sqlite": [tmp_path / "data/scripts"],
        "No such file": [tmp_path / "missing"],
        "inside its source": [tmp_path / "data", "--into", tmp_path],
    }.items():
        assert words in site.cli("import", "qinglong2", *arguments, code=2).stderr
    assert "--dialect" in site.cli("import", "crontab", "-", input="@daily date +%F", code=2).stderr
    assert not os.listdir(site.root)
    assert import_panel(site, tmp_path / "data") == planned
    assert snapshot(tmp_path) == source


def test_a_crontabs_jobs_run_as_they_did(site, tmp_path):
    site.apply("[tasks.greet]\nrun = 'mine'")
    site.secret("WHO", "mine")
    crontab = (
        f"\ufeffHOME={tmp_path}\r\nWHO='a  b'\r\n# Greet\r\n"
        '@reboot\techo "$WHO" | tr ab AB; echo 5\\% "$PWD"; cat%in\r\n'
        "61 * * * * broken\r\nWHO=c\r\nSHELL=/bin/bash\r\n"
        '0 0 1 1 * echo "$WHO ${BASH_VERSION:+bash}"\r\n'
    )
    report = site.cli("import", "crontab", "-", "--dialect", "debian", input=crontab).stdout
    assert "line 5\n      Schedule '61 * * * *' has a bad minute" in report
    assert output(site, "greet-2") == f"A  B\n5% {tmp_path}\nin\n"
    assert output(site, "echo") == "c bash\n"
    assert (definitions(site)["greet"]["run"], secret(site, "WHO")) == ("mine", "mine")
    assert "a  b" not in task_file(site, "crontab").read_text()


def test_a_job_that_comes_again_under_a_new_id_does_not_run_twice_in_silence(site):
    site.cli("import", "crontab", site.write("other", "@daily /bin/other\n"))
    site.cli("import", "crontab", site.write("one", "0 4 * * * /bin/backup /srv/b\n"), "--enable")
    edited = site.write("one", "KEY=1\n0 4 * * * /bin/backup /srv/c\n")
    report = site.cli("import", "crontab", edited, "--enable").stdout
    assert "No longer in this crontab, and still here: backup." in report and "qinglong disable backup\n" in report


def test_each_value_of_a_crontabs_variable_keeps_its_secret(site):
    def names(values):
        lines = "".join(f"KEY={value}\n@daily /bin/job-{value} {at}\n" for at, value in enumerate(values))
        site.cli("import", "crontab", site.write("one", lines))
        return [secret(site, name) for name in ("KEY", "KEY_2", "KEY_3", "KEY_4", "KEY_5")]

    assert names("abcab") == ["a", "b", "c", None, None]
    assert names("cdbac") == ["a", "b", "c", "d", None]


def test_a_new_variable_is_told_how_to_reach_a_panels_tasks(site, tmp_path):
    hint = "get only the panel's variables"
    assert hint not in site.cli("secret", "set", "BEFORE", input="value").stdout
    import_panel(site, make_folder(tmp_path))
    assert hint in site.cli("secret", "add", "NEW_CK", input="value").stdout
    for name in ("NEW_CK", "CITY"):
        assert hint not in site.cli("secret", "set", name, input="other").stdout


def test_an_edited_crontab_updates_its_tasks_and_another_file_adds_its_own(site):
    site.cli("import", "crontab", site.write("one", "KEY=1\n@daily /bin/job\n@weekly /bin/job\n"))
    site.cli("import", "crontab", site.write("one", "KEY=1\n@hourly /bin/job\n@daily /bin/job\n"))
    site.cli("import", "crontab", "-", input="KEY=1\n@daily /bin/job\n")
    site.cli("import", "crontab", site.write("two", "KEY=2\n@daily /bin/job\n"))
    now = definitions(site)
    assert {task_id: task["schedule"] for task_id, task in now.items()} == {
        "job": "@daily",
        "job-2": "@hourly",
        "job-3": "@daily",
    }
    assert (now["job"]["secrets"], now["job-3"]["env"]) == (["KEY"], {"KEY": {"secret": "KEY_2"}})


def test_a_variable_that_is_commented_out_names_no_task(site):
    report = site.cli("import", "crontab", "-", input="# export TOKEN=hunter2\n0 1 * * * /bin/echo a\n").stdout
    assert "hunter2" not in report + task_file(site, "crontab").read_text()


def test_the_report_hides_the_login_of_a_url_with_no_path(site, tmp_path):
    tables = {"Crontabs": [{"command": "task a.sh"}], "Subscriptions": [{"url": "ftp://me:hunter2@127.0.0.1"}]}
    assert "(ftp://127.0.0.1)" in site.cli("import", "qinglong2", make_folder(tmp_path, tables)).stdout


def test_names_cannot_drive_the_terminal(site, tmp_path):
    tables = {"Crontabs": [{"name": "a\x1b[2Jb", "command": "task 'x\x1b[2J.py'"}]}
    source = make_folder(tmp_path, tables, {**SAMPLE_FILES, "scripts/\x1b[2J.py": "QLAPI"})
    report = site.cli("import", "qinglong2", source, "--dry-run").stdout
    assert "task 1 ab" in report
    assert "\x1b" not in report


def test_a_command_that_needs_no_script_runs_from_a_default_backup(site, tmp_path):
    import_panel(site, make_backup(tmp_path, {"Crontabs": [{"command": "echo hello"}]}, files={}))
    assert output(site, "task-1") == "hello\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_what_root_imports_belongs_to_the_stores_owner(site, tmp_path):
    site.data.mkdir()
    os.chown(site.data, 12345, 12345)
    import_panel(site, make_backup(tmp_path))
    assert {path.lstat().st_uid for path in site.data.rglob("*")} == {12345}


def test_a_later_enable_turns_on_only_what_the_user_has_not_switched(site, tmp_path):
    source = make_folder(tmp_path)
    import_panel(site, source)
    site.cli("enable", "weather")
    site.cli("disable", "weather")
    import_panel(site, source)
    assert "here: weather." in site.cli("import", "qinglong2", source, "--enable").stdout
    assert enabled(site) == WERE_ON - {"weather"}


def test_importing_after_a_restore_elsewhere_brings_the_scripts_and_no_duplicates(make_site, tmp_path):
    first, second, source = make_site(), make_site(), make_folder(tmp_path)
    import_panel(first, source)
    task_file(first).write_text(task_file(first).read_text().replace("30 8 * * *", "31 8 * * *"))
    first.cli("apply", task_file(first))
    first.cli("backup", tmp_path / "backup.tgz")
    shutil.rmtree(first.data / "imported")
    shutil.rmtree(first.data / "projects")
    second.cli("restore", tmp_path / "backup.tgz")
    import_panel(second, source)
    assert (len(definitions(second)), definitions(second)["tea"]["schedule"]) == (6, "31 8 * * *")
    assert output(second, "tea-desi") == "accounts: one three.\n"


def test_the_advice_turns_on_only_what_this_import_brought(site):
    site.apply("[tasks.mine]\nrun = 'true'\nenabled = false")
    site.cli("import", "crontab", site.write("other", "@daily /bin/other\n"))
    report = site.cli("import", "crontab", "-", input="@daily /bin/one\n@daily /bin/two\n").stdout
    assert report.splitlines()[-1] == "  qinglong enable one two"
    site.cli(*report.splitlines()[-1].split()[1:])
    assert enabled(site) == {"one", "two"}


def test_the_advice_for_a_large_panel_is_short(site, tmp_path):
    rows = [{"command": f"task s{number}.py", "isDisabled": number == 0} for number in range(30)]
    site.project("work")
    report = site.cli("import", "qinglong2", make_folder(tmp_path, {"Crontabs": rows}), "--project", "work").stdout
    assert "Waiting to be turned on: s1, s10," in report
    assert "Turned on 29 tasks" in site.cli(*report.splitlines()[-1].split()[1:]).stdout


def test_an_edit_in_the_console_stays_while_the_other_keys_follow_the_source(any_site, tmp_path):
    site = any_site
    import_panel(site, make_folder(tmp_path))
    edited = definitions(site)["tea"] | {"schedule": "5 5 * * *", "retries": 3}
    site.perform("task.definition.put", edited, taskId="tea")
    tables = copy.deepcopy(SAMPLE_TABLES)
    tables["Crontabs"][0] |= {"name": "Renamed", "schedule": "1 1 * * *"}
    del tables["Crontabs"][-2:]
    report = site.cli("import", "qinglong2", make_folder(tmp_path, tables)).stdout
    assert definitions(site)["tea"] == edited | {"name": "Renamed"}
    assert "No longer in the panel, and still here: slow." in report
    assert "--force" in site.cli("apply", task_file(site), code=None).stderr


def test_the_audit_names_what_an_import_changed(site):
    for _ in range(2):
        site.cli("import", "crontab", "-", input="KEY=value\n@daily /bin/job\n")
    rows = site.store.rows("SELECT touched FROM audit WHERE operation_id = 'import.crontab' ORDER BY seq")
    assert [(touched or "").split() for (touched,) in rows] == [["task:job", "secret:KEY"], []]


def test_the_ledger_outlasts_a_backup_and_a_new_key(make_site, tmp_path):
    first, second = make_site(), make_site()
    import_panel(first, make_folder(tmp_path))
    first.delete("clean")
    first.cli("keys", "rotate")
    assert first.store.rows("SELECT key_id FROM sources") == [(first.keys.active_id(),)]
    first.cli("backup", tmp_path / "backup.tgz")
    second.cli("restore", tmp_path / "backup.tgz")
    tables = copy.deepcopy(SAMPLE_TABLES)
    tables["Envs"][-1]["value"] = "Suzhou"
    import_panel(second, make_folder(tmp_path, tables))
    assert ("clean" in definitions(second), secret(second, "CITY")) == (False, "Suzhou")


def test_a_panels_tasks_get_its_variables_and_no_others(site, tmp_path):
    envs = [
        {"name": "A", "value": "a"},
        {"name": "GONE", "value": "g"},
        {"name": "OFF", "value": "o", "status": 1},
        {"name": "PERL5LIB", "value": "p"},
    ]
    files = {"scripts/show.sh": 'echo "$A ${GONE-unset} ${OFF-unset} $PERL5LIB ${BACKUP_PASSWORD-unset}"'}
    import_panel(site, make_folder(tmp_path, {"Crontabs": [{"command": "task show.sh"}], "Envs": envs}, files))
    site.secret("BACKUP_PASSWORD", "b")
    site.perform("secret.delete", name="GONE")
    assert output(site, "show") == "a unset unset p unset\n"


def test_a_secret_of_the_owners_is_not_granted_for_sharing_a_variables_name(site, tmp_path):
    for name, value in {"OWN": "the-owners", "SAME": "the-panels"}.items():
        site.cli("secret", "set", name, input=value)
    variables = [{"name": name, "value": "the-panels", "remarks": "mine"} for name in ("OWN", "SAME")]
    tables = {"Crontabs": [{"command": "task a.sh"}], "Envs": variables}
    source = make_folder(tmp_path, tables, {"scripts/a.sh": "echo ${OWN+own} ${SAME+same}"})
    for _ in range(2):
        assert "does not match it" in import_panel(site, source)["OWN"]["notes"][-1]
        assert output(site, "a") == "same\n"


def test_accounts_keep_their_remarks_and_switches_and_then_the_users(site, tmp_path):
    def items():
        return [(item["label"], item["enabled"]) for item in site.cli_json("secret", "items", "TEA_CK")["items"]]

    source = make_folder(tmp_path)
    import_panel(site, source)
    assert items() == [("four", True), ("one", True), ("three", True), ("two", False)]
    site.cli("secret", "enable", "TEA_CK", "two")
    assert import_panel(site, source)["TEA_CK"]["outcome"] == "kept"
    assert items()[3] == ("two", True)


def test_the_panels_channel_gets_the_alerts_and_nothing_before(site, tmp_path):
    with receiving() as receiver:
        info = json.dumps({"type": "gotify", "gotifyUrl": receiver.url, "gotifyToken": "app-token"})
        tables = {"Crontabs": [{"command": "task false"}], "Auths": [{"type": "notification", "info": info}]}
        source = make_folder(tmp_path, tables, {})
        assert "app-token" not in site.cli("import", "qinglong2", source).stdout
        assert not receiver.taken
        site.execute("task-1")
        wait_for(lambda: receiver.taken, "an alert")
        assert (receiver.taken[0].path, receiver.taken[0].query) == ("/hook-token/message", {"token": "app-token"})
    site.cli("alerts", "remove", "ALERT_GOTIFY")
    import_panel(site, source)
    assert secret(site, "ALERT_GOTIFY") is None
