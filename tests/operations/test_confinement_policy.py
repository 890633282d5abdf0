"""What an admin may store, and what only the owner may."""

import pytest

from qinglong.model.errors import InputError

PATH = "tasks/job/definition"


def test_an_admins_task_gets_a_sandbox_and_the_projects_folder(any_api):
    any_api.put(PATH, {"steps": {"a": {"run": "true", "workdir": "sub/../bin", "sandbox": {"network": False}}}})
    stored = any_api.get(PATH).json
    assert (stored["sandbox"], stored["workdir"]) == (True, "@project")
    assert any_api.put(PATH, stored).json["status"] == "unchanged"
    any_api.put(PATH, {"run": "true", "workdir": "bin"})
    assert any_api.get(PATH).json["workdir"] == "@project/bin"
    any_api.delete(PATH)


def test_export_then_apply_keeps_the_sandbox_in_another_store_too(api, make_site):
    api.put(PATH, {"run": "true"})
    exported, other = api.site.cli("export").stdout, make_site()
    assert api.site.apply(exported)[0]["status"] == "unchanged"
    other.apply(exported)
    assert other.read("task.definition.get", taskId="job") == {"run": "true", "workdir": "@project", "sandbox": True}


def in_step(**keys):
    return {"steps": {"a": {"run": "true", **keys}}}


@pytest.mark.parametrize(
    ("definition", "key"),
    [
        ({"run": "true", "sandbox": False, "workdir": "/srv"}, "sandbox"),
        ({"run": "true", " SANDBOX": "False"}, "sandbox"),
        ({"run": "true", "sandbox": {"read": ["/srv"]}}, "sandbox.read"),
        ({"run": "true", "sandbox": {"write": ".."}}, "sandbox.write"),
        ({"run": "true", "user": "nobody"}, "user"),
        *(({"run": "true", "workdir": path}, "workdir") for path in ("/srv", "~", "~root", "..", "a/../../b")),
        ({"run": "true", "workdir": "@project/../subscriptions/x"}, "workdir"),
        ({"run": "true", "workdir": "@subscription/x/../y"}, "workdir"),
        (in_step(sandbox=False), "steps.a.sandbox"),
        (in_step(user=0), "steps.a.user"),
        (in_step(workdir="/srv"), "steps.a.workdir"),
        (in_step(workdir="../x"), "steps.a.workdir"),
    ],
)
def test_an_admin_cannot_store_more_than_a_sandbox(api, definition, key):
    api.put(PATH, definition, 403, "forbidden")
    problem = api.post(f"{PATH}/check", {"definition": definition}, 200).json["problem"]
    assert (problem["key"], problem["message"].startswith("only the owner")) == (key, True)
    assert api.get("tasks").json["tasks"] == []


def test_an_owner_token_stores_what_it_is_given(api):
    owner = api.site.token("owner")
    api.put(PATH, {"run": "true"}, token=owner)
    assert api.get(PATH).json == {"run": "true", "workdir": "~"}
    api.put(PATH, {"run": "true", "sandbox": {"read": ["/srv"]}}, token=owner)
    assert api.get(PATH).json["workdir"] == "@project"
    api.delete(PATH, token=owner)


@pytest.mark.parametrize("keys", ["", ', sandbox = true, workdir = "/srv"'], ids=["no sandbox", "its own folder"])
def test_an_admin_cannot_change_replace_delete_or_call_the_owners_task(any_api, keys):
    api = any_api
    api.site.apply(f'tasks.job = {{ run = "true", params = {{ A = "" }}{keys} }}')
    stored = api.get(PATH).json
    for definition in (stored, stored | {"env": {"A": "x"}}, {"run": "true"}):
        api.put(PATH, definition, 403, "forbidden")
    api.delete(PATH, 403, "forbidden")
    for definition in ({"task": "job", "env": {"A": "x"}}, {"steps": {"call": {"task": "job"}}}):
        api.put("tasks/caller/definition", definition, 403, "forbidden")
    assert api.get(PATH).json == stored
    assert api.put("tasks/job/enabled", {"enabled": False}).json["status"] == "disabled"


def test_a_task_that_an_admins_task_calls_cannot_lose_its_sandbox_later(api):
    api.put(PATH, {"run": "true"})
    api.put("tasks/caller/definition", {"task": "job"})
    with pytest.raises(InputError, match="an admin may edit 'caller', so it cannot call 'job'"):
        api.site.perform("task.definition.put", {"run": "true"}, taskId="job")
    assert api.get(PATH).json["sandbox"] is True


