"""Applying tasks, and starting runs of them."""

import sqlite3
from contextlib import closing

import pytest

from qinglong.control import runs, task_links
from qinglong.model.errors import ConflictError, InputError, QinglongError
from qinglong.model.task import load_task
from qinglong.store.reads import definitions
from tests.support.released import load_format1


def applied(site, toml):
    return [(change["status"], change["revision"], change["enabled"]) for change in site.apply(toml)]


def test_only_a_change_makes_a_revision(any_site):
    assert applied(any_site, '[tasks.t]\nrun = "a"\ntimeout = "1m"') == [("created", 1, True)]
    assert applied(any_site, '[tasks.t]\ntimeout = 60\nrun = "a"\nenabled = true') == [("unchanged", 1, True)]
    assert applied(any_site, '[tasks.t]\nrun = "b"') == [("updated", 2, True)]
    any_site.delete("t")
    assert applied(any_site, '[tasks.t]\nrun = "b"') == [("created", 3, True)]


def test_applying_again_never_undoes_enable_or_disable(any_site):
    on, off = '[tasks.t]\nrun = "a"', '[tasks.t]\nrun = "a"\nenabled = false'
    any_site.apply(on)
    any_site.switch("t", False)
    assert applied(any_site, on) == applied(any_site, off) == [("unchanged", 1, False)]
    any_site.switch("t", True)
    assert applied(any_site, off) == applied(any_site, on) == [("unchanged", 1, True)]
    assert applied(any_site, off) == [("disabled", 1, False)]


def chain(length):
    return "\n".join(f'tasks.t{n}.task = "t{n + 1}"' for n in range(length)) + f'\ntasks.t{length}.run = "true"'


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ('tasks.a.task = "bakup"\ntasks.backup.run = "x"', "calls the task 'bakup'.*Did you mean 'backup'"),
        ('tasks.a.task = "b"\ntasks.b.task = "a"', "cycle"),
        (chain(5), "deeper than the limit of 4"),
        (
            f'tasks.a = {{ task = "b", for_each = {[1] * 40} }}\ntasks.b = {{ run = "x", for_each = {[1] * 40} }}',
            "1,024",
        ),
        ('tasks.a = { user = "nobody", steps.s.task = "b" }\ntasks.b.run = "x"', "would not reach"),
    ],
    ids=["missing", "cycle", "deep", "wide", "user"],
)
def test_a_bad_call_stores_nothing(site, toml, message):
    with pytest.raises(InputError, match=message):
        site.apply(toml)
    assert site.read("task.list")["tasks"] == []


def test_a_called_task_cannot_be_deleted_or_outgrow_its_caller(site):
    site.apply(chain(4))
    with pytest.raises(ConflictError, match="t3 calls t4"):
        site.delete("t4")
    with pytest.raises(InputError, match=r"tasks\.t0: nests"):
        site.apply('tasks.t4.task = "new"\ntasks.new.run = "true"')


def test_starts_by_hand_take_their_turns_in_order(stepper):
    stepper.site.apply('[tasks.t]\nrun = "true"')
    first, cancelled, last = (stepper.site.start("t") for _ in range(3))
    claim = stepper.claim()
    stepper.site.cancel(cancelled)
    assert (claim.place.run_id, stepper.claim()) == (first, None)
    stepper.finish(claim)
    assert stepper.claim().place.run_id == last


def test_past_the_limit_of_waiting_runs_a_start_is_refused_and_a_firing_says_why(stepper, monkeypatch):
    monkeypatch.setattr(runs, "WAITING_RUNS", 3)
    stepper.site.apply('[tasks.t]\nrun = "true"\noverlap = "allow"\nschedule = "* * * * *"')
    for _ in range(3):
        stepper.site.start("t")
    with pytest.raises(QinglongError, match="limit of 3 waiting runs"):
        stepper.site.start("t")
    stepper.fire_at(stepper.now + 60_000)
    assert stepper.site.read("overview")["tasks"][0]["lastNotRun"]["reason"] == "too_many_waiting"
    stepper.claim()
    assert stepper.site.run(stepper.site.start("t"))["status"] == "queued"


def test_each_called_task_is_read_once_however_many_paths_lead_to_it(site, monkeypatch):
    # With no items, a call adds no step, so no limit on steps cuts the 200 ** 4 paths short.
    calls = [
        f'tasks.t{n}.steps.s{step} = {{ task = "t{n + 1}", for_each = [] }}' for n in range(4) for step in range(200)
    ]
    read = []
    monkeypatch.setattr(task_links, "load_task", lambda text: read.append(text) or load_task(text))
    site.apply("\n".join([*calls, 'tasks.t4.run = "true"']))
    assert len(read) == 5


@pytest.mark.parametrize("damage", ["UPDATE revisions SET definition = '[]'", "DELETE FROM revisions"])
def test_applying_a_damaged_task_again_repairs_it(site, damage):
    site.apply('tasks.t.run = "true"')
    site.change(lambda tx: tx.execute(damage))
    assert applied(site, 'tasks.t.run = "true"') == [("updated", 2, True)]


def test_an_edit_that_format_1_stored_over_http_is_still_known_for_one(site):
    load_format1(site)
    with closing(sqlite3.connect(site.data / "qinglong.db")) as database, database:
        database.execute(
            """INSERT INTO audit (project_id, request_id, operation_id, outcome, reasons, target, occurred_at_ms)
            SELECT project_id, 'r', 'task.definition.put', 'allowed', '', task_id, created_at_ms - 5
            FROM revisions WHERE task_id = 'picky'"""
        )
    origins = definitions.origins(site.store, "default")
    assert [task_id for task_id, origin in origins.items() if origin.edited] == ["picky"]
