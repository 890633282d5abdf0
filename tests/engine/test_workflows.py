"""Workflows, really run."""

import pytest

from qinglong.model.errors import ConflictError, InputError
from tests.support.waiting import wait_for


def results(site, run_id):
    return {key: step["resultCode"] or step["status"] for key, step in site.steps(run_id).items()}


def test_a_plain_task_is_one_step_with_gapless_events(any_site):
    any_site.apply('[tasks.hello]\nrun = "echo out; echo err >&2"')
    run_id = any_site.execute("hello")
    assert any_site.log(run_id) == "out\nerr\n"
    assert [(event["sequence"], event["type"]) for event in any_site.events(run_id)] == list(
        enumerate(
            [
                "run.created",
                "run.queued",
                "step.ready",
                "run.running",
                "step.running",
                "attempt.running",
                "attempt.succeeded",
                "step.succeeded",
                "run.succeeded",
            ],
            1,
        )
    )
    assert any_site.run(run_id)["eventSequence"] == 9


def test_needs_when_and_required(any_site):
    any_site.apply("""
        [tasks.t.steps]
        ok = { run = "true" }
        bad = { run = "exit 3" }
        optional = { run = "false", required = false }
        after_bad = { run = "true", needs = ["ok", "bad"] }
        further = { run = "true", needs = ["after_bad"] }
        after_optional = { run = "true", needs = ["optional"] }
        rescue = { run = "true", needs = ["further"], when = "failure" }
        no_rescue = { run = "true", needs = ["ok"], when = "failure" }
        tidy = { run = "true", needs = ["further", "no_rescue"], when = "always" }
    """)
    run_id = any_site.execute("t")
    assert any_site.run(run_id)["status"] == "failed"
    assert results(any_site, run_id) == {
        "ok": "succeeded",
        "bad": "exit_nonzero",
        "optional": "exit_nonzero",
        "after_bad": "dependency_not_succeeded",
        "further": "dependency_not_succeeded",
        "after_optional": "succeeded",
        "rescue": "succeeded",
        "no_rescue": "no_dependency_failed",
        "tidy": "succeeded",
    }


def test_independent_steps_run_together_up_to_the_limit(site):
    step = '{ run = "touch $QINGLONG_STEP.on; until [ -e go ]; do sleep 0.02; done" }'
    site.apply("[tasks.t.steps]\n" + "\n".join(f"s{number} = {step}" for number in range(6)))
    site.serve("--headless")
    run_id = site.start("t")
    wait_for(lambda: len(list(site.root.glob("*.on"))) == 4)
    assert sorted(results(site, run_id).values()) == ["ready"] * 2 + ["running"] * 4
    site.write("go", "")
    assert site.wait(run_id)["status"] == "succeeded"


def test_outputs_feed_a_fan_out_whose_outputs_are_gathered(any_site):
    any_site.apply("""
        [tasks.t.steps.list]
        run = '''printf 'FILES=a b\\r\\nFILES=$(x)\\n\\nNOTE=k=v\\n' >> "$QINGLONG_OUTPUT"'''
        [tasks.t.steps.each]
        for_each = { output = "list.FILES" }
        run = 'echo "$NOTE $QINGLONG_ITEM"; echo "SEEN=<$QINGLONG_ITEM>" >> "$QINGLONG_OUTPUT"'
        [tasks.t.steps.join]
        needs = ["each"]
        run = 'echo "$SEEN ${NOTE-not passed on}"'
    """)
    run_id = any_site.execute("t")
    steps = any_site.steps(run_id)
    assert list(steps) == ["each", "each.1", "each.2", "join", "list"]
    assert [step["parentStepRunId"] for step in steps.values()] == [None, *[steps["each"]["id"]] * 2, None, None]
    assert any_site.log(run_id, "each.2") == "k=v $(x)\n"
    assert any_site.log(run_id, "join") == "<a b>\n<$(x)> not passed on\n"


def test_parallel_caps_a_fan_out_and_one_failure_spares_the_others(site):
    site.apply("""
        [tasks.t]
        for_each = [1, 2, 3, 4]
        parallel = 1
        run = 'mkdir lock && echo $QINGLONG_ITEM >> order && rmdir lock && [ $QINGLONG_ITEM != 2 ]'
    """)
    run_id = site.execute("t")
    assert (site.root / "order").read_text().split() == ["1", "2", "3", "4"]
    assert list(results(site, run_id).values()) == [
        "child_not_succeeded",
        "succeeded",
        "exit_nonzero",
        *["succeeded"] * 2,
    ]


@pytest.mark.parametrize(
    ("producer", "expected"),
    [
        ("true", {"list": "succeeded", "each": "succeeded"}),
        ("seq -f N=%g 1023 > $QINGLONG_OUTPUT", {"list": "succeeded", "each": "too_many_steps"}),
        ("echo stray > $QINGLONG_OUTPUT", {"list": "invalid_output", "each": "dependency_not_succeeded"}),
        ("seq -f N=%g 20000 > $QINGLONG_OUTPUT", {"list": "invalid_output", "each": "dependency_not_succeeded"}),
    ],
)
def test_outputs_that_are_absent_malformed_or_too_many(site, producer, expected):
    site.apply(f"""
        [tasks.t.steps]
        list = {{ run = "{producer}" }}
        each = {{ run = "true", for_each = {{ output = "list.N" }} }}
    """)
    assert results(site, site.execute("t")) == expected


