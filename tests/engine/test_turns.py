"""Who gets the next slot, and what finding out costs."""

import random
from collections import Counter

import pytest

from qinglong.engine import slots, turns
from qinglong.engine.slots import Occupant, Slots
from qinglong.engine.turns import Turns
from qinglong.store.writes import queue
from qinglong.store.writes.queue import Place

PAGE = 17


@pytest.fixture
def clock(monkeypatch):
    now = [1000.0]
    for module in (slots, turns):
        monkeypatch.setattr(module, "monotonic", lambda: now[0])
    return now


class Line:
    """A queue in memory, served one job at a time."""

    def __init__(self, clock):
        self.turns, self.places, self.seq, self.pages, self.clock = Turns(), [], 0, 0, clock

    def add(self, task_id, runs=1, steps=1):
        for _ in range(runs):
            self.seq += 1
            self.places += [Place("p", task_id, "", self.seq, f"{step:04}") for step in range(steps)]
        self.places.sort()

    def read_page(self, after, count):
        self.pages += 1
        return [place for place in self.places if place.task > after][:count]

    def start(self, running=()):
        place = next(self.turns.in_order(self.read_page, PAGE, [("p", task_id) for task_id in running]))
        self.places.remove(place)
        self.turns.started(place)
        return place.task_id

    def end(self, task_id, after_seconds=1):
        self.clock[0] += after_seconds
        self.turns.ended(("p", task_id))
        # A server looks at the queue after every result.
        if not self.places:
            assert list(self.turns.in_order(self.read_page, PAGE, [])) == []
        return task_id


def test_with_no_backlog_the_oldest_run_goes_first(clock):
    line = Line(clock)
    for order in ("mzab", "bzma"):
        for task_id in order:
            line.add(task_id)
        assert "".join(line.end(line.start()) for _ in order) == order


@pytest.mark.parametrize("backlog", [{"runs": 500}, {"steps": 500}])
@pytest.mark.parametrize("newcomer", ["a", "z"])
def test_a_newcomer_is_next_whatever_the_backlog(clock, backlog, newcomer):
    line = Line(clock)
    line.add("m", **backlog)
    line.start()
    line.add(newcomer)
    line.end("m")
    assert [line.end(line.start()) for _ in range(2)] == [newcomer, "m"]


def test_the_task_with_the_fewest_jobs_goes_first(clock):
    line = Line(clock)
    line.add("old", runs=5)
    line.add("new", runs=5)
    assert line.start(running=["old", "old", "new"]) == "new"


def test_quick_steps_of_one_run_keep_their_turn_only_for_a_moment(clock):
    line = Line(clock)
    for task_id in "ab":
        line.add(task_id, steps=50)
    assert "".join(line.end(line.start(), after_seconds=0.1) for _ in range(9)) == "aaabbbaaa"


@pytest.mark.parametrize("seed", range(5))
def test_every_task_gets_its_share_and_each_choice_reads_a_few_pages(clock, seed):
    rng, line = random.Random(seed), Line(clock)
    names = rng.sample([f"t{number}" for number in range(99)], rng.randint(2, 30))
    for name in names:
        line.add(name, runs=rng.choice([10, 40]))
    served = Counter()
    for _ in range(5 * len(names)):
        line.pages = 0
        served[line.end(line.start())] += 1
        assert line.pages <= 6
    assert min(served[name] for name in names) >= 2, served
    seen = list(line.turns.in_order(line.read_page, PAGE, []))
    assert len(seen) == len(set(seen))
    assert {place.task for place in seen} == {place.task for place in line.places}


def test_the_store_passes_over_a_backlog_without_reading_it(stepper):
    site = stepper.site
    site.apply('tasks.hog = { run = "x", overlap = "allow" }\ntasks.other.run = "x"')
    site.start("hog")
    site.change(
        lambda tx: tx.execute("""INSERT INTO queue
            WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < 10000)
            SELECT project_id, task_id, run_seq, i, step_key, since_ms, due_at_ms, runs_on FROM queue, n""")
    )
    site.start("other")
    for after, first in ((queue.BEFORE_ALL_TASKS, "hog"), (("default", "hog"), "other")):
        ticks = []
        with site.store.transaction() as tx:
            counter = "SELECT pg_stat_get_xact_blocks_fetched(oid) FROM pg_class WHERE relname LIKE 'queue%'"
            if site.store.clustered:
                before = sum(blocks for (blocks,) in tx.rows(counter))
            else:
                site.store._connection.set_progress_handler(lambda ticks=ticks: ticks.append(1), 20)
            assert queue.claimable(tx, stepper.owner, None, stepper.now, PAGE, after)[0].task_id == first
            work = sum(blocks for (blocks,) in tx.rows(counter)) - before if site.store.clustered else len(ticks)
        assert 0 < work < 60


def jobs(clock, **ages):
    return [Occupant(("p", task_id), clock[0] - age) for task_id, each in ages.items() for age in each]


@pytest.mark.parametrize(
    ("ages", "seconds"),
    [
        ({"a": [0], "b": [0]}, 0),
        ({"a": [5], "b": [10], "c": [20]}, 10),
        ({"a": [99], "b": [99], "c": [99], "d": [5], "e": [6]}, 0),
        ({"a": [5, 5, 5]}, 0),
        ({"a": [5, 5, 0.25]}, 0.75),
        ({f"t{number}": [99] for number in range(3 + slots.MOST_EXTRA_SLOTS)}, None),
    ],
)
def test_when_a_slot_opens(clock, ages, seconds):
    occupants = jobs(clock, **ages)
    assert Slots(3, False, lambda _: True).seconds_until_one_is_open(occupants) == seconds
    assert Slots(3, True, lambda _: True).seconds_until_one_is_open(occupants) == (0 if len(occupants) < 3 else None)


def test_an_extra_slot_needs_room_and_a_task_with_no_job(clock):
    room, occupants = [True], jobs(clock, a=[99])
    one = Slots(1, False, lambda _: room[0])
    assert (one.admits(("p", "a"), occupants), one.admits(("p", "b"), occupants)) == (False, True)
    room[0] = False
    assert (one.admits(("p", "b"), occupants), one.seconds_until_one_is_open(occupants)) == (False, 5)


def test_an_owner_with_many_labels_takes_only_the_steps_that_suit_it(stepper):
    site = stepper.site
    stepper.owner = stepper.owner._replace(labels=" ".join(f"l{number}" for number in (1, *range(64))))
    wanted = {"any": [], "both": ["l1", "l63"], "one": ["l1", "x1"], "none": ["l"]}
    site.apply("".join(f"[tasks.{name}]\nrun = 'x'\nruns_on = {labels}\n" for name, labels in wanted.items()))
    for name in wanted:
        site.start(name)
    assert [claim.place.task_id for claim in iter(stepper.claim, None)] == ["any", "both"]
