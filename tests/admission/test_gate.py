import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from qinglong.admission import throttle
from qinglong.model.access import Request
from qinglong.model.errors import QinglongError, StoreError
from tests.projection.play import execute
from tests.support.waiting import wait_for

JOB = '[tasks.job]\nrun = "true"'


def after_audit(api, monkeypatch, action):
    append = api.site.store.append_audit
    monkeypatch.setattr(api.site.store, "append_audit", lambda *records: (append(*records), action()))


def test_routes_and_queries_are_refused_before_authentication_and_leave_no_record(any_api):
    for token in (True, None):
        any_api.get("runs?limit=0", 400, "invalid_run_list_query", token=token)
        any_api.get("nothing", 404, "route_not_found", token=token)
        any_api.delete("runs", 405, token=token)
    assert any_api.audit() == []


def test_the_body_is_looked_at_only_after_admission(api):
    api.request("GET", "runs", b"x", 401, token=None)
    api.post("tasks/job/runs", b"{", 403, token=api.site.token("viewer"))
    api.post("tasks/job/runs", b"{", 400, "invalid_request_body")
    assert [record["outcome"] for record in api.audit()] == ["authentication_rejected", "denied", "allowed"]


def test_every_kind_of_bad_token_gets_the_same_401_and_its_own_reason_in_the_audit(any_api):
    site, good = any_api.site, any_api.token
    revoked, expired, orphan = site.token(name="revoked"), site.token(lifetime_ms=0), site.token(name="orphan")
    site.perform("token.revoke", name="revoked")
    execute(site, "UPDATE credentials SET key_id = 'withdrawn' WHERE name = 'orphan'")
    cases = [
        (None, "token_absent"),
        ("nonsense", "token_malformed"),
        (good + "é", "token_malformed"),
        (good[:-1] + ("A" if good[-1] != "A" else "B"), "token_unknown"),
        (f"ql3c_{'0' * 16}{good[21:]}", "token_unknown"),
        (revoked, "token_revoked"),
        (expired, "token_expired"),
        (orphan, "pepper_missing"),
    ]
    replies = [any_api.get("runs", 401, "authentication_required", token=token) for token, _ in cases]
    assert len({(reply.body, reply.headers["WWW-Authenticate"]) for reply in replies}) == 1
    assert [(each["reasons"], each["subject"]) for each in any_api.audit()] == [(reason, None) for _, reason in cases]


def test_only_the_bearer_scheme_counts_in_any_letter_case(api):
    for header, status in {"bearer  {}": 200, "BEARER {}": 200, "Basic {}": 401, "{}": 401, "Bearer": 401}.items():
        api.get("runs", status, token=None, headers={"Authorization": header.format(api.token)})


def test_each_request_has_one_record_that_carries_its_id(any_api):
    token = any_api.site.token("observer", name="reader")
    allowed = any_api.get("runs/r1/steps", 404, token=token)
    denied = any_api.get("secrets", 403, "forbidden", token=token)
    listed = any_api.get("audit").json["records"]
    assert [tuple(record.values()) for record in any_api.audit()[:2]] == [
        (
            "default",
            allowed.headers["X-Request-Id"],
            "run.steps.list",
            "token:reader",
            "allowed",
            "role_observer",
            "r1",
        ),
        (
            "default",
            denied.headers["X-Request-Id"],
            "secret.list",
            "token:reader",
            "denied",
            "permission_missing",
            None,
        ),
    ]
    assert [record["operationId"] for record in listed] == [
        *("audit.list", "secret.list", "run.steps.list"),
        *("token.create", "token.create"),
    ]
    assert listed[1]["reasons"] == ["permission_missing"]


def test_the_record_is_committed_before_any_data_is_read(api, monkeypatch):
    read, visible_elsewhere = api.site.store.page_text, []

    def page_text(*args):
        with closing(sqlite3.connect(api.site.folder.database)) as other:
            visible_elsewhere.extend(other.execute("SELECT request_id FROM audit WHERE reasons <> 'store_owner'"))
        return read(*args)

    monkeypatch.setattr(api.site.store, "page_text", page_text)
    reply = api.get("runs")
    assert visible_elsewhere == [(reply.headers["X-Request-Id"],)]
    assert api.site.store.rows("PRAGMA synchronous") == [(2,)]


def test_a_failing_audit_gives_503_whatever_the_outcome_and_nothing_is_done(any_api):
    any_api.site.apply(JOB)
    observer = any_api.site.token("observer")
    execute(any_api.site, "ALTER TABLE audit RENAME TO audit_away")
    for token in (True, observer, None):
        any_api.post("tasks/job/runs", None, 503, "security_audit_unavailable", token=token)
    assert any_api.site.runs() == []
    assert len(any_api.reports) == 1
    assert "security_audit_unavailable: " in any_api.reports[0]
    execute(any_api.site, "ALTER TABLE audit_away RENAME TO audit")
    any_api.post("tasks/job/runs")


