from tests.projection.play import FAILED, independent_steps, play

CURSOR = {"after_task_id": "taskId"}


def test_task_pages_are_in_byte_order_without_deleted_or_foreign_tasks(any_api):
    assert any_api.get("tasks").json == any_api.get("overview").json == {"tasks": [], "hasMore": False}
    names = sorted(f"{stem}{number}" for stem in ("a", "B", "a-") for number in range(11))
    any_api.site.apply("".join(f'[tasks.{name}]\nrun = "true"\n' for name in [*names, "gone"]))
    any_api.site.apply('[tasks.foreign]\nrun = "true"', "elsewhere")
    any_api.site.delete("gone")
    for route in ("tasks", "overview"):
        pages = any_api.pages(route, CURSOR)
        assert [[task["taskId"] for task in page["tasks"]] for page in pages] == [names[:32], names[32:]]
    listed = any_api.get("tasks?limit=1").json["tasks"][0]
    assert list(listed) == ["taskId", "revision", "name", "kind", "enabled", "updatedAtMs"]
    assert any_api.get(f"tasks/{names[0]}").json == {"task": listed}
    assert any_api.get("tasks/gone", 404, "task_not_found").body == any_api.get("tasks/foreign", 404).body


def test_the_overview_has_the_next_firing_recent_results_and_the_active_run(any_api):
    site = any_api.site
    site.apply('[tasks.wide]\nname = "备份 <b>"\nschedule = "0 0 1 1 *"\n' + independent_steps("a"))
    good = site.start("wide")
    play(site)
    bad = site.start("wide")
    play(site, a=FAILED)
    waiting = site.start("wide")
    (task,) = any_api.get("overview").json["tasks"]
    assert (task["name"], task["kind"], task["schedule"]) == ("备份 <b>", "workflow", ["0 0 1 1 *"])
    assert task["nextFiringAtMs"] > task["updatedAtMs"]
    assert [(each["runId"], each["status"]) for each in task["recent"]] == [(bad, "failed"), (good, "succeeded")]
    assert task["activeRun"] == {"runId": waiting, "status": "queued"}


def test_metrics_count_only_the_project_of_the_token(any_api):
    site = any_api.site
    site.apply('[tasks.a]\nrun = "true"\n[tasks.b]\nrun = "true"\nenabled = false')
    site.start("a")
    play(site, main=FAILED)
    site.start("b")
    reply = any_api.get("/metrics", token=site.token("observer"))
    samples = dict(line.rsplit(" ", 1) for line in reply.text.splitlines() if not line.startswith("#"))
    assert reply.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    assert samples['qinglong_tasks{project="default"}'] == "2"
    assert samples['qinglong_tasks_enabled{project="default"}'] == "1"
    assert samples['qinglong_tasks_failing{project="default"}'] == "1"
    assert samples['qinglong_runs_total{project="default",result="failed"}'] == "1"
    assert samples['qinglong_runs_active{project="default",status="queued"}'] == "1"
    other = any_api.get("/metrics", token=site.token("observer", "elsewhere")).text
    assert 'qinglong_tasks{project="elsewhere"} 0\n' in other
    assert "default" not in other
    any_api.get("/metrics", 401, token=None)
