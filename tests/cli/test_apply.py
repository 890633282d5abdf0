import json
import os
import signal
import subprocess
import tomllib
from pathlib import Path

import jsonschema
import pytest

from tests.support.site import QINGLONG, ROOT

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
    site.switch("two", False)
    assert site.cli("enable", "one", "two").stdout == "Enabled 1 task.\n"
    site.cli("disable", "one", "three", code=2)
    assert site.cli("disable", "one", "two").stdout == "Disabled 2 tasks.\n"
    assert "Did you mean 'two'?" in site.cli("delete", "Two", code=2).stderr
    assert site.cli_json("delete", "two") == {"status": "deleted", "taskId": "two"}
    assert task_ids(site) == ["one"]


def test_next_needs_no_store(site):
    line = ("next", "30 2 * * *", "--timezone", "Europe/Berlin", "--count", 2, "--after")
    assert site.cli(*line, "2027-03-27T02:30").stdout == "2027-03-28T03:00:00+02:00\n2027-03-29T02:30:00+02:00\n"
    assert json.loads(site.cli(*line, "2027-03-27T01:29:59Z", "--json").stdout)["firings"][0] == 1806111000000
    assert "--after" in site.cli(*line, "tomorrow", code=2).stderr
    assert not site.data.exists()


def command_of(site, task_id):
    return site.read("task.definition.get", taskId=task_id)["run"]


def test_a_second_file_cannot_silently_take_a_task(any_site):
    site = any_site
    site.write("a.toml", TWO)
    site.write("b.toml", TWO.replace("true", "false"))
    site.cli("apply", "a.toml")
    refusal = site.cli("apply", "b.toml", code=1).stderr
    assert f"already defined by {site.root}/a.toml" in refusal and "--force" in refusal
    assert command_of(site, "two") == "true"
    assert changes(site, "b.toml", "--force") == {"two": "updated"}
    assert "b.toml" in site.cli("apply", "a.toml", code=1).stderr


def test_moving_a_task_or_renaming_its_file_needs_no_force(site):
    site.write("a.toml", ONE + TWO)
    site.cli("apply", "a.toml")
    site.write("a.toml", ONE)
    moved = site.write("b.toml", TWO.replace("true", "moved"))
    assert changes(site, "b.toml") == {"two": "updated"}
    moved.unlink()
    site.write("c.toml", TWO.replace("true", "renamed"))
    assert changes(site, "c.toml") == {"two": "updated"}


def test_an_edit_in_the_console_is_not_silently_lost(any_site):
    site = any_site
    file = site.write("a.toml", TWO)
    site.cli("apply", file)
    site.perform("task.definition.put", {"run": "edited", "workdir": str(site.root)}, taskId="two")
    site.write("a.toml", ONE + TWO)
    refusal = site.cli("apply", file, code=1).stderr
    assert '-run = "edited"' in refusal and '+run = "true"' in refusal and task_ids(site) == ["two"]
    log = site.serve("--headless", "--apply", file).log
    assert "Task two was last stored from the console" in log and "edited" not in log
    assert (task_ids(site), command_of(site, "two")) == (["one", "two"], "edited")
    assert changes(site, file, "--force") == {"one": "unchanged", "two": "updated"}
    site.write("a.toml", TWO.replace("true", "later"))
    assert changes(site, file) == {"two": "updated"}


def test_a_server_whose_apply_is_killed_says_so(site):
    os.mkfifo(pipe := site.root / "tasks.toml")
    server = site.serve("--apply", pipe, wait=False)
    # This opens once the child is reading.
    with open(pipe, "w"):
        os.kill(int(Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text()), signal.SIGKILL)
        assert server.process.wait(60) == 1
    assert "--apply was killed by signal 9" in server.log


def test_prune_does_not_silently_delete_an_edit(any_site):
    site = any_site
    site.cli("apply", file := site.write("a.toml", ONE + TWO))
    site.perform("task.definition.put", {"run": "edited", "workdir": str(site.root)}, taskId="two")
    site.write("a.toml", ONE)
    refusal = site.cli("apply", "--prune", file, code=1).stderr
    assert "Task two has left its file" in refusal and '-run = "edited"' in refusal and "--force" in refusal
    assert task_ids(site) == ["one", "two"]
    assert changes(site, "--prune", "--force", file) == {"one": "unchanged", "two": "deleted"}


def test_a_file_that_takes_up_the_edit_owns_the_task_again(site):
    site.perform("task.definition.put", {"run": "true", "workdir": str(site.root)}, taskId="two")
    assert site.apply(TWO)[0]["status"] == "unchanged"
    assert site.apply(TWO.replace("true", "later"))[0]["status"] == "updated"


def test_prune_reaches_the_tasks_of_files_that_are_gone(site):
    files = [site.write(f"{name}.toml", TWO.replace("two", name[-1])) for name in ("jobs/a", "jobs/b", "jobs2/c", "d")]
    site.write("jobs/settings.toml", "max_jobs = 2")
    assert changes(site, "jobs", "jobs2/", "d.toml") == dict.fromkeys("abcd", "created")
    for file in files[1:]:
        file.unlink()
    files[2].parent.rmdir()
    assert site.perform("task.missing_files")["files"] == {str(file): [file.stem] for file in files[1:]}
    assert changes(site, "--prune", "jobs") == {"a": "unchanged", "b": "deleted"}
    assert "Cannot read job" in site.cli("apply", "--prune", "job", code=2).stderr
    assert changes(site, "--prune", "jobs2", "d.toml") == {"c": "deleted", "d": "deleted"}


def test_the_schema_needs_no_store_and_accepts_the_examples(site):
    schema = json.loads(site.cli("schema").stdout)
    for path in (ROOT / "docs/examples").glob("*.toml"):
        jsonschema.validate(tomllib.loads(path.read_text()), schema)
    assert not jsonschema.Draft202012Validator(schema).is_valid({"tasks": {"a": {"run": "x", "retrys": 1}}})
    assert not site.data.exists()


def test_a_task_that_was_renamed_in_its_file_is_named(site):
    site.cli("apply", site.write("a.toml", "tasks.old.run = 'true'"))
    renamed = site.write("a.toml", "tasks.new.run = 'true'")
    assert "as before: old. apply --prune" in site.cli("apply", renamed).stderr
    assert "as before" not in site.cli("apply", "--prune", renamed).stderr
