"""How targets, queries and bodies are read."""

import pytest

from tests.support.api import Api, P
from tests.support.site import Site


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("site"))
    site.apply('[tasks.job]\nrun = "true"\nparams = { A = "" }')
    yield Api(site)
    site.close()


@pytest.mark.parametrize(
    "target",
    [
        f"{P}/runs/",
        f"{P}//runs",
        f"/{P}/runs",
        f"{P}/Runs",
        f"{P.upper()}/runs",
        f"{P}/./runs",
        f"{P}/runs/../runs",
        f"{P}/runs//steps",
        f"{P}/%72uns",
        f"{P}/runs/a%3Ab",
        f"{P}/runs/-a",
        f"{P}/runs/{'a' * 129}",
        f"{P}/secrets/1A",
        "/api/v3/projects/_/runs",
        f"{P}",
        f"{P}/",
        "/console",
        "/console/main.js/",
        "/livez/",
        "//livez",
        "/console/",
        "/console/../http/app.py",
        "/console/index.html",
    ],
)
def test_a_route_has_one_spelling(api, target):
    for method in ("GET", "PUT"):
        api.request(method, target, None, 404, "route_not_found", token=None)


@pytest.mark.parametrize("method", ["POST", "PATCH", "OPTIONS", "TRACE", "BREW"])
def test_other_methods_get_405(api, method):
    assert api.request(method, "tasks/job/definition", None, 405).headers["Allow"] == "GET, PUT, DELETE"


@pytest.mark.parametrize("path", ["/", "/livez", "/readyz", "/api/v3/openapi.json", "/console/main.js"])
def test_public_routes_take_only_get_and_head(api, path):
    assert api.request("HEAD", path, token=None).body == b""
    assert api.request("OPTIONS", path, None, 405, "method_not_allowed").headers["Allow"] == "GET, HEAD"


def test_head_and_falcons_own_pseudo_method_reach_no_operation(api):
    api.request("HEAD", "runs", None, 405)
    api.request("WEBSOCKET", "runs", None, 400, "invalid_request")


@pytest.mark.parametrize(
    "query",
    [
        *(f"limit={value}" for value in ("", 0, 65, "01", "+1", "-1", "1.0", "1e1", "0x1", "1_0", "1,2", "%31", "1=")),
        *("limit", "limit=1&limit=1", "limit=1&", "&", "=1", "Limit=1", "offset=1", "limit=1;x=1", "status=failed"),
        *("after_run_id=a", "after_created_at_ms=1", "after_created_at_ms=1&after_run_id="),
        "after_created_at_ms=1&after_run_id=a/b",
        f"after_created_at_ms={2**53}&after_run_id=a",
        f"after_created_at_ms=1&after_run_id={'a' * 129}",
    ],
)
def test_a_query_is_exact(api, query):
    api.get(f"runs?{query}", 400, "invalid_run_list_query", token=None)


def test_each_route_names_itself_in_its_query_error(api):
    for path, route in {
        "runs/r?limit=1": "run_query",
        "runs/r/events?after_sequence=-1": "run_event_list",
        "runs/r/steps?after_step_key=a": "run_step_list",
        "history?status=Failed": "run_history",
        "runs/r?projectId=other": "run_query",
    }.items():
        api.get(path, 400, f"invalid_{route}_query")
    api.get(f"runs?after_created_at_ms={2**53 - 1}&after_run_id=12:{'a' * 125}&limit=64")


def test_cluster_decodes_and_then_validates(cluster_site):
    api = Api(cluster_site)
    api.get("runs?%6cimit=%31&after_created_at_ms=1&after_run_id=a%3Ab")
    api.get("runs/a%3Ab", 404, "run_not_found")
    for query in (
        "limit=%301",
        "limit=%2531",
        "limit=1&%6cimit=1",
        "limit=1%0A",
        "limit=%EF%BC%91",
        "limit=%",
        "%ff=1",
    ):
        api.get(f"runs?{query}", 400, "invalid_run_list_query")
    for path in ("runs/a%2Fsteps", "runs/a%00", "runs/%2561"):
        api.get(path, 404, "route_not_found")


def test_the_url_limit(api):
    padding = 1024 - len(f"{P}/runs?x=")
    api.get(f"runs?x={'a' * padding}", 400)
    assert "1024" in api.get(f"runs?x={'a' * (padding + 1)}", 414, "url_too_long").json["message"]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b'{"params": {"A": "1", "A": "2"}}', "twice"),
        (b'{"expectedRevision": NaN}', "number"),
        (b'{"expectedRevision": -Infinity}', "number"),
        (b'{"expectedRevision": 1e999}', "number"),
        (b'{"expectedRevision": ' + b"1" * 5000 + b"}", "number"),
        (b'{"params": {"A": "\\ud800"}}', "surrogate"),
        (b'{"\\udc00": 1}', "surrogate"),
        (b'{"params": {"A": "\xff"}}', "UTF-8"),
        ('{"params": {}}'.encode("utf-16"), "UTF-8"),
        (b"[" * 200_000, "deep"),
        (b'{"a":' * 33 + b"1" + b"}" * 33, "deep"),
        (b'{"a":[' + b"[]," * 80_000 + b"[]]}", "values"),
        (b"[" * 40 + b'"' + b'\\"' * 100_000, "deep"),
        (b"null", "object"),
        (b"[]", "object"),
        (b" ", "JSON"),
        (b"{} {}", "JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_ambiguous_or_costly_body_is_refused_with_its_cause(api, body, words):
    assert words in api.post("tasks/job/runs", body, 400, "invalid_request_body").json["message"]


def test_a_bom_crlf_surrogate_pairs_and_brackets_in_text_are_fine(api):
    api.post("tasks/job/runs", b'\xef\xbb\xbf{\r\n"params": {"A": "\\ud83d\\ude00\\"' + b"[{" * 100 + b'"}}\r\n')


@pytest.mark.parametrize("body", [b"{}", b"null", b" "])
def test_any_body_on_a_get_is_refused(api, body):
    api.request("GET", "runs", body, 400, "invalid_request_body")
