import json
import os

import pytest

from qinglong.alerts import kinds
from qinglong.maintenance.doctor import programs, sandbox
from qinglong.maintenance.doctor import tasks as doctor_tasks
from qinglong.maintenance.doctor.mounts import Prober
from qinglong.model.task import Task
from tests.support.filled import damage, files, let_go


def examine(site, *flags, code, env=None):
    """The findings that are not ok, as lines of status, check, message and fix."""
    report = json.loads(site.cli("doctor", "--json", *flags, code=code, env=env).stdout)
    assert report["healthy"] == (code == 0)
    found = [each for each in report["findings"] if each["status"] != "ok" and each["check"] != "server"]
    return [f"{each['status']} {each['check']}: {each['message']} {each['fix']}" for each in found]


def test_a_healthy_store(any_site):
    any_site.apply("[tasks.t]\nrun = 'sleep 1'\nsecrets = ['*', 'WORD']\ntimezone = 'Asia/Shanghai'")
    any_site.secret("WORD", "value")
    assert "No server is running" in any_site.cli("doctor").stdout
    any_site.serve("--headless", "--node-name", "attic")
    assert "Served by attic" in any_site.cli("doctor").stdout
    assert examine(any_site, code=0) == []


def test_what_tasks_lack(any_site):
    any_site.write("plain.sh", "true")
    any_site.write("dos.sh", "#!/bin/sh\r\n").chmod(0o755)
    any_site.apply("""
        tasks.argv.run = ["no-such-tool", "x"]
        tasks.shell.run = "no-such-tool x | cat"
        tasks.mode.run = "./plain.sh"
        tasks.dos.run = "./dos.sh"
        tasks.folder = {run = "true", workdir = "absent"}
        tasks.user = {run = "true", user = "no-such-user"}
        tasks.secret = {run = "true", env = {A = {secret = "ONE"}}, notify = ["TWO"]}
        tasks.off = {run = "another-tool", enabled = false}
        tasks.built.steps = {make = {run = "true"}, use = {needs = ["make"], run = "./made"}}
    """)
    any_site.apply("tasks.far = {run = 'true', secrets = ['THREE']}", project="other")
    found = examine(any_site, code=1)
    expected = [
        ("problem commands", "no-such-tool is not on PATH. Needed by: argv, shell."),
        ("problem commands", "chmod +x"),
        ("problem commands", "CRLF"),
        ("problem folders", f"{any_site.root}/absent"),
        ("problem users", "no-such-user"),
        ("problem secrets", "qinglong secret set ONE"),
        ("problem secrets", "qinglong secret set TWO"),
        ("problem secrets", "other/far. Run: qinglong secret set THREE --project other"),
        ("warning commands", "another-tool"),
        ("warning commands", "/made"),
    ]
    assert len(found) == len(expected)
    assert all(any(line.startswith(kind) and words in line for line in found) for kind, words in expected), found


@pytest.mark.parametrize(
    "step",
    [
        {"run": run}
        for run in (
            "cd /tmp && ./absent", "A=1 env", "if true; then :; fi", ": nothing", ". ./absent", "[ -f x ]", "! true",
            "f() { true; }; f", "f () { true; }; f", "(true)", "{ true; }", '"$TOOL" x', "$HOME/tool", "# note\ntrue",
            "for x in 1; do :; done", "absent-tool || true", "exec 2>&1", "exec >log", "2>/dev/null ls", ">log ls",
            "exec sleep 1", "exec -a name sleep 1", "l\\s", "l''s", "/bin/l?", "\n  set -eu\n  ls",
            "umask 077", "ls;ls",
            "export PATH=/opt/bin; tool", "./tool", "~/../../../../../../../../bin/sh -c :",
        )
    ]
    + [{"run": ["tool"], "env": {"PATH": path}} for path in (".", {"secret": "P"})]
    + [{"run": "true", "user": str(os.geteuid())}],
    ids=str,
)  # fmt: skip
def test_no_false_alarm(tmp_path, monkeypatch, step):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "tool").touch(0o755)
    task = Task({"workdir": str(tmp_path), **step})
    assert list(programs.check(task, task.steps["main"], "/scripts", lambda path: None)) == []


