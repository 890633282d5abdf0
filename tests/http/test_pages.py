"""Pages that wait together share one commit, and each is still judged, audited and fenced by itself."""

import json
import threading

import pytest

from qinglong.admission.gate import Gate
from qinglong.http.server import HttpServer
from qinglong.model.errors import StoreError
from tests.http.wire import request
from tests.support.waiting import wait_for

RUNS = "/api/v3/projects/default/runs"


class Batches:
    """A server whose first commit waits, so that a test decides what the second batch holds."""

    def __init__(self, site, monkeypatch, connect):
        self.commits, self.reports, self._connect = [], [], connect
        self.during_commit, self._may_go_on, self._token = lambda: None, threading.Event(), site.token(name="first")
        append_audit = site.store.append_audit

        def append(*records):
            self.commits.append(records)
            self._may_go_on.wait(60)
            if len(self.commits) == 2:
                self.during_commit()
            append_audit(*records)

        monkeypatch.setattr(site.store, "append_audit", append)
        gate = Gate(site.store, site.keys)
        self.server = HttpServer(site.installation, gate, "127.0.0.1:0", 2, 16, self.reports.append)

    def ask_together(self, *calls):
        first = self._connect(self.server).send(request("GET", RUNS, self._token))
        wait_for(lambda: self.commits)
        wires = [self._connect(self.server).send(request("GET", path, token)) for path, token in calls]
        wait_for(lambda: self.server._transport._accepted == 1 + len(calls))
        assert self._connect(self.server).get("/api/v3/nothing")[0] == 404
        self._may_go_on.set()
        assert first.reply()[0] == 200
        return [wire.reply() for wire in wires]


@pytest.fixture
def batches(site, monkeypatch, connect):
    made = Batches(site, monkeypatch, connect)
    made.server.start()
    yield made
    made.server.join()


def test_each_gets_its_own_verdict_reply_and_record(site, batches):
    site.apply('[tasks.a]\nrun = "true"')
    run, mine, foreign = site.start("a"), site.token("viewer", name="mine"), site.token(project="other", name="theirs")
    replies = batches.ask_together(
        (RUNS, mine),
        (f"{RUNS}/{run}", mine),
        (RUNS, foreign),
        (RUNS, None),
        (f"{RUNS}?limit=0", mine),
        (RUNS.replace("runs", "%72uns"), mine),
        (f"{RUNS}/no!id", mine),
    )
    assert [status for status, _, _ in replies] == [200, 200, 403, 401, 400, 404, 404]
    assert json.loads(replies[0][2])["runs"][0]["id"] == json.loads(replies[1][2])["run"]["id"] == run
    _, records = batches.commits
    by_id = {record.request_id: (record.operation_id, record.subject, record.outcome) for record in records}
    assert len(records) == 4
    assert [by_id[headers["x-request-id"]] for _, headers, _ in replies[:4]] == [
        ("run.list", "token:mine", "allowed"),
        ("run.get", "token:mine", "allowed"),
        ("run.list", "token:theirs", "denied"),
        ("run.list", None, "authentication_rejected"),
    ]


def test_a_token_that_is_revoked_during_the_commit_gets_no_page(site, batches):
    kept, revoked = site.token(name="kept"), site.token(name="revoked")
    batches.during_commit = lambda: site.perform("token.revoke", name="revoked")
    assert [reply[0] for reply in batches.ask_together((RUNS, revoked), (RUNS, kept))] == [503, 200]


def test_without_its_record_nobody_gets_a_page(site, batches):
    def fail():
        raise StoreError("The disk is gone.")

    token, batches.during_commit = site.token(), fail
    replies = batches.ask_together((RUNS, token), (RUNS, token))
    assert [json.loads(body)["code"] for _, _, body in replies] == ["security_audit_unavailable"] * 2
