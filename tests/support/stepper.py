"""The engine's transactions without its threads or processes, on a clock that the test sets."""

from qinglong.control import attempts
from qinglong.engine.batch import Batch
from qinglong.engine.scheduler import ClockWatch, Scheduler
from qinglong.model.states import SUCCEEDED
from qinglong.store.reads.owners import Owner
from qinglong.store.writes import queue

NEW_YEAR = 1_798_761_600_000


class Stepper:
    def __init__(self, site):
        self.site, self.now = site, NEW_YEAR
        site.store.now = lambda: self.now
        self.owner = Owner("stepper", "stepper", 1, 4, "", None, "", "", 0, 2**53)
        site.change(queue.register, self.owner)
        site.store.is_alive = lambda *_: True
        self._clock = ClockWatch(site.store)

    def fire_at(self, now):
        """What a server does when it wakes at that time."""
        self.now = now
        self._clock.stepped_back()
        scheduler = Scheduler(self.site.store)
        while scheduler.is_due(now):
            with Batch(self.site.store) as batch:
                scheduler.fire(batch)

    def claim(self):
        """The next attempt, if a step is due."""
        while places := queue.claimable(self.site.store, self.owner, None, self.now, 1):
            taken = self.site.change(attempts.claim, self.site.keys, self.owner, places[0])
            if taken is not True:
                return taken
        return None

    def finish(self, claim, outcome=SUCCEEDED, outputs=None):
        result = attempts.Result(claim.place, claim.number, outcome, outputs)
        return self.site.change(attempts.finish, self.site.keys, result, 0)

    def finish_all(self):
        while claim := self.claim():
            self.finish(claim)
