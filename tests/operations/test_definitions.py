import json
from concurrent.futures import ThreadPoolExecutor

import pytest

PATH = "tasks/job/definition"


def test_what_is_read_can_be_written_back_unchanged(any_api):
    created = any_api.put(PATH, {"run": "echo 你好", "schedule": "0 3 * * *", "enabled": False})
    assert (created.json, created.headers["ETag"]) == ({"status": "created", "taskId": "job", "revision": 1}, '"1"')
    read = any_api.get(PATH)
    assert (read.json["timezone"], read.json["enabled"], read.headers["ETag"]) == ("Asia/Shanghai", False, '"1"')
    assert any_api.put(PATH, read.json, headers={"If-Match": '"1"'}).json["status"] == "unchanged"


def test_preconditions(any_api):
    def put(command, status, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return any_api.put(PATH, {"run": command}, status, headers=headers)

    put("a", 412, If_Match="*")
    put("a", 200, If_None_Match="*")
    put("b", 412, If_None_Match="*")
    assert put("b", 200, If_Match='"7", "1"').headers["ETag"] == '"2"'
    for stale in ('"1"', "2", ""):
        assert put("c", 412, If_Match=stale).json["code"] == "precondition_failed"
    any_api.delete(PATH, 412, headers={"If-Match": '"1"'})
    assert any_api.get(PATH).json["run"] == "b"
    any_api.delete(PATH, headers={"If-Match": '"2"'})
    any_api.get(PATH, 404, "task_not_found")
    any_api.delete(PATH, 404)
    assert put("d", 200, If_None_Match="*").json["revision"] == 3


def test_of_several_writers_with_the_same_etag_one_wins(any_api):
    any_api.put(PATH, {"run": "first"})
    with ThreadPoolExecutor(6) as pool:
        replies = pool.map(lambda n: any_api.put(PATH, {"run": f"{n}"}, None, headers={"If-Match": '"1"'}), range(6))
        assert sorted(reply.status_int for reply in replies) == [200] + [412] * 5


@pytest.mark.parametrize(
    ("definition", "words"),
    [
        ({"run": "true", "shedule": "@daily"}, "schedule"),
        ({"run": "true", "schedule": "61 * * * *"}, "schedule"),
        ({"run": "true", "timezone": "../../etc/passwd", "schedule": "@daily"}, "timezone"),
        ({"run": None}, "run"),
        ({"run": "a\0b"}, "run"),
        ({"steps": {"a": {"run": "true", "needs": ["a"]}}}, "a"),
        ({"task": "missing"}, "missing"),
        ({}, "run"),
    ],
)
def test_a_mistake_is_named_and_the_check_agrees_with_the_write(api, definition, words):
    assert words in api.put(PATH, definition, 400, "invalid_request_body").json["message"]
    assert not api.post(f"{PATH}/check", {"definition": definition}, 200).json["valid"]
    assert api.get("tasks").json["tasks"] == []


def test_a_new_id_cannot_hold_a_colon(api):
    assert "letters" in api.put("tasks/a:b/definition", {"run": "true"}, 400).json["message"]


def test_the_check_converts_previews_and_stores_nothing(any_api):
    from_toml = any_api.post(f"{PATH}/check", {"toml": 'run = "true"\nschedule = "@hourly"'}, 200).json
    firings = from_toml["firings"]
    assert [later - firings[0] for later in firings] == [hours * 3_600_000 for hours in range(5)]
    from_json = any_api.post(f"{PATH}/check", {"definition": from_toml["definition"]}, 200).json
    assert any_api.post(f"{PATH}/check", {"toml": from_json["toml"]}, 200).json["definition"] == from_toml["definition"]
    assert any_api.post(f"{PATH}/check", {"toml": 'run = "true"\nbroken ='}, 200).json["valid"] is False
    assert any_api.post(f"{PATH}/check", {"toml": "\nbroken\n"}, 200).json["problem"]["line"] == 2
    assert any_api.post(f"{PATH}/check", {"toml": "a = " + "[" * 50_000}, 200).json["valid"] is False
    problem = any_api.post(f"{PATH}/check", {"definition": {"steps": {"a": {"run": 5}}}}, 200).json["problem"]
    assert problem["key"] == "steps.a.run"
    any_api.post(f"{PATH}/check", {}, 400)
    assert any_api.get("tasks").json["tasks"] == []


def test_switching_makes_no_revision_and_a_called_task_cannot_be_deleted(any_api):
    any_api.put(PATH, {"run": "true", "schedule": "@daily"})
    statuses = [any_api.put("tasks/job/enabled", {"enabled": on}).json["status"] for on in (True, False, False)]
    assert statuses == ["already_enabled", "disabled", "already_disabled"]
    (task,) = any_api.get("overview").json["tasks"]
    assert (task["revision"], task["enabled"], "nextFiringAtMs" in task) == (1, False, False)
    any_api.put("tasks/none/enabled", {"enabled": True}, 404)
    any_api.put("tasks/caller/definition", {"steps": {"call": {"task": "job"}}})
    any_api.delete(PATH, 409, "task_in_use")


def test_a_write_cannot_undo_a_switch_that_it_has_not_seen(any_api):
    any_api.put(PATH, {"run": "true", "enabled": False})
    for switches in ([True], [True, False, True]):
        any_api.put("tasks/job/enabled", {"enabled": False})
        stale = any_api.get(PATH)
        for enabled in switches:
            any_api.put("tasks/job/enabled", {"enabled": enabled})
        any_api.put(PATH, stale.json, 412, headers={"If-Match": stale.headers["ETag"]})
    fresh = any_api.get(PATH)
    assert "enabled" not in fresh.json
    reply = any_api.put(PATH, fresh.json | {"enabled": False}, headers={"If-Match": fresh.headers["ETag"]})
    assert (reply.json["status"], reply.headers["ETag"]) == ("disabled", any_api.get(PATH).headers["ETag"])
    # A client that makes its If-Match from the revision can still edit.
    assert any_api.put(PATH, {"run": "false"}, headers={"If-Match": '"1"'}).headers["ETag"] == '"2"'


@pytest.mark.parametrize("command", ["date > out\r\ncat <<E\r\nx\r\nE\r\n", ["sh", "-c", "date > out\r\n"]])
def test_a_command_with_crlf_is_stored_as_from_a_crlf_task_file(api, command):
    expected = json.loads(json.dumps(command).replace("\\r", ""))
    api.put(PATH, {"run": command})
    assert api.get(PATH).json["run"] == expected
    api.put(PATH, {"steps": {"a": {"run": command}}})
    assert api.get(PATH).json["steps"]["a"]["run"] == expected


def test_a_carriage_return_that_a_file_spelled_out_survives_an_edit(api):
    api.site.apply(r"""tasks.job = { run = "printf 'PING\r\n'", sandbox = true, workdir = "@project" }""")
    api.put(PATH, api.get(PATH).json | {"name": "Ping"})
    assert api.get(PATH).json["run"] == "printf 'PING\r\n'"


@pytest.mark.parametrize(
    "toml", ["a." * 10_000 + "a = 1", "".join(f"k{n}.a.b.c.d.e=1\n" for n in range(9000))], ids=len
)
def test_the_check_refuses_costly_toml(api, toml):
    assert "the limit of" in api.post(f"{PATH}/check", {"toml": toml}, 200).json["problem"]["message"]
