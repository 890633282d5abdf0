"""The access table, written out here so that a slip in the operations tables shows."""

import re

import pytest

from qinglong.operations.table import READS, WRITES

ADDED = {
    "observer": """run.list run.get run.events.list run.steps.list run.history run.graph run.diagnose task.diagnose
        task.list task.get overview access.get metrics.read changes.read access.end digest task.trend
        run.ids.find""",
    "viewer": """run.attempts.list run.log.read run.log.excerpt log.search""",
    "operator": """run.start run.cancel run.retry task.params.get run.params.get""",
    "admin": """task.definition.get task.definition.put task.definition.delete task.definition.check task.switch
        secret.list secret.put secret.delete approval.decide audit.list secret.items.list
        secret.item.add secret.item.delete secret.item.label secret.item.switch secret.undo alert.list
        alert.add alert.test alert.remove script.list script.read script.put script.rename script.delete
        packages.install packages.list task.text.get task.text.put task.schema.get secret.results.list
        subscription.list subscription.get subscription.put subscription.preview subscription.sync
        subscription.delete""",
    "owner": "",
}


def admitted(api, token):
    names = set()
    # One operation revokes the token, so it comes last.
    for name, operation in sorted((READS | WRITES).items(), key=lambda each: each[0] == "access.end"):
        path = re.sub(r"\{\w+}", "xw", operation.path.replace("{projectId}", "default"))
        query = "&".join(f"{field.name}=x" for field in operation.query.fields if not field.optional)
        status = api.request(operation.method, f"{path}?{query}" if query else path, None, None, token=token).status_int
        assert status in (200, 202, 400, 403, 404)
        names |= {name} if status != 403 else set()
    return names


@pytest.mark.parametrize("role", ADDED)
def test_each_role_adds_to_the_one_before(api, role):
    lower = list(ADDED)[: list(ADDED).index(role) + 1]
    token = api.site.token(role)
    assert api.get("access", token=token).json["role"] == role
    assert admitted(api, token) == {name for each in lower for name in ADDED[each].split()}
    api.get("access", 401, token=token)


def test_a_token_of_another_project_is_admitted_only_to_its_own_metrics(api):
    assert admitted(api, api.site.token(project="elsewhere")) == {"metrics.read"}


def test_an_archived_project_allows_only_reads(any_api):
    any_api.site.perform("project.archive", name="default")
    assert admitted(any_api, any_api.site.token()) == {
        *READS,
        "access.end",
        "subscription.preview",
        "task.definition.check",
    }
    assert any_api.get("access").json["archived"]
    assert "archived" in any_api.post("tasks/job/runs", None, 403, "forbidden").json["message"]
