"""`alerts` on the command line and over HTTP."""

import re
from concurrent.futures import ThreadPoolExecutor

from qinglong.control import secrets
from tests.alerts.services import SECRET, TOKEN, stand_in
from tests.support.waiting import wait_for


def secret_names(site):
    return [each["name"] for each in site.perform("secret.list")["secrets"]]


def test_add_list_test_and_remove(any_site, receiver):
    site, (url, seen) = any_site, stand_in(receiver, "dingtalk")
    assert "(dingtalk)" in site.cli("alerts", "add", "PHONE", input=f"\ufeff {url} \r\n").stdout
    assert "This is a test" in seen[0]
    assert secrets.reveal(site.store, site.keys, "default", "PHONE") == url
    site.apply('tasks.t.run = "false"')
    site.execute("t")
    wait_for(lambda: len(seen) == 2 and not site.perform("alert.list")["receivers"][0]["waiting"])
    assert "qinglong: t failed\nStep main failed: its command reported an error." in seen[1]
    assert site.cli("alerts").stdout.splitlines()[1].split()[:2] == ["PHONE", "default"]

    site.secret("PHONE", url.replace(TOKEN, "wrong-token"))
    said = site.cli("alerts", "test", code=1).stderr
    assert "token is not exist" in said and "wrong-token" not in said and SECRET not in said
    (listed,) = site.cli_json("alerts")["receivers"]
    assert listed["failing"] and listed["deliveredAtMs"] < listed["failedAtMs"]

    site.cli("alerts", "remove", "PHONE")
    assert secret_names(site) == []
    assert "alerts add" in site.cli("alerts", "test", code=1).stderr


def test_a_url_that_refuses_the_test_is_not_stored(site, receiver):
    url, _ = stand_in(receiver, "wecom", "wrong-token")
    assert "invalid webhook url" in site.cli("alerts", "add", "PHONE", input=url, code=1).stderr
    for words in (["PHONE", url], [url]):
        assert "wrong-token" not in site.cli("alerts", "add", *words, code=2).stderr
    assert secret_names(site) == site.perform("alert.list")["receivers"] == []


def test_over_http(any_api, receiver):
    api, site = any_api, any_api.site
    site.secret("COOKIE", "keep me")
    api.put("alerts/COOKIE", {"url": receiver.url}, 409, "secret_exists")
    api.put("alerts/PHONE", {"url": "nonsense"}, 409, "alert_refused")
    api.put("alerts/PHONE", {"url": receiver.url}, 403, token=site.token("operator"))
    api.post("alerts/COOKIE/test", None, 404, "receiver_not_found")
    api.delete("alerts/COOKIE", 404)
    assert receiver.taken == []

    assert api.put("alerts/PHONE", {"url": receiver.url}).json == {"status": "added", "name": "PHONE", "kind": "json"}
    site.apply('tasks.t = { run = "x", notify = ["PHONE", "UNSET"] }')
    pages = api.pages("alerts?limit=1", {"after_name": "name"})
    assert [(each["name"], each["default"]) for page in pages for each in page["receivers"]] == [
        ("PHONE", True),
        ("UNSET", False),
    ]
    assert "not set" in api.post("alerts/UNSET/test", None, 200).json["failure"]
    assert api.delete("alerts/PHONE").json["stillNamedBy"] == ["t"]
    api.delete("alerts/PHONE", 409, "receiver_in_use")
    assert secret_names(site) == ["COOKIE", "PHONE"]
    assert site.perform("alert.list", project=site.project("other"))["receivers"] == []


def test_a_slow_test_in_a_server_blocks_no_write_and_loads_no_http_client(site, receiver):
    site.secret("HOOK", receiver.url)
    site.apply('tasks.t = { run = "true", notify = "HOOK" }')
    token, server = site.token(), site.serve(env={"PYTHONPROFILEIMPORTTIME": "1"})

    def test():
        return server.post("alerts/HOOK/test", token).json

    assert server.get("alerts", token).status == 200
    loaded_before = len(server.log)
    receiver.may_answer.clear()
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(test)
        wait_for(lambda: receiver.taken)
        assert site.run(site.execute("t"))["status"] == "succeeded"
        assert test()["code"] == "test_under_way"
        receiver.may_answer.set()
        assert slow.result()["status"] == "delivered"
    assert "qinglong.alerts.errand" in server.log
    assert not re.search("urllib|ssl|qinglong.alerts.kinds", server.log[loaded_before:])
