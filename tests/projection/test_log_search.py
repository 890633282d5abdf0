import random
from urllib.parse import urlencode

import pytest

from qinglong.model.units import DAY
from qinglong.projection.log_search import BLOCK
from tests.projection.play import execute
from tests.support.troubles import FAILED, History

TASKS = "tasks.a = { name = '甲', run = 'true', retries = 1 }\ntasks.b.run = 'true'"


def search(api, **query):
    pages = api.pages(f"logs/search?{urlencode(query)}", {"after_position": "position"})
    return [match for page in pages for match in page["matches"]]


def test_lines_are_found_in_any_case_and_through_colours_by_task_and_time(any_api):
    site = any_api.site
    history = History(site)
    site.apply(TASKS)
    old = history.run("a", log="start\r\nCookie \x1b[31m已失效\x1b[0m\r\n".encode())
    history.now += 2 * DAY
    new = history.run("b", log="\xff".encode("latin-1") + "10%\rcookie 已失效 (1.*)".encode())
    matches = search(any_api, text="COOKIE 已失效")
    assert [(each["runId"], each.get("name"), each["offset"], each["line"]) for each in matches] == [
        (new, None, 5, "cookie 已失效 (1.*)"),
        (old, "甲", 7, "Cookie 已失效"),
    ]
    for query, run_id in (({"task_id": "a"}, old), ({"since": "1d"}, new), ({"until": "1d"}, old)):
        assert [each["runId"] for each in search(any_api, text="cookie", **query)] == [run_id]
    assert len(search(any_api, text=".*")) == 1
    any_api.get("logs/search?text=cookie", 403, token=site.token("observer"))
    other = any_api.get("/api/v3/projects/other/logs/search?text=cookie", token=site.token("viewer", "other"))
    assert other.json["matches"] == []
    for bad in ("text=", "text=+", "task_id=a", "text=a&after_position=1"):
        any_api.get(f"logs/search?{bad}", 400)


@pytest.mark.parametrize(("bound", "value"), [("MOST_BYTES", 1), ("MOST_SECONDS", 0), ("MOST_SECONDS", 60)])
def test_wherever_a_call_stops_the_pages_hold_each_line_once(api, monkeypatch, bound, value):
    history, chance = History(api.site), random.Random(3)
    api.site.apply(TASKS)
    expected = []
    for _ in range(3):
        lines = [f"{n} {'needle' * (chance.random() < 0.05)}".ljust(chance.randrange(250), ".") for n in range(600)]
        run_id = history.run("a", FAILED, log="\n".join(lines).encode())
        history.run("b")
        expected = [(run_id, line) for line in lines if "needle" in line] * 2 + expected
    monkeypatch.setattr(f"qinglong.projection.log_search.{bound}", value)
    assert [(each["runId"], each["line"]) for each in search(api, text="needle", limit=50)] == expected
    assert api.get("logs/search?text=absent").json["hasMore"] == (value != 60)


@pytest.mark.parametrize("place", [BLOCK - 500, BLOCK - 3, BLOCK, 2 * BLOCK - 1027])
def test_a_text_in_an_endless_line_is_found_once(api, place):
    api.site.apply(TASKS)
    History(api.site).run("b", log=b"." * place + b"needle" + b"." * BLOCK)
    (match,) = search(api, text="needle")
    assert "..needle" in match["line"] and len(match["line"]) <= 300


def test_a_search_goes_on_when_retention_has_taken_its_run(api):
    history = History(api.site)
    api.site.apply(TASKS)
    older, newer = (history.run("b", log=b"hit 1\nhit 2\n") for _ in range(2))
    position = api.get("logs/search?text=hit&limit=1").json["next"]["position"]
    execute(api.site, "DELETE FROM runs WHERE id = ?", newer)
    matches = api.get(f"logs/search?text=hit&after_position={position}").json["matches"]
    assert [(each["runId"], each["line"]) for each in matches] == [(older, "hit 1"), (older, "hit 2")]
