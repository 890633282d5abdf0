"""A panel's subscriptions, dependencies and notify modules arrive with its tasks."""

import json
import os
import random
import re
import shutil
import subprocess

import pytest

from qinglong.model.script_path import key_of
from qinglong.model.task import load_task
from qinglong.sources.subscription.task_paths import paths_in
from tests.support.api import Api
from tests.support.importing import definitions, enabled, import_panel, output, scripts, secret
from tests.support.packages import make_wheel, use_local_packages
from tests.support.panel import make_folder
from tests.support.receiver import receiving
from tests.support.upstream import Upstream, script
from tests.support.waiting import wait_for

TEA = '''"""cron: 1 8 * * *"""
import os
from notify import send
print(%r, os.environ["CK"][:2], os.environ.get("HOOKED"), open("token").read())
send("Tea", "signed in")
'''
OWN = "import os, notify, tealib\nprint(os.listdir(os.environ['QL_DIR'] + '/data/scripts').count('own.py'))"


def git(folder, *words):
    subprocess.run(["git", "-C", folder, "-c", "user.name=a", "-c", "user.email=a@b", *words], check=True)


def make_panel(site, **more_tables):
    upstream = site.write("club/tools/sub/tea.py", "import tealib\n" + TEA % "new").parents[1]
    site.write("club/tools/fresh.py", "# cron: 2 8 * * *\n")
    git(upstream, "init", "-q")
    git(upstream, "add", "-A")
    git(upstream, "commit", "-qm", "One")
    tables = {
        "Subscriptions": [{"name": "Club", "type": "public-repo", "url": str(upstream), "schedule": "5 4 * * *"}],
        "Crontabs": [
            {"name": "Tea", "command": "task club_tools/sub/tea.py", "schedule": "9 9 * * *", "sub_id": 1},
            {"name": "Own", "command": "task own.py", "schedule": "0 1 * * *"},
        ],
        "Envs": [{"name": "CK", "value": "id=one"}],
        "Dependences": [{"name": "tealib", "type": 1, "status": 1}, {"name": "broken", "type": 1, "status": 2}],
    }
    files = {
        "config/config.sh": "",
        "config/task_before.sh": "export HOOKED=yes",
        "scripts/club_tools/sub/tea.py": TEA % "old",
        "scripts/club_tools/sub/token": "kept",
        "scripts/club_tools/sub/notify.py": "import requests",
        "scripts/notify.py": "import requests",
        "scripts/own.py": OWN,
    }
    make_wheel(use_local_packages(site, site.root / "wheels"), "tealib", "1.0")
    return make_folder(site.root / "panel", tables | more_tables, files)


def test_its_tasks_run_at_once_and_the_first_sync_doubles_none(site, make_site):
    panel = make_panel(site)
    report = site.cli("import", "qinglong2", panel).stdout
    assert "  qinglong packages install\n  qinglong sync tools\n" in report
    assert (set(definitions(site)), enabled(site)) == ({"tools", "packages", "tea", "own"}, set())
    assert not (scripts(site) / "club_tools").exists()
    with receiving() as receiver:
        site.perform("alert.add", {"url": receiver.url}, name="PHONE")
        assert output(site, "tea").startswith("old id yes kept\n")
        wait_for(lambda: "signed in" in str(receiver.received))
    site.perform("alert.remove", name="PHONE")

    site.cli("sync", "tools")
    site.cli("packages", "install")
    assert set(definitions(site)) == {"tools", "packages", "tea", "own", "tools.fresh"}
    assert output(site, "tea").startswith("new id yes kept\n")
    assert output(site, "own") == "1\n"
    site.cli("import", "qinglong2", panel, "--enable")
    assert enabled(site) == set(definitions(site)) - {"tools.fresh"}
    assert (definitions(site)["tea"]["schedule"], definitions(site)["tools"]["schedule"]) == ("9 9 * * *", "5 4 * * *")

    # With an edit, and the repository gone, all of it moves to another data folder.
    site.cli("script", "put", "sub/token", "--subscription", "tools", input="edited")
    site.cli("backup", site.root / "backup.tar.gz")
    site.close()
    for gone in (site.data, site.root / "club"):
        shutil.rmtree(gone)
    new = make_site()
    use_local_packages(new, site.root / "wheels")
    new.cli("restore", site.root / "backup.tar.gz")
    assert "\nnew id yes edited\n" in output(new, "tea")
    assert output(new, "own").endswith("\n1\n")


