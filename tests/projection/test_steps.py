from tests.projection.play import FAILED, independent_steps, play

CURSOR = {"after_step_key": "stepKey", "after_step_run_id": "stepRunId"}
FIELDS = (
    "id parentStepRunId stepKey kind required status version attemptCount readyAtMs startedAtMs finishedAtMs "
    "resultCode createdAtMs updatedAtMs"
)
EVERY_STATE = """
[tasks.flow.steps]
good = { run = "true", for_each = ["a", "b"] }
bad = { run = "false", required = false }
broken = { run = "false" }
after = { run = "true", needs = ["broken"] }
again = { run = "false", retries = 1, retry_delay = "1h" }
ask = { approval = "Go on?" }
busy = { run = "sleep 1" }
later = { run = "true", needs = ["busy", "ask"] }
"""


def keys(*pages):
    return [step["stepKey"] for page in pages for step in page["steps"]]


def test_pages_are_in_byte_order_and_next_names_the_last_step(any_api):
    names = [f"{stem}{number}" for stem in ("a", "B", "a-", "a_", "Z") for number in range(13)]
    any_api.site.apply(independent_steps(names))
    path = f"runs/{any_api.site.start('wide')}/steps"
    pages = any_api.pages(path, CURSOR)
    assert [len(page["steps"]) for page in pages] == [32, 32, 1]
    assert keys(*pages) == sorted(names)
    last = pages[0]["steps"][-1]
    assert pages[0]["next"] == {"stepKey": last["stepKey"], "stepRunId": last["id"]}
    assert (list(pages[-1]), pages[-1]["next"]) == (["steps", "hasMore", "next"], None)
    assert keys(any_api.get(f"{path}?limit=64").json) == sorted(names)[:64]
    past = any_api.get(f"{path}?after_step_key=z&after_step_run_id=z").json
    assert past == {"steps": [], "hasMore": False, "next": None}
    same_key_lower_id = any_api.get(f"{path}?limit=1&after_step_key={last['stepKey']}&after_step_run_id=0").json
    assert keys(same_key_lower_id) == [last["stepKey"]]


def test_steps_present_at_the_first_page_appear_once_while_a_fan_out_adds_more(any_api):
    site = any_api.site
    fan_outs = "".join(
        f'[tasks.flow.steps.{key}]\nrun = "true"\nfor_each = ["x", "y"]\nneeds = ["m"]\n' for key in "az"
    )
    site.apply(independent_steps("bmn", "flow") + fan_outs)
    path = f"runs/{site.start('flow')}/steps"
    first = any_api.get(f"{path}?limit=2").json
    play(site)
    rest = any_api.get(f"{path}?after_step_key=b&after_step_run_id={first['next']['stepRunId']}").json
    assert keys(first, rest) == ["a", "b", "m", "n", "z", "z.1", "z.2"]


def test_each_state_has_exactly_the_fields_and_times_that_it_should(any_api):
    any_api.site.apply(EVERY_STATE)
    run_id = any_api.site.start("flow")
    play(any_api.site, bad=FAILED, broken=FAILED, again=FAILED, busy=None)
    steps = {step["stepKey"]: step for step in any_api.get(f"runs/{run_id}/steps").json["steps"]}
    assert all(list(step) == FIELDS.split() for step in steps.values())

    def state(step):
        times = [name for name in ("ready", "started", "finished") if step[f"{name}AtMs"] is not None]
        return step["status"], " ".join(times), step["resultCode"]

    assert {key: state(steps[key]) for key in ("later", "again", "ask", "busy", "good.1", "bad", "after")} == {
        "later": ("pending", "", None),
        "again": ("ready", "ready", None),
        "ask": ("waiting_approval", "ready", None),
        "busy": ("running", "ready started", None),
        "good.1": ("succeeded", "ready started finished", None),
        "bad": ("failed", "ready started finished", "exit_nonzero"),
        "after": ("skipped", "finished", "dependency_not_succeeded"),
    }
    assert (steps["good.1"]["parentStepRunId"], steps["good"]["parentStepRunId"]) == (steps["good"]["id"], None)
    assert steps["bad"]["required"] is False
    assert steps["broken"]["required"] is True


def test_the_graph_names_needs_by_their_full_keys(any_api):
    any_api.site.apply("""
        [tasks.inner.steps]
        one = { run = "true" }
        two = { run = "true", needs = ["one"] }
        [tasks.outer.steps]
        call = { task = "inner" }
        last = { run = "true", needs = ["call"] }
    """)
    run_id = any_api.site.start("outer")
    play(any_api.site)
    pages = any_api.pages(f"runs/{run_id}/graph?limit=3", {"after_step_key": "stepKey"})
    needs = {step["stepKey"]: step["needs"] for page in pages for step in page["steps"]}
    assert (len(pages), needs) == (2, {"call": [], "call.one": [], "call.two": ["call.one"], "last": ["call"]})
