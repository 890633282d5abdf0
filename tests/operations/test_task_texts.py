"""A task as TOML: kept as typed, and never out of date."""

import tomllib

import pytest

TEXT, DEFINITION, CHECK = "tasks/job/text", "tasks/job/definition", "tasks/job/definition/check"
TYPED = "# Ask Li first. 先问李。\nrun   = 'echo hi'  # short\nschedule = \"@daily\"\n"
BLOCK = '[tasks.hello]\nschedule = "*/5 * * * *"\nrun = \'echo "Hello, $WHO"\'\nparams = { WHO = "world" }\n'


def check(api, toml, **more):
    return api.post(CHECK, {"toml": toml, **more}, 200).json


def test_the_text_is_kept_and_follows_changes_made_in_other_ways(any_api):
    assert any_api.put(TEXT, {"toml": TYPED}).json["status"] == "created"
    assert any_api.get(TEXT).json["toml"] == TYPED
    assert any_api.put(TEXT, {"toml": TYPED}).json["status"] == "unchanged"
    any_api.put(DEFINITION, {"run": "echo bye", "timeout": 5})
    any_api.site.switch("job", False)
    followed = '# Ask Li first. 先问李。\nrun   = "echo bye"  # short\nenabled = false\ntimeout = "5s"\n'
    assert any_api.get(TEXT).json["toml"] == followed

    any_api.put(DEFINITION, {"steps": {"a": {"run": "true", "env": {"A": "1"}}}})
    toml = any_api.get(TEXT).json["toml"]
    assert toml.startswith("# Ask Li first. 先问李。\n# short\n")
    assert check(any_api, toml)["definition"] == any_api.get(DEFINITION).json

    any_api.delete(DEFINITION)
    any_api.put(DEFINITION, {"run": "true"})
    assert "#" not in any_api.get(TEXT).json["toml"]


def test_the_owner_who_saves_an_admins_text_does_not_take_its_sandbox_away(api):
    api.put(TEXT, {"toml": TYPED})
    owner = api.site.token("owner")
    toml = api.get(TEXT, token=owner).json["toml"]
    assert toml == TYPED + "sandbox = true\n"
    assert api.put(TEXT, {"toml": toml}, token=owner).json["revision"] == 1
    api.put(TEXT, {"toml": TYPED + "sandbox = false"}, 403)
    api.put(TEXT, {"toml": TYPED}, token=owner)
    api.put(TEXT, {"toml": TYPED + "# mine"}, 403)
    assert api.get(TEXT).json["toml"] == TYPED + "sandbox = false\n"


def test_a_stale_text_undoes_neither_a_switch_nor_a_comment(any_api):
    first = any_api.put(TEXT, {"toml": TYPED}).headers["ETag"]
    second = any_api.put(TEXT, {"toml": TYPED + "# new"}, headers={"If-Match": first})
    assert second.json == {"status": "updated", "taskId": "job", "revision": 1}
    any_api.put(TEXT, {"toml": TYPED}, 412, headers={"If-Match": first})
    any_api.site.switch("job", False)
    any_api.put(TEXT, {"toml": TYPED}, 412, headers={"If-Match": second.headers["ETag"]})
    assert any_api.put(TEXT, {"toml": TYPED}).json["status"] == "enabled"


def test_a_line_added_to_the_text_that_we_wrote_is_a_key_of_the_task(api):
    api.put(DEFINITION, tomllib.loads(BLOCK)["tasks"]["hello"])
    converted = api.post(CHECK, {"definition": api.get(DEFINITION).json}, 200).json
    for toml in (api.get(TEXT).json["toml"], converted["toml"]):
        definition = check(api, toml + 'timeout = "1s"')["definition"]
        assert (definition["timeout"], definition["params"]) == ("1s", {"WHO": "world"})


@pytest.mark.parametrize("toml", [BLOCK, "\ufeff" + BLOCK.replace("\n", "\r\n"), "# c\ntasks.hello = { run = 'a' }"])
def test_a_block_of_a_task_file_is_taken_as_it_is(api, toml):
    edited = check(api, toml, set={"timeout": "9s", "schedule": None})
    assert (edited["valid"], edited["taskId"], edited["written"]["timeout"]) == (True, "hello", "9s")
    assert "schedule" not in edited["written"]
    api.put(TEXT, {"toml": toml})
    assert api.get(TEXT).json["toml"] == toml.removeprefix("\ufeff")


@pytest.mark.parametrize(
    ("toml", "line", "words"),
    [
        ("run = '''\n[ -d /tmp ]\ntimeout=5\n'''\ntimeout = 'soon'", 5, "duration"),
        (BLOCK + "\nretrys = 1", 6, "Did you mean 'retries'?"),
        ("run = 'a'\n" + BLOCK, 1, "outside the [tasks.ID] block"),
        (BLOCK + "[tasks.other]\nrun = 'a'", None, "one task"),
        ("run = 'a'\n\n[sandbox]\nnetwork = true\nread = ['/srv']", 5, "only the owner"),
        ("run = 'a'\nname = 2020-01-01\ntimeout = nan", 2, "text in quotes"),
    ],
)
def test_a_problem_names_its_line(api, toml, line, words):
    problem = check(api, toml, set={})["problem"]
    assert problem.get("line") == line and words in problem["message"], problem


def test_what_cannot_be_stored_or_set_is_refused(api):
    api.put(TEXT, {"toml": TYPED + "#" + "中" * 30_000}, 400)
    api.put(TEXT, {"toml": "run ="}, 400)
    api.get(TEXT, 404)
    api.post(CHECK, {"definition": {}, "set": {}}, 400)
    api.post(CHECK, {"toml": "", "set": dict.fromkeys(map(str, range(100)), 1)}, 400)
    assert "no null" in check(api, TYPED, set={"env": {"A": None}})["problem"]["message"]


def test_a_schedule_comes_with_the_values_that_it_names(api):
    boot, rare = check(api, "run = 'a'\nschedule = ['@reboot', '5 */30 22-1 1,L feb 7,1#2,5L']")["schedule"]
    assert boot == {"boot": True}
    assert rare == {
        "seconds": [5],
        "minutes": [0, 30],
        "hours": [0, 1, 22, 23],
        "days": [-1, 1],
        "months": [2],
        "weekdays": [[0, 0], [1, 2], [5, -1]],
        "eitherDay": True,
    }


def test_the_schema_has_a_route_of_its_own(api):
    assert api.get("task-schema").json["properties"]["overlap"]["enum"] == ["skip", "queue", "replace", "allow"]