@pytest.mark.parametrize(
    "change",
    [
        lambda site: execute(site, "UPDATE credentials SET revoked_at_ms = 1"),
        lambda site: execute(site, "UPDATE credentials SET role = 'observer'"),
        lambda site: execute(site, "UPDATE credentials SET expires_at_ms = 1"),
        lambda site: site.perform("project.archive", name="default"),
        lambda site: (site.data / "keys.json").write_text('{"keys": []}'),
        lambda site: (site.data / "keys.json").write_text("damaged"),
    ],
    ids=["revoked", "demoted", "expired", "archived", "pepper withdrawn", "keys damaged"],
)
def test_the_fence_stops_a_credential_that_changed_during_the_audit(api, monkeypatch, change):
    api.site.apply(JOB)
    after_audit(api, monkeypatch, lambda: change(api.site))
    api.post("tasks/job/runs", None, 503, "authentication_unavailable")
    assert api.site.runs() == []


def test_old_tokens_outlast_a_rotation(api):
    api.site.keys.add_key()
    assert api.get("runs").body == api.get("runs", token=api.site.token()).body


def test_another_projects_run_is_indistinguishable_from_none(any_api):
    any_api.site.apply(JOB, "elsewhere")
    foreign = any_api.site.start("job", "elsewhere")
    reads = ("", "/events", "/steps", "/graph", "/diagnosis", "/attempts", "/excerpt", f"/attempts/{foreign}-a1/log")
    requests = [("GET", tail, None) for tail in reads] + [("POST", tail, None) for tail in ("/cancellation", "/retry")]
    for method, tail, body in [*requests, ("POST", "/steps/main/decision", {"decision": "approve"})]:
        replies = [any_api.request(method, f"runs/{run}{tail}", body, 404, "run_not_found") for run in (foreign, "no")]
        seen = [(reply.body, [each for each in reply.headerlist if each[0] != "x-request-id"]) for reply in replies]
        assert seen[0] == seen[1]
    assert any_api.get("runs").json["runs"] == []
    assert any_api.site.run(foreign, "elsewhere")["status"] == "queued"


def test_an_unknown_project_reads_like_anothers_and_neither_gets_the_record(api):
    api.site.token(project="elsewhere")
    replies = [api.get(f"/api/v3/projects/{name}/runs", 403, "forbidden") for name in ("elsewhere", "unknown")]
    assert replies[0].body == replies[1].body
    filed = [(record["project_id"], record["target"]) for record in api.audit()]
    assert filed == [("default", "project:elsewhere"), ("default", "project:unknown")]


def test_repeated_failures_are_limited_but_a_valid_token_is_never_locked_out(api, monkeypatch):
    now = [1000.0]
    monkeypatch.setattr(throttle, "monotonic", lambda: now[0])
    statuses = [api.get("runs", None, token="wrong").status_int for _ in range(50)]
    assert statuses == [401] * 20 + [429] * 30
    assert api.get("runs", 429, "authentication_rate_limited", token=None).headers["Retry-After"] == "60"
    assert [record["reasons"] for record in api.audit()] == ["token_malformed"] * 20 + ["token_malformed rate_limited"]
    api.get("runs")
    now[0] += 60
    api.get("runs", 401, token="wrong")


def admit_together(api, monkeypatch, tokens_, second_commit):
    """The first request holds its commit until the others wait. Returns each one's role or error, and the commits."""
    append, commits, entered = api.site.store.append_audit, [], threading.Event()

    def append_audit(*records):
        commits.append(len(records))
        if len(commits) == 1:
            entered.set()
            wait_for(lambda: len(api.gate._batcher._waiting) == len(tokens_))
        else:
            second_commit()
        append(*records)

    def admit(token):
        try:
            return api.gate.admit(Request("id", token, "default", "run.start", "run.start", True, None)).role
        except Exception as error:
            return error.code if isinstance(error, QinglongError) else "crashed"

    monkeypatch.setattr(api.site.store, "append_audit", append_audit)
    with ThreadPoolExecutor(len(tokens_) + 1) as pool:
        first = pool.submit(admit, api.token)
        entered.wait()
        results = list(pool.map(admit, tokens_))
    assert first.result() == "admin"
    return results, commits


def test_requests_that_wait_together_share_a_commit_but_not_a_verdict(api, monkeypatch):
    site = api.site
    callers = [api.token, site.token("operator"), site.token("viewer"), None, site.token(name="doomed"), api.token]
    results, commits = admit_together(api, monkeypatch, callers, lambda: site.perform("token.revoke", name="doomed"))
    assert results == [
        "admin",
        "operator",
        "forbidden",
        "authentication_required",
        "authentication_unavailable",
        "admin",
    ]
    assert (commits, len(api.audit())) == ([1, 6], 7)


@pytest.mark.parametrize(
    ("failure", "expected"),
    [
        (StoreError("No."), ["security_audit_unavailable"] * 3),
        (MemoryError(), ["authentication_unavailable", "authentication_unavailable", "crashed"]),
    ],
)
def test_a_shared_commit_that_fails_admits_nobody_and_the_gate_goes_on(api, monkeypatch, failure, expected):
    def fail():
        raise failure

    assert sorted(admit_together(api, monkeypatch, [api.token] * 3, fail)[0]) == expected
    monkeypatch.undo()
    api.get("runs")
