"""The last result of each of a secret's items."""

TASKS = """
    [tasks.sign]
    for_each = { secret = "CK" }
    run = 'test "$CK" != expired'
    [tasks.other]
    for_each = { secret = "CK2" }
    run = "false"
    [tasks.pieces]
    for_each = { secret = "CK", split = "e" }
    run = "false"
"""


def test_each_item_has_the_result_of_the_last_child_that_ran_with_its_value(any_api):
    site = any_api.site

    def results():
        pages = any_api.pages("secrets/CK/results?limit=2", {"after_number": "number"})
        found = [item.get("lastResult") for page in pages for item in page["items"]]
        return [each and (each["runId"], each["stepKey"], each["status"]) for each in found]

    site.apply(TASKS)
    for name in ("CK", "CK2"):
        site.secret(name, "good&expired&fine")
    assert results() == [None] * 3
    first = site.execute("sign")
    site.execute("other"), site.execute("pieces")
    one, three = (first, "main.1", "succeeded"), (first, "main.3", "succeeded")
    assert results() == [one, (first, "main.2", "failed"), three]

    any_api.put("secrets/CK", {"value": "renewed", "item": 2})
    assert results() == [one, None, three]
    retry = site.wait(site.retry(first))["id"]
    assert results() == [one, (retry, "main.2", "succeeded"), three]
    site.secret("CK", "fine&renewed")
    assert results() == [None, (retry, "main.2", "succeeded")]
    any_api.get("secrets/NONE/results", 404, "secret_not_found")