def club_panel(site, upstream, commands, files):
    """In Shanghai. Its subscription `tea` has these files, and each command comes with its hook."""
    tables = {
        "Subscriptions": [{"type": "public-repo", "url": str(upstream.path), "schedule": "5 4 * * *"}],
        "Crontabs": [
            {"command": f"task club_tea/{command}", "schedule": "9 9 * * *", "sub_id": 1, "task_before": hook}
            for command, hook in commands.items()
        ],
        "Envs": [{"name": "CK", "value": "id=one&id=two"}],
    }
    copies = {f"scripts/club_tea/{path}": text for path, text in files.items()}
    copies["config/config.sh"] = 'RepoFileExtensions="sh"'
    copies["scripts/club_tea/README"] = ""
    return make_folder(site.root / "panel", tables, copies)


def import_club(site, commands, files):
    upstream = Upstream(site.root / "club/tea")
    upstream.commit(files)
    import_panel(site, panel := club_panel(site, upstream, commands, files))
    return upstream, panel


def test_while_the_panel_is_up_a_sync_turns_nothing_on_and_leaves_enable_its_work(site):
    files = {f"{name}.sh": script(name) for name in ("kept", "unwanted", "early", "late")}
    upstream, panel = import_club(site, {"kept.sh": "", "early.sh": "", "late.sh": ""}, files)
    upstream.commit({"early.sh": None, "early2.sh": files["early.sh"]})
    assert "the repository lacks their script: early\n" in site.cli("subscribe", "tea", "--secrets", "CK").stdout
    upstream.commit({"new.sh": script("new"), "kept.sh": None, "kept2.sh": files["kept.sh"], "late.sh": None})
    site.cli("sync", "tea")
    assert enabled(site) == set()

    import_panel(site, panel, "--enable")
    assert enabled(site) == {"tea", "kept", "early"}
    assert definitions(site)["kept"]["run"][-1] == "kept2.sh"
    upstream.commit({"newest.sh": script("newest")})
    site.cli("sync", "tea")
    assert "tea.newest" in enabled(site)
    assert definitions(site)["tea.newest"]["timezone"] == "Asia/Shanghai"


def test_each_script_runs_once_whatever_upstream_does_to_an_imported_tasks_file(site):
    commands = dict.fromkeys(("plain.sh", "bare.sh", "two.sh desi CK 1", "two.sh desi CK 2"), "")
    files = {f"{name}.sh": script(name, "basename $0") for name in ("plain", "hooked", "two")} | {"bare.sh": "true"}
    upstream, panel = import_club(site, commands | {"hooked.sh": "export A=1"}, files)
    site.cli("sync", "tea")
    import_panel(site, panel, "--enable")
    renamed = {"plain2.sh": files["plain.sh"], "hooked2.sh": files["hooked.sh"]}
    upstream.commit(renamed | dict.fromkeys(("plain.sh", "hooked.sh", "two.sh")) | {"bare.sh": script("bare")})
    report = site.cli("sync", "tea").stdout
    assert enabled(site) == {"tea", "plain", "tea.hooked2", "bare"}
    assert re.findall(r"kept +(\S+).*switched off", report) == ["hooked", "two-desi", "two-desi-2"]
    assert (output(site, "plain"), definitions(site)["plain"]["schedule"]) == ("plain2.sh\n", "9 9 * * *")
    import_panel(site, panel, "--enable")
    assert output(site, "plain") == "plain2.sh\n"


def move_in(site, commands):
    """Returns upstream, and a function that renames a script there and syncs."""
    files = {name: script(name, "basename $0") for name in commands}
    upstream, panel = import_club(site, commands, files)
    site.cli("sync", "tea")
    import_panel(site, panel, "--enable")

    def rename(old, new, on=site):
        files[new] = files.pop(old)
        upstream.commit({old: None, new: files[new]})
        on.cli("sync", "tea")

    return upstream, rename


def test_a_script_keeps_one_working_task_through_renames_and_back(site):
    _, rename = move_in(site, {"plain1.sh": "", "hooked1.sh": "export A=1"})
    first = site.cli_json("subscriptions")["subscriptions"][0]["commit"]
    for number in (1, 2):
        for stem in ("plain", "hooked"):
            rename(f"{stem}{number}.sh", f"{stem}{number + 1}.sh")
    assert sorted(output(site, task_id) for task_id in enabled(site) - {"tea"}) == ["hooked3.sh\n", "plain3.sh\n"]
    site.cli("sync", "tea", "--to", first)
    assert sorted(output(site, task_id) for task_id in enabled(site) - {"tea"}) == ["hooked1.sh\n", "plain1.sh\n"]


