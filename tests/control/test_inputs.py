"""What steps are given when secrets and outputs change under a run or its retry."""

import json

import pytest

from qinglong.control import attempts
from qinglong.model.errors import ConflictError
from qinglong.model.states import SUCCEEDED, Outcome
from qinglong.store.writes import runs

FAILED = Outcome("failed", "exit_nonzero")


def apply_accounts(site, reference=""):
    site.apply(f'[tasks.t]\nrun = "x"\nfor_each = {{ secret = "C"{reference} }}\nparallel = 1')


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
@pytest.mark.parametrize("split", ["&", "@"])
def test_a_retry_skips_only_the_items_that_succeeded_in_their_place(stepper, split, edited, repeated):
    site = stepper.site
    site.secret("C", "u1&bad&u3&u4".replace("&", split))
    apply_accounts(site, f', split = "{split}"')
    run_id = site.start("t")
    work(stepper, ["bad"])
    site.secret("C", edited.replace("&", split))
    again = retry(stepper, run_id)
    assert (work(stepper), site.run(again)["status"]) == (repeated, "succeeded")


@pytest.mark.parametrize(
    ("edited", "rest", "repeated"),
    [("u1&fresh&u3", ["fresh", "u3"], None), ("u0&u1&u2&u3", [], ["u0", "u1", "u2", "u3"])],
)
@pytest.mark.parametrize("split", ["&", "@"])
def test_items_that_move_in_mid_run_fail_and_are_never_missed_in_silence(stepper, split, edited, rest, repeated):
    site = stepper.site
    site.secret("C", "u1&u2&u3".replace("&", split))
    apply_accounts(site, f', split = "{split}"')
    run_id = site.start("t")
    stepper.finish(stepper.claim())
    site.secret("C", edited.replace("&", split))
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


def labels(site, run_id):
    sql = "SELECT step_key, label FROM steps JOIN runs ON seq = run_seq WHERE runs.id = ? AND parent_id IS NOT NULL"
    return dict(site.store.rows(sql, (run_id,)))


def test_children_go_by_number_through_edits_and_a_retry(stepper):
    site = stepper.site
    site.secret("C", "u1&u2&u3&u4&u5&u6")
    site.perform("secret.item.label", {"label": "home"}, name="C", item="1")
    site.perform("secret.item.label", {"label": "work"}, name="C", item="4")
    apply_accounts(site, ', pick = "home 2 4-max"')
    run_id = site.start("t")
    stepper.finish(stepper.claim())
    site.perform("secret.item.delete", name="C", item="5")
    site.perform("secret.item.switch", {"enabled": False}, name="C", item="2")
    assert work(stepper, ["u4"]) == ["u4", "u6"]
    statuses = [(key, step["status"]) for key, step in site.steps(run_id).items() if step["status"] != "succeeded"]
    assert statuses == [("main", "failed"), ("main.2", "skipped"), ("main.4", "failed"), ("main.5", "skipped")]
    site.perform("secret.put", {"value": "fresh", "item": 4}, name="C")
    again = site.retry(run_id)
    assert (work(stepper), site.run(again)["status"]) == (["fresh"], "succeeded")
    assert labels(site, again) == {"main.1": "home", "main.4": "work", "main.6": None}


@pytest.mark.parametrize("stored", ["&a&&b&", "&", " a &\n"])
def test_a_value_reaches_jobs_byte_for_byte_also_after_a_fan_out_and_a_label(stepper, stored):
    site = stepper.site
    site.secret("C", stored)
    apply_accounts(site)
    site.start("t")
    if done := work(stepper):
        site.perform("secret.item.label", {"label": "first"}, name="C", item="1")
    site.apply('[tasks.whole]\nrun = "x"\nsecrets = ["C"]')
    site.start("whole")
    assert (done, stepper.claim().variables) == ([item for item in stored.split("&") if item], {"C": stored})


def test_a_child_reads_only_its_own_item(stepper, monkeypatch):
    site = stepper.site
    site.secret("C", "&".join(f"account-{number}" for number in range(1, 51)))
    site.apply('[tasks.t]\nrun = "x"\nsecrets = ["*"]\nfor_each = { secret = "C" }\nparallel = 1')
    site.start("t")
    stepper.finish(stepper.claim())
    read, unseal = [], site.keys.unseal
    monkeypatch.setattr(site.keys, "unseal", lambda *args: read.append(unseal(*args)) or read[-1])
    assert (stepper.claim().masks, read) == ({"account-2"}, [b"account-2"])


def test_an_item_is_its_childs_label_unless_it_is_a_secret_and_a_retry_keeps_it(stepper):
    site = stepper.site
    site.apply("""
        [tasks.t.steps]
        list = { run = "x" }
        listed = { run = "x", for_each = ["etc\\n\\u001b[1m"] }
        open = { run = "x", for_each = { output = "list.OPEN" } }
        closed = { run = "x", for_each = { output = "list.CLOSED" } }
    """)
    run_id = site.start("t")
    claim = stepper.claim()
    result = attempts.Result(claim.place, claim.number, SUCCEEDED, {"OPEN": "a", "CLOSED": "x-hush"}, ("hush",))
    site.change(attempts.finish, site.keys, result, 0)
    work(stepper, ["x-hush"])
    again = site.retry(run_id)
    work(stepper)
    assert labels(site, run_id) == labels(site, again) == {"listed.1": "etc", "open.1": "a", "closed.1": None}


def test_a_child_that_waits_to_retry_is_skipped_once_its_item_is_disabled(stepper):
    site = stepper.site
    site.secret("C", "banned")
    site.apply('[tasks.t]\nrun = "x"\nfor_each = { secret = "C" }\nretries = 1')
    run_id = site.start("t")
    work(stepper, ["banned"])
    site.perform("secret.item.switch", {"enabled": False}, name="C", item="1")
    stepper.now += 60_000
    assert (work(stepper), site.steps(run_id)["main.1"]["resultCode"]) == ([], "item_removed")
    assert site.run(run_id)["finishedAtMs"] and site.read("run.diagnose", runId=run_id)


def test_a_run_from_format_1_and_its_retry_keep_their_children_by_place(stepper):
    site = stepper.site
    site.secret("C", "u1&u2&u3")
    apply_accounts(site, ', split = "&", pick = "3 2"')
    run_id, key_id = site.start("t"), site.keys.active_id()
    note = json.dumps([key_id, [site.keys.fingerprint(key_id, item) for item in ("u3", "u2")]]).encode()
    (seq,) = site.store.row("SELECT seq FROM runs")
    site.change(runs.put_outputs, seq, "main:items", None, note)
    assert work(stepper, ["u2"]) == ["u3", "u2"]
    again = site.retry(run_id)
    assert (work(stepper), list(site.steps(again))) == (["u2"], ["main", "main.1", "main.2"])
