"""What jobs write to $QINGLONG_SECRETS."""

import pytest

from qinglong.control import attempts, secrets
from qinglong.model.secret import NewItem
from qinglong.model.states import SUCCEEDED, Outcome

WHOLE = 'secrets = ["CK"]'
EACH = 'for_each = { secret = "CK" }\nparallel = 3'


def begin(stepper, keys):
    stepper.site.apply(f'[tasks.t]\nrun = "x"\nwrites = ["CK"]\n{keys}')
    stepper.site.start("t")
    return stepper.claim()


def end(stepper, claim, written, outcome=SUCCEEDED, outputs=None):
    """Returns the attempt."""
    site = stepper.site
    result = attempts.Result(claim.place, claim.number, outcome, outputs, written_secrets=written.encode())
    site.change(attempts.finish, site.keys, result, 0)
    return next(each for each in site.attempts(claim.place.run_id) if each["id"] == claim.id)


def value(site):
    return secrets.reveal(site.store, site.keys, "default", "CK")


@pytest.mark.parametrize(
    ("stored", "keys", "written", "expected"),
    [
        (None, "", "CK=first\n", "first"),
        ("a", WHOLE, "\ufeffCK=b\r\n\r\nCK=c\r\n", "c"),
        ("x=1&y=2", WHOLE, "CK=w=0&&x=1&y=3", "w=0&&x=1&y=3"),
        ("a&b&c", 'env.CK = { secret = "CK", pick = "3 1" }', "CK=C&A", "A&b&C"),
        ("a&b&c", 'for_each = { secret = "CK", pick = "2" }', "CK=B&B", "a&B&B&c"),
        ("a\n\nb\nc\n", 'for_each = { secret = "CK", split = "\\n", pick = "2" }', "CK=B", "a\n\nB\nc\n"),
    ],
)
def test_a_step_replaces_what_it_was_given_even_if_it_fails(stepper, stored, keys, written, expected):
    site = stepper.site
    if stored:
        site.secret("CK", stored)
    attempt = end(stepper, begin(stepper, keys), written, Outcome("failed", "exit_nonzero"))
    assert (value(site), attempt["resultCode"]) == (expected, "exit_nonzero")
    assert site.store.rows("SELECT target FROM audit WHERE operation_id = 'secret.write'") == [("CK",)]
    site.perform("secret.undo", name="CK")
    assert value(site) == stored


def test_a_whole_write_keeps_labels_and_the_items_that_the_step_never_got(stepper):
    site = stepper.site
    accounts = [NewItem("a", "one"), NewItem("b", "two", enabled=False), NewItem("c", "three")]
    site.change(secrets.put_items, site.keys, "default", "CK", accounts)
    end(stepper, begin(stepper, WHOLE), "CK=A&C")
    site.perform("secret.item.switch", {"enabled": True}, name="CK", item="two")
    labels = [item["label"] for item in site.perform("secret.items.list", name="CK")["items"]]
    assert (value(site), labels) == ("A&b&C", ["one", "two", "three"])


def test_children_write_side_by_side_and_a_persons_change_wins(stepper):
    site = stepper.site
    site.secret("CK", "a&b&c")
    claims = [begin(stepper, EACH), stepper.claim(), stepper.claim()]
    site.perform("secret.put", {"value": "mine", "item": 2}, name="CK")
    ended = [end(stepper, claim, f"CK={claim.variables['CK'].upper()}") for claim in claims]
    assert (value(site), {each["status"] for each in ended}) == ("A&mine&C", {"succeeded"})
    assert site.store.rows("SELECT count(*) FROM audit WHERE operation_id = 'secret.write'") == [(1,)]
    assert "a person changed" in ended[1]["detail"]


@pytest.mark.parametrize("stored", [None, "old"])
@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_whole_write_gives_way_to_a_person_too(stepper, stored, is_deleted):
    site = stepper.site
    if stored:
        site.secret("CK", stored)
    claim = begin(stepper, "")
    site.secret("CK", "mine")
    if is_deleted:
        site.perform("secret.delete", name="CK")
    end(stepper, claim, "CK=job")
    # With nothing there before and nothing now, the job's value harms nobody's.
    assert value(site) == ("mine" if not is_deleted else None if stored else "job")


@pytest.mark.parametrize(("written", "expected"), [("CK=A&B", "A"), ("CK=A&B&C", "a")])
def test_an_item_that_is_disabled_in_the_meantime_stays_so(stepper, written, expected):
    stepper.site.secret("CK", "a&b")
    claim = begin(stepper, WHOLE)
    stepper.site.perform("secret.item.switch", {"enabled": False}, name="CK", item="2")
    end(stepper, claim, written)
    assert value(stepper.site) == expected


def test_a_called_task_writes_the_item_of_its_fan_out(stepper):
    site = stepper.site
    site.secret("CK", "a&b")
    site.apply("""
        tasks.renew = { run = "x", writes = ["CK"] }
        tasks.t = { task = "renew", for_each = { secret = "CK", pick = "2" } }
    """)
    site.start("t")
    end(stepper, stepper.claim(), "CK=B")
    assert value(site) == "a&B"


@pytest.mark.parametrize("line", ["OTHER=hush-hush", "hush-hush", "CK=", "CK=&"])
def test_a_refused_line_fails_the_step_and_loses_no_other(stepper, line):
    site = stepper.site
    site.secret("CK", "old")
    attempt = end(stepper, begin(stepper, WHOLE), f"CK=new\n{line}\n")
    assert (attempt["resultCode"], value(site)) == ("invalid_secret_write", "new")
    assert "Line 2" in attempt["detail"] and "hush" not in attempt["detail"]
    assert len(site.perform("secret.list")["secrets"]) == 1


@pytest.mark.parametrize("new", ["y" * 40_000, "nul\0"], ids=["large", "nul"])
def test_a_value_that_no_job_could_get_is_refused(stepper, new):
    stepper.site.secret("CK", stored := f"a&{'x' * 100_000}")
    attempt = end(stepper, begin(stepper, EACH), f"CK={new}")
    assert (attempt["resultCode"], value(stepper.site)) == ("invalid_secret_write", stored)


def test_a_new_value_is_hidden_in_details_and_outputs(stepper):
    stepper.site.apply("""
        [tasks.t.steps]
        renew = { run = "x", writes = ["CK"], required = false }
        next = { run = "x", needs = ["renew"] }
    """)
    stepper.site.start("t")
    failed = Outcome("failed", "exit_nonzero", "No file LONGVALUE.")
    assert end(stepper, stepper.claim(), "CK=a=1;key=LONGVALUE", failed, {"K": "LONGVALUE"})["detail"] == "No file ***."
    assert "LONGVALUE" in stepper.claim().masks
    assert not any(b"LONGVALUE" in bytes(row[0]) for row in stepper.site.store.rows("SELECT content FROM outputs"))
