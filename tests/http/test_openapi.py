"""schemathesis makes requests from our document, valid and not, and holds each reply to it."""

import json
import re

import pytest
import schemathesis
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from qinglong.http.openapi import document
from qinglong.http.server import HttpServer
from qinglong.model.task_keys import definition_schema
from qinglong.operations.table import READS, WRITES
from tests.projection.play import FAILED, play
from tests.support.api import Api
from tests.support.receiver import receiving
from tests.support.site import Site

CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
]
FLOW = """
[tasks.flow]
schedule = "@daily"
params = { A = "" }
[tasks.flow.steps]
bad = { run = "false" }
ask = { approval = "Go on?" }
after = { run = "true", needs = ["bad"] }
"""


def fuzzable(whole):
    """Schemathesis cannot generate values for the rules between a task's keys. It is the server that enforces them."""
    task = whole["components"]["schemas"]["TaskDefinition"]
    for rule in ("oneOf", "if", "then", "not", "dependentSchemas"):
        del task[rule]
    return whole


SCHEMA = schemathesis.openapi.from_dict(fuzzable(json.loads(document())))


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("site"))
    api = Api(site)
    server = HttpServer(api.site.installation, api.gate, "127.0.0.1:0", 2, 2, api.reports.append)
    server.start()
    with receiving() as receiver:
        yield api, f"http://{server.address}", receiver.url
    server.join()
    site.close()


def real_names(site, operation, alert_url):
    """Random names would only ever be answered with 404."""
    site.apply(FLOW)
    if operation.startswith("alert."):
        site.perform("alert.add", {"url": alert_url}, name="HOOK")
    site.secret("A", "first")
    site.secret("A", "first&second")
    if operation.startswith("subscription."):
        site.perform("subscription.put", {"url": alert_url, "name": "tea"})
    for run in site.runs():
        site.cancel(run["id"])
    run_id = site.start("flow")
    play(site, logs={"bad": b"output"}, bad=FAILED)
    if operation == "run.retry":
        site.cancel(run_id)
    names = {"projectId": "default", "runId": run_id, "taskId": "flow", "stepKey": "ask", "item": "1"}
    names |= {"subscription": "tea", "scriptKey": "dGVh"}
    if operation.startswith("script."):
        site.perform("script.put", {"text": "echo tea"}, scriptKey=names["scriptKey"])
    names["name"] = "HOOK" if operation.startswith("alert.") else "A"
    return names | {"attemptId": site.attempts(run_id)[0]["id"]}


def test_the_document_is_valid_openapi():
    schemathesis.openapi.from_dict(json.loads(document())).validate()


def test_shared_schemas_are_named_and_a_definition_has_the_schema_of_a_task():
    text, whole = document().decode(), json.loads(document())
    schemas = whole["components"]["schemas"]
    assert set(re.findall(r'"#/components/schemas/(\w+)"', text)) == schemas.keys()
    assert schemas["RunPage"]["properties"]["runs"]["items"] == {"$ref": "#/components/schemas/Run"}
    assert schemas["TaskDefinition"] == definition_schema()
    put = whole["paths"]["/api/v3/projects/{projectId}/tasks/{taskId}/definition"]["put"]
    assert put["requestBody"]["content"]["application/json"]["schema"] == {
        "$ref": "#/components/schemas/TaskDefinition"
    }
    for name in ("Run", "Task", "Diagnosis", "RunStatus"):
        assert text.count(json.dumps(schemas[name], separators=(",", ":"))) == 1


@pytest.mark.parametrize("name", ["live", "ready", *READS, *WRITES])
def test_no_server_error_and_no_reply_that_departs_from_the_document(served, name):
    api, url, alert_url = served
    operation, real, statuses = SCHEMA.find_operation_by_id(name), real_names(api.site, name, alert_url), set()
    takes_input = name in READS | WRITES and name != "metrics.read"
    modes = list(GenerationMode) if takes_input else [GenerationMode.POSITIVE]
    valid_bodies = {
        "task.definition.put": {"run": "true"},
        "task.text.put": {"toml": 'run = "true"'},
        "script.put": {"text": "echo"},
        "script.rename": {"path": "coffee"},
        "subscription.put": {"url": alert_url},
    }
    lately = {"since": "1h"}
    valid_queries = {"log.search": {"text": "a", **lately}, "digest": lately, "run.history": lately}

    @settings(max_examples=25, phases=[Phase.generate])
    @given(st.one_of([operation.as_strategy(mode) for mode in modes]), st.sampled_from([real, real, real, {}]))
    def fuzz(case, names):
        case.path_parameters = {key: names.get(key, value) for key, value in (case.path_parameters or {}).items()}
        # The server would send a test to a random URL, wherever that leads.
        if isinstance(case.body, dict) and isinstance(case.body.get("url"), str):
            case.body["url"] = alert_url
        if isinstance(case.body, dict) and isinstance(case.body.get("proxy"), str):
            case.body["proxy"] = ""
        # Random values would never pass these operations' own checks.
        if name in valid_bodies and names and min(statuses, default=400) >= 300:
            case.body, case.headers, case.media_type = valid_bodies[name], {}, "application/json"
        if name in valid_queries and names and min(statuses, default=400) >= 300:
            case.query = valid_queries[name]
        headers = {"Authorization": f"Bearer {api.site.token() if name == 'access.end' else api.token}"}
        statuses.add(case.call_and_validate(base_url=url, headers=headers, checks=CHECKS).status_code)

    fuzz()
    assert api.reports == []
    # A random object is never a valid definition, and our URL leads to no repository.
    assert min(statuses) < 300 or name.startswith(("task.definition", "task.text.put", "subscription.preview"))