def test_retries_cover_failures_and_timeouts(any_site):
    any_site.apply("""
        [tasks.t]
        run = 'echo try $QINGLONG_ATTEMPT; case $QINGLONG_ATTEMPT in 1) exit 7;; 2) sleep 600;; esac'
        retries = 2
        retry_delay = "10ms"
        timeout = "2s"
    """)
    run_id = any_site.execute("t")
    attempts = any_site.attempts(run_id)
    assert [(each["status"], each.get("exitCode")) for each in attempts] == [
        ("failed", 7),
        ("timed_out", None),
        ("succeeded", 0),
    ]
    assert any_site.steps(run_id)["main"]["attemptCount"] == 3
    assert any_site.log(run_id) == "try 3\n"
    assert "run.retry_wait" in [event["type"] for event in any_site.events(run_id)]


def test_params_env_and_workdir(site):
    site.write("sub/here", "")
    site.apply("""
        [tasks.t]
        params = { WHO = "nobody", WHERE = "home" }
        env = { A = "task", B = "task" }
        steps.s = { run = 'echo $WHO $WHERE $A $B *', env = { B = "step" }, workdir = "sub" }
    """)
    assert site.log(site.execute("t", WHO="you"), "s") == "you home task step here\n"
    with pytest.raises(InputError, match=r"no parameter 'WHOM'\. Did you mean 'WHO'"):
        site.start("t", WHOM="x")


def test_a_run_keeps_the_revisions_that_it_started_with(any_site):
    toml = """
        [tasks.outer.steps]
        ask = { approval = "Go on?" }
        own = { run = "echo outer VERSION", needs = ["ask"] }
        call = { task = "inner", needs = ["ask"] }
        [tasks.inner]
        run = "echo inner VERSION"
    """
    any_site.apply(toml.replace("VERSION", "one"))
    run_id = any_site.start("outer")
    any_site.apply(toml.replace("VERSION", "two"))
    any_site.serve("--headless")
    any_site.decide(run_id, "ask", True)
    assert any_site.wait(run_id)["taskRevision"] == "1"
    assert any_site.log(run_id, "own") + any_site.log(run_id, "call.main") == "outer one\ninner one\n"


def test_a_sub_workflow_gets_params_and_items_and_gives_outputs(site):
    site.secret("OUTER_ONLY", "not for the inner task")
    site.apply("""
        [tasks.outer]
        secrets = ["OUTER_ONLY"]
        steps.call = { task = "inner", for_each = ["x", "y"], env = { GREETING = "hi", UNDECLARED = "1" } }
        steps.after = { run = 'echo $SAID', needs = ["call"] }
        [tasks.inner]
        params = { GREETING = "hello", MARK = "!" }
        steps.say = { run = 'echo SAID=$GREETING-$QINGLONG_ITEM$MARK$UNDECLARED$OUTER_ONLY > $QINGLONG_OUTPUT' }
    """)
    run_id = site.execute("outer")
    steps = site.steps(run_id)
    assert steps["call.2"]["kind"] == "subworkflow"
    assert steps["call.2.say"]["parentStepRunId"] == steps["call.2"]["id"]
    assert site.log(run_id, "after") == "hi-x! hi-y!\n"


@pytest.mark.parametrize(("approved", "status"), [(True, "succeeded"), (False, "failed")])
def test_an_approval_holds_no_slot_and_survives_a_restart(site, approved, status):
    site.apply("""
        [tasks.gate.steps]
        build = { run = "true" }
        ask = { approval = "Ship it?", needs = ["build"] }
        ship = { run = "true", needs = ["ask"] }
        [tasks.other]
        run = "true"
    """)
    server = site.serve("--headless", "--max-jobs", 1)
    run_id = site.start("gate")
    site.wait(run_id, "waiting_approval")
    assert site.run(site.execute("other"))["status"] == "succeeded"
    server.kill()
    site.serve("--headless")
    assert site.decide(run_id, "ask", approved)["status"] == "accepted"
    assert site.wait(run_id)["status"] == status
    assert site.decide(run_id, "ask", approved)["status"] == "already_decided"
    with pytest.raises(ConflictError):
        site.decide(run_id, "ask", not approved)


def test_retry_repeats_only_what_did_not_succeed(any_site):
    any_site.apply("""
        [tasks.t]
        params = { P = "default" }
        steps.list = { run = 'echo list >> ran; printf "N=%s\\n" a b c > $QINGLONG_OUTPUT' }
        steps.each.for_each = { output = "list.N" }
        steps.each.parallel = 1
        steps.each.run = 'I=$QINGLONG_ITEM; echo $I >> ran; echo D=$I > $QINGLONG_OUTPUT; [ -e fixed -o $I != b ]'
        steps.last = { run = 'echo $P $D', needs = ["each"] }
    """)
    run_id = any_site.execute("t", P="given")
    for expected in ("failed", "succeeded"):
        if expected == "succeeded":
            any_site.write("fixed", "")
        run_id = any_site.retry(run_id)
        assert (run := any_site.wait(run_id))["status"] == expected
    assert (any_site.root / "ran").read_text().split() == ["list", "a", "b", "c", "b", "b"]
    assert any_site.log(run_id, "last") == "given a b c\n"
    for key in ("list", "each.1"):
        carried = any_site.steps(run_id)[key]
        assert (carried["status"], carried["finishedAtMs"], carried["attemptCount"]) == (
            "succeeded",
            run["createdAtMs"],
            0,
        )
    with pytest.raises(ConflictError, match="Every step"):
        any_site.retry(run_id)


def test_a_damaged_run_ends_and_blocks_nothing(site):
    site.apply('[tasks.t]\nrun = "true"')
    damaged, behind = site.start("t"), site.start("t")
    with site.store.transaction() as tx:
        tx.execute("UPDATE steps SET step_key = 'other' WHERE id LIKE ?", (f"{damaged}%",))
    site.serve("--headless")
    assert [site.wait(run_id)["status"] for run_id in (damaged, behind)] == ["failed", "succeeded"]
