import json
import subprocess

import pytest

from tests.support.site import QINGLONG

ONE = '[tasks.one]\nrun = "true"\nschedule = "0 3 * * *"\n'
TWO = '[tasks.two]\nrun = "true"\n'


def changes(site, *words):
    return {change["taskId"]: change["status"] for change in site.cli_json("apply", *words)["changes"]}


def task_ids(site):
    return [task["taskId"] for task in site.read("task.list")["tasks"]]


def test_the_first_apply_creates_a_private_store_and_says_what_is_missing(site):
    site.write("sub/t.toml", ONE + 'secrets = ["KEY"]\nworkdir = "bin"')
    done = site.cli("apply", "sub/t.toml", "--timezone", "asia/shanghai")
    assert done.stdout.splitlines()[1].split()[:3] == ["one", "created", "1"] and "T03:00:00+08:00" in done.stdout
    assert "qinglong secret set KEY" in done.stderr and "No server is serving" in done.stderr
    modes = [path.stat().st_mode & 0o777 for path in (site.data, site.data / "qinglong.db", site.data / "keys.json")]
    assert modes == [0o700, 0o600, 0o600]
    assert site.read("task.definition.get", taskId="one")["workdir"] == str(site.root / "sub/bin")
    (record,) = site.read("audit.list")["records"]
    assert (record["operationId"], record["target"], record["outcome"]) == ("task.apply", "one", "allowed")


@pytest.mark.parametrize(
    ("second", "words"),
    [
        (TWO + "retrys = 1", "b.toml: tasks.two.retrys: unknown key. Did you mean 'retries'?"),
        ('[tasks.two]\ntask = "onee"', "b.toml: tasks.two: calls the task 'onee'"),
        (ONE, "b.toml: task one is also in a.toml"),
        (None, "Cannot read b.toml"),
    ],
)
def test_a_refused_file_is_named_and_leaves_no_store(site, second, words):
    site.write("a.toml", ONE)
    if second:
        site.write("b.toml", second)
    assert words in site.cli("apply", "a.toml", "b.toml", code=2).stderr
    assert not site.data.exists()


def test_dry_run_prune_and_all_or_nothing(any_site):
    site = any_site
    site.write("a.toml", ONE + TWO)
    site.write("b.toml", TWO.replace("two", "other"))
    assert changes(site, "a.toml", "--dry-run") == {"one": "created", "two": "created"}
    assert "There is no store" in site.cli("tasks").stderr
    site.cli("apply", "a.toml", "b.toml")
    assert site.data.exists() == (site.database is None)
    site.write("a.toml", '[tasks.new]\nrun = "true"\n[tasks.bad]\ntask = "nothing"')
    site.cli("apply", "a.toml", "--prune", code=2)
    site.write("a.toml", ONE)
    assert changes(site, "--prune", "./a.toml", "--dry-run") == {"one": "unchanged", "two": "deleted"}
    assert task_ids(site) == ["one", "other", "two"]
    assert [record["result"] for record in site.read("audit.list")["records"]] == ["invalid_request_body", "done"]
    site.cli("apply", "a.toml", "--prune")
    assert task_ids(site) == ["one", "other"]


def test_an_export_applies_as_unchanged_from_another_folder_and_zone(site):
    site.apply(ONE + 'name = "任务"\nenabled = false\n' + TWO)
    site.write("elsewhere/all.toml", site.cli("export").stdout)
    assert changes(site, "elsewhere/all.toml", "--timezone=Asia/Tokyo") == {"one": "unchanged", "two": "unchanged"}


def test_tasks_from_stdin_start_in_the_current_folder_and_cannot_prune(site):
    site.cli("apply", "-", input=ONE)
    assert site.read("task.definition.get", taskId="one")["workdir"] == str(site.root)
    site.cli("apply", "/dev/stdin", "--prune", input=TWO, code=2)
    assert task_ids(site) == ["one"]


def test_a_zone_without_a_name_is_never_guessed(site):
    site.write("a.toml", ONE)
    assert "--timezone" in site.cli("apply", "a.toml", code=2, env={"TZ": "XYZ-7:13"}).stderr
    assert "--timezone" in site.cli("next", "@daily", code=2, env={"TZ": "XYZ-7:13"}).stderr
    assert not site.data.exists()


def test_first_commands_at_once_share_one_store_and_one_key(site):
    line = [*QINGLONG, "token", "create", "--role", "viewer"]
    processes = [subprocess.Popen(line, env=site.env, stdout=subprocess.DEVNULL) for _ in range(4)]
    assert [process.wait() for process in processes] == [0] * 4
    assert len(site.keys.keys()) == 1 and len(site.cli_json("token", "list")["tokens"]) == 4


def test_enable_disable_and_delete(site):
    site.apply(ONE + TWO)
    assert site.cli_json("disable", "one") == {"status": "disabled", "taskId": "one"}
    assert site.cli("disable", "one").stdout == "Task one is already disabled.\n"
    assert site.cli_json("enable", "--all") == {"tasks": [{"status": "enabled", "taskId": "one"}]}
    assert "Did you mean 'two'?" in site.cli("delete", "Two", code=2).stderr
    assert site.cli_json("delete", "two") == {"status": "deleted", "taskId": "two"}
    assert task_ids(site) == ["one"]


def test_next_needs_no_store(site):
    line = ("next", "30 2 * * *", "--timezone", "Europe/Berlin", "--count", 2, "--after")
    assert site.cli(*line, "2027-03-27T02:30").stdout == "2027-03-28T03:00:00+02:00\n2027-03-29T02:30:00+02:00\n"
    assert json.loads(site.cli(*line, "2027-03-27T01:29:59Z", "--json").stdout)["firings"][0] == 1806111000000
    assert "--after" in site.cli(*line, "tomorrow", code=2).stderr
    assert not site.data.exists()
