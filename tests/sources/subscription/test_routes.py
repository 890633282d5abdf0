"""What a token may do with subscriptions."""

import pytest

from tests.support.api import Api
from tests.support.upstream import script

URL = "http://127.0.0.1:9/someone/tea.git"


def test_an_admin_previews_subscribes_edits_and_unsubscribes(tea, forge):
    api, body = Api(tea.site), {"url": f"ql repo {forge.url}/someone/tea '' '' '' '' sh"}
    many = {f"many/{number}.sh": script("茶" * 100) for number in range(200)}
    tea.upstream.commit(many | {"a.sh": script("A", "echo $TEA_COOKIE")})
    preview = api.post("subscription-preview", body, status=200).json
    assert (preview["tasks"][0]["taskId"], preview["notGranted"]) == ("tea.a", ["TEA_COOKIE"])
    assert 0 < preview["omitted"] == 201 - len(preview["tasks"])
    assert api.get("subscriptions").json["subscriptions"] == [] and tea.ids() == []
    api.post("subscription-preview", body | {"branch": "none"}, status=409, code="fetch_failed")

    tea.site.serve("--headless")
    tea.site.wait(api.post("subscriptions", body | {"exclude": "many"}).json["runId"])
    assert api.put("secrets/TEA_COOKIE", {"value": "cookie"}).json["notGrantedTo"] == ["tea"]
    api.put("tasks/tea.a/definition", tea.definition("tea.a") | {"schedule": "5 5 * * *"})
    api.put("tasks/tea/definition", tea.definition("tea") | {"env": {"A": "b"}}, status=403)
    tea.site.wait(api.post("subscriptions/tea/sync").json["runId"])
    got = api.get("subscriptions/tea").json
    assert (got["subscription"]["tasks"], got["report"]["notGranted"]) == (1, ["TEA_COOKIE"])
    assert api.delete("subscriptions/tea").json["tasks"] == 1
    api.get("subscriptions/tea", status=404, code="subscription_not_found")


@pytest.mark.parametrize(
    "body",
    [{"url": "/srv/tea"}, {"url": "file:///srv/tea"}, {"url": "git@127.0.0.1:tea"}, {"url": URL, "sandbox": False}],
)
def test_what_only_the_owner_may_subscribe_to(api, body):
    for path in ("subscriptions", "subscription-preview"):
        api.post(path, body, status=403)
    api.post("subscriptions", body, token=api.site.token("owner"))


def test_an_admin_cannot_steer_the_owners_subscription(any_api):
    api, site = any_api, any_api.site
    site.perform("subscription.put", {"url": "/srv/local"})
    api.post("subscriptions", {"name": "local", "secrets": ["A"]})
    api.post("subscriptions", {"name": "local", "proxy": "127.0.0.1:9"}, status=403)
    site.perform("subscription.put", {"url": URL, "sandbox": False})
    api.post("subscriptions", {"name": "tea", "sandbox": True}, status=403)
    api.post("subscriptions/tea/sync", {"to": "a" * 40}, status=403)
    api.delete("subscriptions/tea", status=403)
    api.post("subscriptions/local/sync", status=403, token=site.token("operator"))
    api.get("/api/v3/projects/lab/subscriptions/tea", status=404, token=site.token(project="lab"))
    assert [
        page["subscriptions"][0]["name"] for page in api.pages("subscriptions?limit=1", {"after_name": "name"})
    ] == [
        "local",
        "tea",
    ]


def test_a_name_that_is_taken_is_never_taken_over(api):
    api.site.apply('[tasks.mine]\nrun = "true"')
    api.post("subscriptions", {"url": URL, "name": "mine"}, status=409, code="name_taken")
    api.post("subscriptions", {"url": URL, "secrets": ["A"]})
    api.post("subscriptions", {"url": URL.replace("someone", "other")}, status=409, code="name_taken")
    api.post("subscriptions", {"url": URL, "name": "qinglong2"}, status=400)


def test_a_name_that_is_not_text_is_refused_by_name(site):
    site.apply('[tasks.a]\nrun = "true"')
    for words in (["unsubscribe"], ["sync"], ["subscriptions"], ["script", "list", "--subscription"]):
        assert "is not UTF-8" in site.cli(*words, "\udcff", code=2).stderr
