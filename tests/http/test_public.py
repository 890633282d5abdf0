"""What needs no token: probes, the console's files, and the reply to a fault of our own."""

from qinglong.http import files, replies
from tests.support.api import Api


def test_probes_and_the_document_need_no_token_and_write_nothing(any_api):
    assert any_api.get("/livez", token=None).json == {"status": "alive"}
    assert any_api.get("/readyz", token=None).json == {"status": "ready"}
    assert any_api.request("HEAD", "/readyz", token=None).body == b""
    assert any_api.get("/api/v3/openapi.json", token=None).json["openapi"] == "3.1.0"
    assert any_api.audit() == []


def test_an_unready_store_is_explained_in_the_log_once_a_minute_and_never_to_the_caller(api, monkeypatch):
    now = [1000.0]
    monkeypatch.setattr(replies, "monotonic", lambda: now[0])
    api.site.store.close()
    for _ in range(3):
        assert str(api.site.data) not in api.get("/readyz", 503, "not_ready").text
    api.get("/livez")
    assert [str(api.site.data) in line for line in api.reports] == [True]
    now[0] += 60
    api.get("/readyz", 503)
    assert len(api.reports) == 2


def test_an_unforeseen_fault_is_a_plain_500_and_one_line_in_the_log(api, monkeypatch):
    monkeypatch.setattr(files, "crc32", lambda content: 1 // 0)
    assert "Zero" not in api.get("/", 500, "internal_error").text
    (line,) = api.reports
    assert "ZeroDivisionError" in line
    assert "test_public.py:" in line and "http/files.py:" in line
    monkeypatch.setattr(files, "crc32", lambda content: {}["key"])
    api.get("/", 500, "internal_error")
    assert "KeyError" in api.reports[1]


def test_only_the_consoles_own_kinds_of_file_are_served_and_revalidated(site, monkeypatch):
    for name in ("index.html", "app.js", "notes.txt", ".hidden.js", "deeper/more.js"):
        site.write(f"console/{name}", name)
    monkeypatch.setattr(files, "FOLDER", str(site.root / "console"))
    api = Api(site)
    page, script = api.get("/?from=link", token=None), api.get("/console/app.js", token=None)
    assert (page.text, page.content_type, script.content_type) == ("index.html", "text/html", "text/javascript")
    policy = page.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy
    for name in ("notes.txt", ".hidden.js", "deeper/more.js"):
        api.get(f"/console/{name}", 404, "route_not_found")
    known = {"If-None-Match": f'"other", W/{script.headers["ETag"]}'}
    assert api.get("/console/app.js", 304, headers=known).body == b""
    site.write("console/app.js", "change")
    assert api.get("/console/app.js", headers=known).text == "change"
    assert api.audit() == []


def test_without_console_files_the_api_still_serves(site, monkeypatch):
    monkeypatch.setattr(files, "FOLDER", str(site.root / "absent"))
    api = Api(site)
    api.get("/", 404, "route_not_found")
    api.get("runs")