def test_an_admin_cannot_change_what_the_owners_workflow_calls_at_any_depth(api):
    api.put(PATH, {"run": "true"})
    api.put("tasks/middle/definition", {"task": "job"})
    api.site.apply('tasks.top.steps = { a.task = "middle", b = { needs = "a", run = "true" } }')
    assert "top" in api.put(PATH, {"run": "echo A=1 >> $QINGLONG_OUTPUT"}, 403, "forbidden").json["message"]
    api.put("tasks/middle/definition", {"run": "true"}, 403, "forbidden")
    api.put("tasks/other/definition", {"task": "job"})


def test_a_sandbox_is_not_silently_lost_in_a_call(site):
    with pytest.raises(InputError, match="the sandbox of 'a' would not reach 'b'"):
        site.apply('tasks.a = { task = "b", sandbox = true }\ntasks.b.task = "c"\ntasks.c.run = "true"')


@pytest.mark.parametrize(
    "keys",
    [
        "sandbox = true",
        'sandbox = true, workdir = "data"',
        'sandbox.read = "/", workdir = "@project"',
        'sandbox.write = "..", workdir = "sub"',
    ],
)
def test_a_sandbox_cannot_take_in_the_store(site, keys):
    with pytest.raises(InputError, match=f"which holds {site.data}"):
        site.apply(f'tasks.a = {{ run = "true", {keys} }}')


def test_what_has_no_sandbox_cannot_run_from_the_projects_folder(site):
    scripts = site.data / "projects/default/scripts"
    with pytest.raises(InputError, match="a step with no sandbox cannot work there"):
        site.apply('tasks.a = { run = "true", workdir = "@project" }')
    with pytest.raises(InputError, match="where admins and sandboxed jobs may write"):
        site.apply(f'tasks.a.run = "python3 -u {scripts}/x.py"')
    site.apply(f'tasks.a.run = "tar czf scripts.tgz {scripts}"')
    file = site.write(scripts / "tasks.toml", 'tasks.b = { run = "true", workdir = "/" }')
    assert "may write to this file" in site.cli("apply", file, code=2).stderr


@pytest.mark.parametrize("order", [1, -1])
def test_a_sandbox_cannot_write_a_script_that_runs_with_none_whichever_comes_first(site, order):
    sandboxed = 'tasks.boxed = { run = "true", workdir = "@project", sandbox.write = "/srv/shared" }'
    first, second = [sandboxed, 'tasks.free = { run = "sh shared/x.sh", workdir = "/srv" }'][::order]
    site.apply(first)
    with pytest.raises(InputError, match=r"tasks\.free: .* /srv/shared, where the sandboxed task 'boxed' may write"):
        site.apply(second, project="other")


def test_a_server_takes_no_escape_from_a_task_file_that_a_sandbox_can_rewrite(site):
    site.write("jobs/t.toml", 'tasks.boxed = { run = "true", sandbox = true }')
    assert "The sandboxed task boxed can rewrite jobs/t.toml" in site.cli("apply", "jobs").stderr
    site.write("jobs/t.toml", 'tasks.boxed = { run = "false", sandbox = true }\ntasks.free.run = "true"')
    server = site.serve("--headless", "--apply", site.root / "jobs")
    assert "Task free would get more than the sandboxed task boxed has" in server.log
    assert [(task["taskId"], task["revision"]) for task in site.read("task.list")["tasks"]] == [("boxed", 2)]


def test_an_admin_cannot_revive_the_owners_deleted_task_through_a_retry(api):
    api.site.apply('tasks.job.run = "true"')
    api.site.cancel(run_id := api.site.start("job"))
    api.site.delete("job")
    api.put(PATH, {"run": "true"})
    assert "sandbox" in api.post(f"runs/{run_id}/retry", None, 409).json["message"]


def test_an_admins_job_works_in_the_projects_folder_and_cannot_read_the_keys(api):
    site = api.site
    api.put(PATH, {"run": f"echo made > here; cat {site.data}/keys.json"})
    run_id = site.execute("job")
    assert (site.data / "projects/default/scripts/here").read_text() == "made\n"
    assert site.run(run_id)["status"] == "failed" and "keys.json: " in site.log(run_id)
