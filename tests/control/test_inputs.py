"""What steps are given when secrets and outputs change under a run or its retry."""

import pytest

from qinglong.model.errors import ConflictError
from qinglong.model.states import SUCCEEDED, Outcome

FAILED = Outcome("failed", "exit_nonzero")
ACCOUNTS = '[tasks.t]\nrun = "x"\nfor_each = { secret = "C", split = "&" }\nparallel = 1'


def work(stepper, failing=(), outputs=None):
    """Ends every attempt that can be made. Returns the item, or else the key, of each that had a process."""
    done = []
    while claim := stepper.claim():
        name = claim.variables.get("QINGLONG_ITEM", claim.place.step_key)
        done += [] if claim.fault else [name]
        stepper.finish(claim, claim.fault or (FAILED if name in failing else SUCCEEDED), (outputs or {}).get(name))
    return done


def retry(stepper, run_id):
    return stepper.site.retry(run_id)


@pytest.mark.parametrize(
    ("edited", "repeated"), [("u1&fresh&u3&u4", ["fresh"]), ("u1&u3&u4&u5", ["u3", "u4", "u5"]), ("u1", [])]
)
def test_a_retry_skips_only_the_items_that_succeeded_in_their_place(stepper, edited, repeated):
    site = stepper.site
    site.secret("C", "u1&bad&u3&u4")
    site.apply(ACCOUNTS)
    run_id = site.start("t")
    work(stepper, ["bad"])
    site.secret("C", edited)
    again = retry(stepper, run_id)
    assert (work(stepper), site.run(again)["status"]) == (repeated, "succeeded")


@pytest.mark.parametrize(
    ("edited", "rest", "repeated"),
    [("u1&fresh&u3", ["fresh", "u3"], None), ("u0&u1&u2&u3", [], ["u0", "u1", "u2", "u3"])],
)
def test_items_that_move_in_mid_run_fail_and_are_never_missed_in_silence(stepper, edited, rest, repeated):
    site = stepper.site
    site.secret("C", "u1&u2&u3")
    site.apply(ACCOUNTS)
    run_id = site.start("t")
    stepper.finish(stepper.claim())
    site.secret("C", edited)
    assert work(stepper) == rest
    assert site.steps(run_id)["main.3"]["resultCode"] == ("items_changed" if repeated else None)
    if repeated:
        retry(stepper, run_id)
        assert work(stepper) == repeated


def test_a_fan_out_whose_items_are_produced_again_is_repeated_whole(stepper):
    stepper.site.apply("""
        [tasks.t.steps]
        list = { run = "x", required = false }
        each = { run = "x", for_each = { output = "list.N" } }
    """)
    run_id = stepper.site.start("t")
    work(stepper, ["list", "b"], {"list": {"N": "a\nb"}})
    retry(stepper, run_id)
    assert work(stepper, outputs={"list": {"N": "new\na\nb"}}) == ["list", "new", "a", "b"]


def test_a_retry_keeps_the_order_through_a_step_that_it_carries_over(stepper):
    stepper.site.apply("""
        [tasks.t.steps]
        one = { run = "x" }
        two = { run = "x", needs = ["one"], when = "always" }
        three = { run = "x", needs = ["two"] }
        rescue = { run = "x", needs = ["three"], when = "failure" }
    """)
    run_id = stepper.site.start("t")
    work(stepper, ["one", "three", "rescue"])
    again = retry(stepper, run_id)
    first = stepper.claim()
    assert (first.place.step_key, stepper.claim()) == ("one", None)
    stepper.finish(first)
    assert work(stepper) == ["three"]
    assert stepper.site.read("run.diagnose", runId=again)["retryOf"] == run_id
    with pytest.raises(ConflictError, match="not needed"):
        retry(stepper, again)


def test_outputs_that_are_too_large_together_fail_the_step_that_needs_them(stepper):
    stepper.site.apply(f"""
        [tasks.t.steps]
        each = {{ run = "x", for_each = {list(range(10))} }}
        join = {{ run = "x", needs = ["each"] }}
    """)
    run_id = stepper.site.start("t")
    work(stepper, outputs={str(n): {f"V{n}": "x" * 60_000} for n in range(10)})
    assert "512 KiB" in stepper.site.attempts(run_id)[-1]["detail"]
