from qinglong.control import secrets


def test_secrets_are_set_listed_by_name_and_deleted(any_api):
    site = any_api.site
    site.token(project="elsewhere")
    site.secret("FOREIGN", "x", "elsewhere")
    replies = [any_api.put(f"secrets/{name}", {"value": "hush1&hush2"}) for name in ("b", "_c", "A")]
    replies.append(any_api.put("secrets/A", {"value": "hush3", "item": 2}))
    assert secrets.reveal(site.store, site.keys, "default", "A") == "hush1&hush3"
    pages = any_api.pages("secrets?limit=2", {"after_name": "name"})
    assert [[each["name"] for each in page["secrets"]] for page in pages] == [["A", "_c"], ["b"]]
    any_api.get("secrets/A", 405)
    any_api.delete("secrets/A")
    any_api.delete("secrets/A", 404, "secret_not_found")
    any_api.delete("secrets/FOREIGN", 404, "secret_not_found")
    assert "hush" not in f"{[reply.text for reply in replies]}{pages}{any_api.audit()}"


def test_a_value_that_is_refused_is_not_echoed(api):
    for body in ({"value": "hush\0"}, {"value": "hush" * 40_000}, {"value": "hush", "item": 3}, {"value": ["hush"]}):
        assert "hush" not in api.put("secrets/A", body, 400).text
    assert "hush" not in api.put("secrets/A", b'{"value": "hush', 400).text
    assert api.get("secrets").json["secrets"] == []
