"""A store that returns rows it should not: the whole page fails, and nothing of it leaves."""

import json

import pytest

from qinglong.model.errors import StoreError
from tests.projection.play import FAILED, execute, independent_steps, play
from tests.support.api import Api
from tests.support.site import Site

PAGES = {
    "runs": "run_list",
    "history?status=failed": "run_history",
    "runs/{run}/events": "run_event_list",
    "runs/{run}/steps": "run_step_list",
    "runs/{run}/graph": "run_graph",
    "runs/{run}/attempts": "run_attempt_list",
    "tasks": "task_list",
    "overview": "overview",
    "secrets": "secret_list",
    "audit": "audit_list",
}
POINTS = {"runs/{run}": "run_query", "tasks/a": "task_query", "runs/{run}/diagnosis": "run_diagnosis"}


def filled(site):
    api = Api(site)
    for name in "abc":
        site.apply(independent_steps("xyz", name))
        site.secret(name, "value")
        api.run_id = site.start(name)
        api.get("tasks")
    play(site, y=FAILED)
    return api


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("site"))
    yield filled(site)
    site.close()


def tampered(api, path, tamper, code):
    honest = api.site.store.page_text
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            api.site.store,
            "page_text",
            lambda *args: json.dumps(tamper(json.loads(honest(*args))), separators=(",", ":")),
        )
        return api.get(path.format(run=api.run_id), 503 if code else 200, code and f"{code}_unavailable")


def with_cell(row, column, value):
    def tamper(rows):
        rows[row][column] = value(rows[row][column]) if callable(value) else value
        return rows

    return tamper


FAULTS = {
    "duplicate": lambda rows: [rows[0], *rows],
    "misordered": lambda rows: [rows[1], rows[0], *rows[2:]],
    "foreign": with_cell(-1, 0, lambda owner: owner * 2),
    "short": lambda rows: [*rows[:-1], rows[-1][:-1]],
    "long": lambda rows: [[*row, "leak"] for row in rows],
    "not a row": lambda rows: [*rows, 7],
}


@pytest.mark.parametrize("path", PAGES)
def test_a_faulty_row_fails_the_page(api, path):
    assert tampered(api, path, lambda rows: rows, None).json["hasMore"] in (True, False)
    for name, fault in FAULTS.items():
        assert set(tampered(api, path, fault, PAGES[path]).json) == {"code", "message"}, name


@pytest.mark.parametrize("path", [*PAGES, "runs/{run}"])
def test_no_column_takes_a_value_of_a_wrong_type(api, path):
    seen = []
    tampered(api, path, lambda rows: seen.extend(rows) or rows, None)
    # The overview reads the details of a firing not run only when there was one.
    for column in range(15 if path == "overview" else len(seen[0])):
        for value in (1.5, -1, 2**53, {"a": 1}):
            tampered(api, path, with_cell(-1, column, value), (PAGES | POINTS)[path])


@pytest.mark.parametrize("path", list(PAGES)[:4])
def test_the_run_routes_take_no_free_text(api, path):
    seen = []
    tampered(api, path, lambda rows: seen.extend(rows) or rows, None)
    for column in range(len(seen[0])):
        for value in ("", "two words", 'a","leak":"b', "a\n", "é", "a" * 129):
            tampered(api, path, with_cell(0, column, value), PAGES[path])


@pytest.mark.parametrize("path", PAGES)
def test_more_rows_than_were_asked_for_fail_the_page(api, path):
    all_rows = []
    tampered(api, path, lambda rows: all_rows.extend(rows) or rows, None)
    tampered(api, f"{path}{'&' if '?' in path else '?'}limit=1", lambda rows: all_rows, PAGES[path])


def test_a_fault_in_the_extra_row_a_row_behind_the_cursor_or_outside_the_filter_fails_the_page(api):
    tampered(api, "runs?limit=2", with_cell(2, 4, "strange"), "run_list")
    tampered(api, "history?status=failed", with_cell(0, 4, "cancelled"), "run_history")
    tampered(api, "history?task_id=a", with_cell(0, 2, "b"), "run_history")
    tampered(api, "runs/{run}", with_cell(0, 1, "another"), "run_query")
    tampered(api, "runs/{run}/events", lambda rows: rows[:2] + rows[3:], "run_event_list")
    tampered(api, "runs/{run}/steps?after_step_key=x&after_step_run_id=z", with_cell(0, 3, "a"), "run_step_list")
    tampered(api, f"runs?after_created_at_ms={2**52}&after_run_id=z", with_cell(0, 8, 2**52 + 1), "run_list")


def test_an_id_that_repeats_in_well_ordered_rows_fails_the_page(api):
    def same_ids(rows):
        return [[row[0], "same", *row[2:]] for row in rows]

    def at_distinct_times(rows):
        return [[*row[:8], 9 - index, *row[9:]] for index, row in enumerate(rows)]

    tampered(api, "runs", at_distinct_times, None)
    tampered(api, "runs", lambda rows: same_ids(at_distinct_times(rows)), "run_list")
    tampered(api, "runs/{run}/steps", same_ids, "run_step_list")


@pytest.mark.parametrize(
    ("path", "column", "value"),
    [
        ("runs", 4, "running"),
        ("runs", 9, 1),
        ("runs", 10, 1),
        ("runs", 10, None),
        *(("runs/{run}/steps", 6, status) for status in ("pending", "ready", "waiting_approval", "running", "failed")),
        *(("runs/{run}/steps", column, 1) for column in (9, 10, 11, 14)),
        *(("runs/{run}/steps", column, lambda at: at - 60_000) for column in (9, 10, 11, 14)),
        *(("runs/{run}/steps", column, None) for column in (9, 11)),
        ("runs/{run}/steps", 12, "exit_nonzero"),
    ],
)
def test_times_and_results_must_fit_the_status(api, path, column, value):
    tampered(api, path, with_cell(0, column, value), PAGES[path])


@pytest.mark.parametrize("path", PAGES | POINTS)
def test_a_store_failure_is_a_503_that_names_no_path(api, path, monkeypatch):
    honest = api.site.store.rows

    def rows(sql, params=()):
        if "credentials" in sql or sql.startswith("INSERT"):
            return honest(sql, params)
        raise StoreError("The store at /private/place failed.")

    monkeypatch.setattr(api.site.store, "rows", rows)
    reply = api.get(path.format(run=api.run_id), 503, f"{(PAGES | POINTS)[path]}_unavailable")
    assert "/private" not in reply.text


def test_rows_damaged_in_the_database_itself(any_site):
    api = filled(any_site)
    execute(any_site, "UPDATE runs SET origin = 'a b' WHERE id = ?", api.run_id)
    execute(any_site, "UPDATE steps SET finished_at_ms = NULL WHERE step_key = 'z'")
    execute(any_site, "DELETE FROM events WHERE type LIKE 'run.created%'")
    execute(any_site, "UPDATE tasks SET recent = '[' WHERE id = 'b'")
    for path in ("runs", "runs/{run}", "runs/{run}/steps", "runs/{run}/events", "overview"):
        api.get(path.format(run=api.run_id), 503, f"{(PAGES | POINTS)[path]}_unavailable")