def test_a_node_is_not_blamed_for_the_tasks_of_others(cluster_site):
    cluster_site.apply("tasks.t = {run = 'no-such-tool', runs_on = ['gpu']}")
    assert examine(cluster_site, code=0) == []
    assert "no-such-tool" in examine(cluster_site, "--label", "gpu", code=1)[0]


def problems_of_tasks(site):
    return [each for each in doctor_tasks.check(site.store, Prober(), site.installation) if each.status == "problem"]


def test_a_secret_is_decrypted_once_however_many_tasks_name_it(site, monkeypatch):
    site.secret("COOKIE", "a&b")
    site.apply("".join(f'tasks.t{number} = {{run = "true", secrets = ["COOKIE"]}}\n' for number in range(20)))
    opened, unseal = [], site.keys.unseal
    monkeypatch.setattr(site.keys, "unseal", lambda *args: opened.append(args) or unseal(*args))
    assert (problems_of_tasks(site), len(opened)) == ([], 1)


def test_the_notify_extra_and_zone_data(site, monkeypatch):
    site.secret("BARK", "bark://device")
    site.secret("HOOK", " HTTPS://example.invalid/hook")
    task = Task({"run": "true", "workdir": "/", "timezone": "Mars/Olympus"})
    site.apply('tasks.t = {run = "true", notify = ["BARK", "HOOK"]}')
    assert problems_of_tasks(site) == []
    monkeypatch.setattr(kinds, "find_spec", lambda name: None)
    ((check, _, message, fix),) = problems_of_tasks(site)
    assert (check, "BARK" in message, "[notify]" in fix) == ("notify", True, True)
    ((check, _, message, fix),) = doctor_tasks.missing_zone(task)
    assert (check, "Mars/Olympus" in message, "tzdata" in fix) == ("zones", True, True)


def test_permissions_keys_and_clock_and_nothing_changes(site):
    site.apply("tasks.t = {run = 'true', secrets = ['WORD']}")
    site.secret("WORD", "value")
    site.start("t")
    site.change(lambda tx: tx.execute("UPDATE runs SET created_at_ms = created_at_ms + 86400000"))
    let_go(site)
    os.unlink(site.keys.path)
    os.chmod(site.folder.database, 0o644)
    before = files(site.data)
    found = examine(site, code=1)
    assert {line.partition(":")[0] for line in found} == {
        f"problem {check}" for check in ("permissions", "clock", "keys", "secrets")
    }
    assert f"chmod 600 {site.folder.database}" in found[0]
    assert files(site.data) == before


def test_a_task_whose_file_is_gone_and_a_secret_that_no_pattern_gives(any_site):
    path = any_site.write("my tasks.toml", "tasks.a = {run = 'true', secrets = ['*']}\ntasks.b.run = 'true'")
    any_site.cli("apply", path)
    assert examine(any_site, code=0) == []
    path.unlink()
    any_site.secret("NODE_OPTIONS", "--trace-warnings")
    withheld, gone = examine(any_site, code=0)
    assert withheld.startswith("warning secrets") and "NODE_OPTIONS" in withheld and "Needed by: a." in withheld
    assert gone.startswith(f"warning files: The task file {path} is gone. Its tasks are still stored: a, b.")
    assert f"qinglong apply --prune '{path}'" in gone


@pytest.mark.parametrize(
    ("host", "status_if_needed"),
    [
        ((True, "Confined.", []), "ok"),
        ((True, "Confined.", ["A gap."]), "warning"),
        ((False, "Too old.", []), "problem"),
    ],
)
def test_a_limit_of_the_sandbox_matters_only_where_a_task_needs_it(monkeypatch, host, status_if_needed):
    monkeypatch.setattr(sandbox, "describe", lambda: host)
    unneeded, needed = sandbox.check([]), sandbox.check(["job"])
    assert (unneeded.status, needed.status) == ("ok", status_if_needed)
    assert all(words in finding.message for finding in (unneeded, needed) for words in (host[1], *host[2]))


def test_a_missing_or_damaged_store(site):
    assert "qinglong apply" in examine(site, code=1)[0]
    assert not site.data.exists()
    site.apply("tasks.t.run = 'true'")
    damage(site, "runs_page")
    (finding,) = examine(site, code=1)
    assert finding.startswith("problem integrity")
    assert "qinglong restore" in finding
