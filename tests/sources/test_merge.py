"""The merge by itself, for a source with no task file."""

import random

import pytest

from qinglong.model.errors import ConflictError
from qinglong.sources.edits import with_edits
from qinglong.sources.ledger import SourceLedger, plain_digest
from qinglong.sources.merge import Merge
from qinglong.sources.plan import Plan, PlannedTask, plain_variable
from tests.support.importing import definitions, enabled


def decide(site, variables=(), **tables):
    plan = Plan()
    plan.variables += variables
    for stem, table in tables.items():
        table = {"run": "true", "sandbox": True} | table
        plan.tasks.append(PlannedTask(source=stem, stem=stem, marks=(stem,), table=table))
    merge = Merge(site.store, site.keys, SourceLedger(site.store, site.keys, "default", "club"), "UTC")
    merge.decide(plan)
    return merge


def sync(site, variables=(), **tables):
    merge = decide(site, variables, **tables)
    site.change(merge.commit, enable=True)
    return merge


def edit(site, task_id, **keys):
    site.perform("task.definition.put", definitions(site)[task_id] | keys, taskId=task_id)


def test_what_the_user_did_survives_and_the_rest_follows(any_site):
    site = any_site
    daily = {"schedule": "@daily", "env": {"A": "1"}}
    sync(site, edited=daily, off=daily, deleted=daily, vanishes=daily)
    edit(site, "edited", schedule="@hourly", env={"A": "1", "MINE": "x"})
    site.switch("off", False)
    site.delete("deleted")
    weekly = {"schedule": "@weekly", "env": {"A": "2"}, "run": "new"}
    assert sync(site, edited=weekly, off=weekly, deleted=weekly, new=weekly).vanished == ["vanishes"]
    now = definitions(site)
    assert [now["edited"][key] for key in ("schedule", "env", "run")] == ["@hourly", {"A": "2", "MINE": "x"}, "new"]
    assert (now["off"]["schedule"], "deleted" in now) == ("@weekly", False)
    assert enabled(site) == {"edited", "vanishes", "new"}


@pytest.mark.parametrize("new", [{"sandbox": False, "workdir": "/"}, {"sandbox": {"read": ["/srv"]}}])
def test_an_edit_never_follows_the_source_out_of_its_sandbox(site, new):
    sync(site, a={})
    edit(site, "a", run="by an admin")
    before = definitions(site)
    sync(site, a=new)
    assert definitions(site) == before


def test_a_change_between_deciding_and_storing_is_not_overwritten(site):
    sync(site, [plain_variable("", "KEY", "one")], a={})
    for meanwhile in (lambda: sync(site, a={}), lambda: site.secret("KEY", "mine"), lambda: edit(site, "a", run="b")):
        merge = decide(site, [plain_variable("", "KEY", "two")], a={"run": "new"})
        meanwhile()
        with pytest.raises(ConflictError, match="in the meantime"):
            site.change(merge.commit, enable=False)


def test_the_store_alone_cannot_confirm_a_guess_at_a_secret(site):
    sync(site, [plain_variable("", "PIN", "1234")])
    [(digest,)] = site.store.rows("SELECT digest FROM source_secrets")
    assert digest not in ("", plain_digest("1234"))


def test_edits_and_news_to_different_keys_both_arrive():
    rng = random.Random(2)
    for _ in range(200):
        old = {key: 0 for key in "abcdef" if rng.random() < 0.7}
        mine = {key: rng.choice([1, None]) for key in rng.sample("abc", 2)}
        theirs = {key: rng.choice([2, None]) for key in rng.sample("def", 2)}
        tables = [old, old | mine, old | theirs, old | mine | theirs]
        *given, wanted = ({"env": {key: value for key, value in each.items() if value is not None}} for each in tables)
        assert with_edits(*given) == wanted
