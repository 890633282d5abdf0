from urllib.parse import urlencode

from qinglong.model.units import HOUR
from tests.projection.play import add_runs, execute
from tests.support.troubles import History, plant

MORNING = 1_799_020_800_000


def found(api, **query):
    pages = api.pages(f"overview?{urlencode(query)}", {"after_task_id": "taskId"})
    return [task["taskId"] for page in pages for task in page["tasks"]]


def test_words_match_in_any_order_and_case_and_are_never_patterns(any_api):
    names = {"jd.bean": "京东 签到", "jd.farm": "京东农场", "cleanup": "Очистка 100%", "a_b": "Nightly Backup"}
    any_api.site.apply("".join(f'[tasks."{key}"]\nname = "{name}"\nrun = "true"\n' for key, name in names.items()))
    any_api.site.apply("tasks.foreign = { name = '京东', run = 'true' }", "elsewhere")
    for search, expected in {
        "京东": ["jd.bean", "jd.farm"],
        "签到\u3000京东 JD": ["jd.bean"],
        " backup  NIGHT ": ["a_b"],
        "очистка": ["cleanup"],
        "%": ["cleanup"],
        "_": ["a_b"],
        "京东 backup": [],
        "": sorted(names),
    }.items():
        assert found(any_api, search=search) == expected, search


def test_states_are_filtered_and_counted_across_pages(any_api, monkeypatch):
    monkeypatch.setattr("qinglong.projection.task_search._READ_AT_ONCE", 7)
    plant(any_api.site, MORNING)
    any_api.site.start("soon")
    expected = {
        "attention": ["backup", "fetch", "index", "ping", "report"],
        "failing": ["backup", "report"],
        "flaky": ["fetch", "ping"],
        "slow": ["index"],
        "active": ["soon"],
        "disabled": ["off"],
        "stuck": [],
        "overdue": [],
    }
    assert {state: found(any_api, state=state, limit=2) for state in expected} == expected
    counts = {state: len(ids) for state, ids in expected.items()} | {"all": 50, "enabled": 49}
    assert any_api.get("overview?state=slow").json["counts"] == counts
    assert found(any_api, state="all") == found(any_api, limit=64)
    assert any_api.get("overview?search=healthy&state=failing").json["counts"]["all"] == 39


def test_history_by_time_also_where_the_clock_stepped_back(any_api):
    hours = [1, 2, 5, 6, 3, 4, 7, 8]
    ids = add_runs(any_api.site, [MORNING + hour * HOUR for hour in hours])
    add_runs(any_api.site, [MORNING + 5 * HOUR], task="other", status="failed", prefix="f")
    History(any_api.site).now = MORNING + 8 * HOUR

    def listed(query):
        cursor = {"after_created_at_ms": "createdAtMs", "after_run_id": "runId"}
        return [run["id"] for page in any_api.pages(f"history?limit=2&{query}", cursor) for run in page["runs"]]

    assert listed("since=4h&until=2h") == ["f0", ids[5], ids[3], ids[2]]
    assert listed("since=4h&until=2h&status=failed") == ["f0"]
    assert listed("until=2027-01-04T02:00Z&task_id=job") == [ids[1], ids[0]]
    assert listed(f"since={MORNING + 9 * HOUR}") == []
    assert "since is later" in any_api.get("history?since=1h&until=2h", 400).json["message"]


def test_a_run_is_found_by_a_short_id_and_listed_with_its_task_name(any_api):
    site = any_api.site
    site.apply("tasks.job = { name = '备份', run = 'true' }\ntasks.bare.run = 'true'")
    add_runs(site, range(11), prefix="ab")
    add_runs(site, [20], task="bare", prefix="cd")
    add_runs(site, [20], project=site.project("elsewhere"), prefix="ef")
    for prefix, run_ids in {"CD": ["cd0"], "ab1": ["ab1", "ab10"], "ef": []}.items():
        assert any_api.get(f"run-ids?prefix={prefix}").json == {"runIds": run_ids}
    assert any_api.get("history?names=true").json["taskNames"] == {"job": "备份"}
    assert "taskNames" not in any_api.get("history").json


def test_parameters_are_for_those_who_may_start_a_run(api):
    site = api.site
    site.apply("tasks.job = { run = 'true', params = { A = 'a', B = 'b' } }")
    small, large = site.start("job", B="密"), site.start("job", B="x" * 100_000)
    site.apply("tasks.job = { run = 'true', params = { A = 'edited' } }")
    reply = api.get(f"runs/{small}/params", token=site.token("operator")).json
    assert reply == {"params": {"A": "a", "B": "密"}, "truncated": []}
    assert api.get(f"runs/{large}/params").json["truncated"] == ["B"]
    api.get(f"runs/{small}/params", 403, token=site.token("viewer"))


def test_a_run_with_damaged_inputs_is_still_diagnosed(site):
    history = History(site)
    site.apply("tasks.job.run = 'true'")
    history.run("job")
    run_id = site.start("job")
    execute(site, "UPDATE runs SET inputs = '{'")
    assert site.read("run.diagnose", runId=run_id)["status"] == "queued"