@pytest.mark.parametrize("seed", range(2))
def test_after_any_changes_upstream_each_script_has_one_task_that_is_on(site, seed):
    chance, names = random.Random(seed), [f"{name}.sh" for name in "abcde"]
    upstream, _ = move_in(site, {"a.sh": "", "b.sh": "export A=1"})
    files = {name: script(name, "basename $0") for name in names[:2]}
    for _ in range(8):
        name, free = chance.choice(names), [each for each in names if each not in files]
        if name in free:
            changes = {name: script(name, "basename $0")}
        else:
            changes = {name: None} | ({chance.choice(free): files[name]} if free and chance.random() < 0.7 else {})
        files = {path: text for path, text in (files | changes).items() if text}
        upstream.commit(changes | {"README": "Never empty."})
        site.cli("sync", "tea")
        tasks = [load_task(json.dumps(definitions(site)[task_id])) for task_id in enabled(site) - {"tea"}]
        assert sorted(path for task in tasks for path in set(paths_in(task)) if path in names) == sorted(files), changes


def test_a_task_from_an_applied_export_gives_way_at_a_rename(site, make_site):
    _, rename = move_in(site, {"plain.sh": ""})
    new = make_site()
    new.cli("apply", new.write("tasks.toml", site.cli("export").stdout))
    new.cli("sync", "tea")
    rename("plain.sh", "plain2.sh", on=new)
    assert enabled(new) == {"tea", "tea.plain2"}


def test_the_users_own_tasks_in_the_folder_are_left_alone(site):
    upstream, rename = move_in(site, {"hooked.sh": "export A=1"})
    site.apply('tasks.mine = { run = "wc -l b.sh", workdir = "@subscription/tea", sandbox = true }')
    rename("hooked.sh", "other.sh")
    repaired = definitions(site)["hooked"] | {"run": ["bash", "other.sh", "--mine"], "enabled": True}
    site.perform("task.definition.put", repaired, taskId="hooked")
    site.switch("hooked", True)
    for text, more in ((script("B"), {"tea.b"}), ("true", set())):
        upstream.commit({"b.sh": text})
        site.cli("sync", "tea")
        assert enabled(site) == {"tea", "mine", "hooked", "tea.other", *more}


def test_a_later_import_doubles_no_script_and_a_new_subscription_starts_afresh(site):
    upstream, _ = move_in(site, {"plain.sh": ""})
    upstream.commit({"new.sh": script("new")})
    site.cli("sync", "tea")
    shutil.rmtree(site.root / "panel")
    panel = club_panel(site, upstream, {"plain.sh": "", "new.sh": ""}, {})
    assert "tea.new runs its script already" in str(import_panel(site, panel, "--enable"))
    import_panel(site, panel, "--enable")
    assert enabled(site) == {"tea", "plain", "tea.new"}

    site.cli("unsubscribe", "tea")
    site.cli("subscribe", upstream.path)
    assert enabled(site) == {"tea", "tea.plain", "tea.new"}


def test_the_settings_and_the_login_are_carried_and_nothing_is_fetched(site):
    url = "https://example.invalid/"
    rows = [
        {
            "type": "private-repo",
            "url": f"{url}a/tools.git",
            "branch": "dev",
            "whitelist": "jd_|it's",
            "blacklist": "old",
            "dependences": "^util",
            "extensions": "js py",
            "proxy": "http://127.0.0.1:9",
            "autoDelCron": 0,
            "pull_option": json.dumps({"username": "me", "password": "repo-password"}),
            "schedule_type": "interval",
            "interval_schedule": json.dumps({"type": "hours", "value": 6}),
        },
        {"type": "file", "url": f"{url}b/tools.js", "is_disabled": 1, "sub_after": "touch x", "schedule": "1 1 * * *"},
        {"name": "Bad", "url": "ext::sh -c id"},
    ]
    tasks = [
        {"command": "task raw_b_tools.js", "sub_id": 2},
        {"command": "task a_tools_dev/jd_a.js && task a_tools_dev/jd_a.js", "sub_id": 1},
    ]
    files = {"scripts/raw_b_tools.js": "console.log('raw')", "scripts/a_tools_dev/jd_a.js": "console.log('a')"}
    panel = make_folder(site.root / "panel", {"Subscriptions": rows, "Crontabs": tasks}, files)
    entries = import_panel(site, panel, "--enable")
    assert "repo-password" not in str(entries) + site.cli("export").stdout
    assert [entry["outcome"] for source, entry in entries.items() if "Bad" in source] == ["not_carried"]
    stored = definitions(site)
    assert set(stored["tools"]["run"][2:]) >= {
        "branch=dev", "include=jd_|it's", "exclude=old", "helpers=^util", "extensions=py", "proxy=http://127.0.0.1:9",
        "auto_delete=false", "credential=SUBSCRIPTION_TOOLS_LOGIN",
    }  # fmt: skip
    assert stored["tools"]["schedule"].endswith(" */6 * * *")
    assert secret(site, "SUBSCRIPTION_TOOLS_LOGIN") == "me:repo-password"
    assert enabled(site) == {"tools", "raw_b_tools", "jd_a"}
    # No server may ever try that URL.
    site.switch("tools", False)
    assert (output(site, "raw_b_tools"), output(site, "jd_a")) == ("raw\n", "a\na\n")
    assert site.perform("script.read", scriptKey=key_of("tools.js"), subscription="tools-2")["isText"]

    site.cli("unsubscribe", "tools-2")
    import_panel(site, panel)
    assert set(definitions(site)) == {"tools", "jd_a"}
    assert [each["name"] for each in site.cli_json("subscriptions")["subscriptions"]] == ["tools"]


