"""Webhooks and heartbeats."""

import hmac
import os
import random
from urllib.parse import quote

import pytest

from qinglong.admission import throttle
from qinglong.control import hooks
from qinglong.model.errors import InputError
from qinglong.model.limits import BODY_BYTES
from tests.support.receiver import receiving
from tests.support.waiting import wait_for

SECRET = "a+long/secret&with=signs-0123456789"
HOOK = "/hooks/default/deploy"
BEARER = {"Authorization": f"Bearer {SECRET}"}
TASKS = """
tasks.deploy = { webhook = "HOOK", run = "true" }
tasks.other = { webhook = "OTHER_HOOK", run = "true" }
tasks.unset = { webhook = "UNSET", run = "true" }
tasks.gone = { webhook = "HOOK", run = "true" }
tasks.plain = { run = "true" }
"""


def prepare(site, tasks=TASKS):
    site.apply(tasks)
    site.secret("HOOK", SECRET)
    site.secret("OTHER_HOOK", "short")
    return site


def signed(body, secret=SECRET):
    return {"X-Hub-Signature-256": "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()}


def call(api, headers=BEARER, body=b"{}", path=HOOK, status=202, code=None):
    return api.post(path, body, status, code, token=None, headers=headers)


def test_each_kind_of_proof_starts_a_run_and_none_reaches_the_audit(any_api):
    site = prepare(any_api.site)
    replies = [call(any_api, headers) for headers in (BEARER, signed(b"{}"), {"X-Gitlab-Token": SECRET})]
    replies.append(call(any_api, signed(b"{}") | {"Authorization": "Bearer the-proxy's"}))
    for written in (quote(SECRET, safe=""), quote(SECRET, safe="+/=")):
        replies.append(call(any_api, {}, None, f"{HOOK}?from=nas&token={written}"))
    runs = site.runs()
    assert {run["id"] for run in runs} == {reply.json["runId"] for reply in replies}
    assert [run["executionOrigin"] for run in runs] == ["webhook"] * 6
    seen = {(each["operation_id"], each["subject"], each["outcome"], each["target"]) for each in any_api.audit()}
    assert seen == {("webhook.call", "webhook:deploy", "allowed", "deploy")}
    assert "0123456789" not in str(site.store.rows("SELECT * FROM audit"))
    records = any_api.get("audit?subject=webhook:deploy").json["records"]
    assert [record["result"] for record in records] == ["accepted"] * 6
    has_webhook = {task["taskId"]: task.get("hasWebhook") for task in any_api.get("overview").json["tasks"]}
    assert (has_webhook["deploy"], has_webhook["plain"]) == (True, None)


def test_the_example_in_githubs_manual_is_accepted(api):
    prepare(api.site).secret("HOOK", "It's a Secret to Everybody")
    signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    call(api, {"X-Hub-Signature-256": signature}, b"Hello, World!")


def test_every_rejection_looks_alike_and_only_the_audit_says_why(any_api):
    site = prepare(any_api.site)
    site.delete("gone")
    cases = [
        (HOOK, {}, "proof_absent"),
        (HOOK, {"Authorization": "Bearer a+long/secret"}, "proof_wrong"),
        (HOOK, {"Authorization": f"Bearer {any_api.token}"}, "proof_wrong"),
        (HOOK, {"X-Gitlab-Token": "caf\xe9"}, "proof_wrong"),
        (HOOK, signed(b"another body"), "proof_wrong"),
        (HOOK, {"X-GitHub-Event": "ping", **signed(b"{}", "")}, "proof_wrong"),
        (f"{HOOK}?token=%ff&token={quote(SECRET)}", {}, "proof_wrong"),
        ("/hooks/default/other", BEARER, "proof_wrong"),
        ("/hooks/default/unset", signed(b"{}", ""), "secret_missing"),
        *((f"/hooks/{task}", BEARER, "webhook_unknown") for task in ("default/plain", "default/gone", "none/deploy")),
    ]
    assert len({call(any_api, headers, path=path, status=401).text for path, headers, _ in cases}) == 1
    assert [each["reasons"] for each in any_api.audit()] == [reason for _, _, reason in cases]
    assert "proof_wrong" in [each["reasons"][0] for each in any_api.get("audit?task_id=deploy").json["records"]]
    assert site.runs() == []
    any_api.get("runs", 401, token=SECRET)


def test_guessing_is_limited_and_locks_out_only_a_short_secret(api, monkeypatch):
    monkeypatch.setattr(throttle, "FLOOD", 30)
    prepare(api.site)
    weak = {"headers": {"X-Gitlab-Token": "short"}, "path": "/hooks/default/other"}
    statuses = [call(api, {"X-Gitlab-Token": "guess"}, status=None).status_int for _ in range(29)]
    assert statuses == [401] * 20 + [429] * 9
    assert len(api.audit()) == 21
    call(api, **weak)
    call(api, {}, status=429)
    call(api, **weak, status=429)
    call(api)


@pytest.mark.parametrize(
    "header", ["X-GitHub-Delivery", "X-Gitea-Delivery", "Idempotency-Key", "webhook-id", "X-Gitlab-Event-UUID"]
)
def test_a_repeated_delivery_gives_the_same_run(api, header):
    site = prepare(api.site)
    first = call(api, BEARER | {header: "1"}).json
    assert call(api, BEARER | {header: "1"}, status=200).json == first | {"status": "existing"}
    call(api, BEARER | {header: "2"})
    call(api, BEARER | {header: "1"}, path="/hooks/default/gone")
    # GitLab gives this one to different events too.
    call(api, BEARER | {header: "1"}, b"[]", status=202 if header == "X-Gitlab-Event-UUID" else 200)
    assert len(site.runs()) == 3 + (header == "X-Gitlab-Event-UUID")


def test_a_ping_a_disabled_task_and_an_archived_project_start_nothing(api):
    site = prepare(api.site)
    assert call(api, BEARER | {"X-GitHub-Event": "ping"}, status=200).json == {"status": "ignored"}
    site.switch("deploy", False)
    call(api, status=409, code="task_disabled")
    site.perform("project.archive", name="default")
    call(api, path="/hooks/default/gone", status=403)
    assert site.runs() == []


def test_waiting_payloads_are_bounded_and_counted_when_their_runs_end(any_api, monkeypatch):
    monkeypatch.setattr(hooks, "WAITING_PAYLOAD_BYTES", 250_000)
    site, body = prepare(any_api.site), b"x" * 100_000
    first = call(any_api, body=body).json["runId"]
    call(any_api, body=body)
    call(any_api, body=body, status=429, code="too_many_waiting")
    call(any_api, body=body, path="/hooks/default/gone")
    site.cancel(first)
    call(any_api, body=body)
    assert site.store.rows("SELECT run_bytes FROM tasks WHERE id = 'deploy'")[0][0] > len(body)


def test_the_payload_reaches_every_kind_of_step_and_a_retry_unchanged(any_site):
    digest = 'cksum < "$QINGLONG_PAYLOAD"; echo spoiled > "$QINGLONG_PAYLOAD"'
    site = prepare(
        any_site,
        f"""
        tasks.inner = {{ run = '{digest}' }}
        [tasks.deploy]
        webhook = "HOOK"
        [tasks.deploy.steps]
        plain = {{ run = '{digest}; false', retries = 1, retry_delay = 0 }}
        boxed = {{ run = '{digest}', sandbox = true, workdir = "@project" }}
        as_user = {{ run = '{digest}', workdir = "/", user = "{"nobody" if os.getuid() == 0 else os.getuid()}" }}
        called = {{ task = "inner" }}
        """,
    )
    payload = random.Random(1).randbytes(BODY_BYTES)
    site.write("payload", "").write_bytes(payload)
    expected = os.popen(f"cksum < {site.root}/payload").read()
    # On a Cluster, another node runs it.
    server = site.serve("--no-worker") if site.database else site.serve()
    if site.database:
        site.serve("--headless")
    assert server.request("POST", HOOK, SECRET, payload + b"!").status == 413
    run_id = server.request("POST", HOOK, None, payload, signed(payload)).json["runId"]
    site.wait(run_id)
    assert [site.log(run_id, step) for step in ("plain", "boxed", "as_user", "called.main")] == [expected] * 4
    assert site.log(site.wait(site.retry(run_id))["id"], "plain") == expected
    assert site.log(site.wait(site.start("deploy"))["id"], "boxed") == os.popen("cksum < /dev/null").read()
    wait_for(lambda: not list((site.data / "run").rglob("*payload")))


def test_no_pattern_matches_a_hooks_secret(site):
    prepare(site, TASKS + 'tasks.greedy = { run = "echo ${HOOK:+hook} ${CK:+cookie}", secrets = ["*"] }')
    site.secret("CK", "a-cookie")
    assert site.log(site.execute("greedy")) == "cookie\n"


def test_a_heartbeat_succeeds_at_each_call_and_its_silence_is_alerted(any_site):
    site = prepare(any_site, 'tasks.beat = { webhook = "HOOK", expect = "1s", notify = ["URL"] }')
    with receiving() as receiver:
        site.secret("URL", receiver.url)
        server, token = site.serve(), site.token()
        wait_for(lambda: receiver.taken)
        reply = server.post(f"/hooks/default/beat?token={quote(SECRET)}")
        assert reply.status == 202
        run_id = reply.json["runId"]
        assert site.run(run_id)["status"] == "succeeded"
        wait_for(lambda: len(receiver.taken) > 1)
    assert [posted.json["event"] for posted in receiver.taken[:2]] == ["success_overdue", "run_recovered"]
    pages = [f"runs/{run_id}/{page}" for page in ("steps", "events", "attempts", "graph", "diagnosis")]
    for page in (*pages, "overview", "tasks/beat/diagnosis", "tasks/beat/definition", "/metrics"):
        assert server.get(page, token).status == 200, page
    assert "0123456789" not in server.log
    site.cli("logs", "beat")
    site.cli("run", "beat")


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ('webhook = "HOOK"', "or expect, for a heartbeat"),
        ('webhook = "HOOK"\nexpect = "1h"\nschedule = "@daily"', "schedule: does not apply to a heartbeat"),
    ],
)
def test_a_heartbeat_that_could_never_be_missed_is_refused(site, keys, problem):
    with pytest.raises(InputError, match=problem):
        site.apply(f"[tasks.beat]\n{keys}")


def test_an_admin_can_store_a_heartbeat_but_gives_no_webhook_to_the_owners_task(api):
    prepare(api.site)
    api.put("tasks/beat/definition", {"webhook": "HOOK", "expect": "1h"}, status=None)
    call(api, path="/hooks/default/beat")
    api.put("tasks/plain/definition", {"webhook": "HOOK", "run": "true"}, 403)
    call(api, path="/hooks/default/plain", status=401)