def test_a_subscription_leaves_the_ids_of_other_tasks_alone(site):
    site.apply('[tasks.tools]\nrun = "true"\n[tasks.packages]\nrun = "true"')
    panel = make_panel(site)
    for _ in range(2):
        report = site.cli("import", "qinglong2", panel).stdout
        assert "qinglong packages add --pip=tealib\n  qinglong sync tools-2" in report
        assert set(definitions(site)) == {"tools", "packages", "tools-2", "tea", "own"}


@pytest.mark.parametrize("flags", [["--no-sandbox"], ["--into", "elsewhere"]])
def test_outside_the_projects_folder_the_report_gives_the_installers_command(site, flags):
    entries = import_panel(site, make_panel(site), *flags)
    assert "python3 -m pip install" in entries["Python dependencies"]["notes"][0]
    assert set(definitions(site)) == {"tools", "tea", "own"}
    assert output(site, "tea").startswith("old id yes kept\n")
    # An admin who could edit a script that has no sandbox would be as strong as the owner.
    api, status = Api(site), 403 if flags == ["--no-sandbox"] else 200
    api.put(f"scripts/{key_of('sub/tea.py')}?subscription=tools", {"text": ""}, status)
    api.get("scripts?subscription=tools", status)


def test_a_dry_run_reports_the_same_and_writes_nothing(site):
    panel = make_panel(site)
    rehearsed = import_panel(site, panel, "--dry-run")
    assert not site.data.exists()
    assert rehearsed == import_panel(site, panel)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_what_root_imports_belongs_to_the_stores_owner(site):
    site.data.mkdir()
    os.chown(site.data, 12345, 12345)
    import_panel(site, make_panel(site))
    assert {path.lstat().st_uid for path in site.data.rglob("*") if not path.is_symlink()} == {12345}


def test_in_a_cluster_the_panels_own_scripts_reach_every_node(cluster_site, make_site):
    tables = {"Crontabs": [{"command": "task sub/a.sh"}]}
    files = {"scripts/sub/a.sh": "cat b ../.qinglong2/data/scripts/sub/b", "scripts/sub/b": "panel"}
    cluster_site.store  # noqa: B018
    other = make_site(cluster_site.database)
    other.env["QINGLONG_KEYS"] = cluster_site.keys.path
    other.cli("script", "put", "sub/b", input="edited")
    import_panel(cluster_site, make_folder(cluster_site.root / "panel", tables, files))
    assert output(other, "a") == "editededited"


def test_an_export_gives_another_store_the_subscription_and_the_packages(site, make_site):
    import_panel(site, make_panel(site, Dependences=[]))
    site.cli("sync", "tools")
    site.perform("packages.install", {"addPip": ["tealib==1.0"]})
    exported, new = site.cli("export"), make_site()
    assert "qinglong2:* matches only" in exported.stderr
    new.cli("apply", new.write("tasks.toml", exported.stdout))
    new.cli("sync", "tools")
    assert new.cli("export").stdout == exported.stdout
    assert definitions(new)["packages"]["run"] == ["@packages", "+pip=tealib==1.0"]
    assert new.run(new.execute("tools.fresh"))["status"] == "succeeded"
