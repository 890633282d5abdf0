"""The engine's transactions without its threads or processes, on a clock that the test sets."""

from qinglong.control import attempts
from qinglong.engine.batch import Batch
from qinglong.engine.clock import ClockWatch
from qinglong.engine.scheduler import Scheduler
from qinglong.model.states import SUCCEEDED
from qinglong.store.reads.owners import Owner
from qinglong.store.writes import queue

NEW_YEAR = 1_798_761_600_000


class Stepper:
    def __init__(self, site):
        self.site, self.now = site, NEW_YEAR
        site.store.now = lambda: self.now
        self.owner = Owner(
            id="stepper",
            name="stepper",
            serves=1,
            slots=4,
            labels="",
            listen=None,
            boot="",
            key_ids=site.keys.active_id(),
            started_at_ms=0,
            lease_until_ms=2**53,
        )
        site.change(queue.register, self.owner)
        site.store.is_alive = lambda *_: True
        self.clock = ClockWatch(site.store)

    def wait(self, ms):
        """Time passes under a running server. Any other change of `now` is a step of the clock."""
        self.clock.seconds_until_due()
        self.now += ms
        self.clock._offset += ms

    def fire_at(self, now):
        """What a server does when it wakes at that time."""
        self.now = now
        if self.clock.seconds_until_due() == 0:
            self.clock.advance()
        scheduler = Scheduler(self.site.store, self.clock, boot="")
        while scheduler.is_due(now):
            with Batch(self.site.store) as batch:
                scheduler.fire(batch)

    def claim(self):
        """The next attempt, if a step is due."""
        while places := queue.claimable(self.site.store, self.owner, None, self.now, 1):
            taken = self.site.change(attempts.claim, self.site.keys, self.owner, places[0])
            if taken is not attempts.NoClaim.HANDLED:
                return taken
        return None

    def finish(self, claim, outcome=SUCCEEDED, outputs=None):
        result = attempts.Result(claim.place, claim.number, outcome, outputs)
        return self.site.change(attempts.finish, self.site.keys, result, 0)

    def finish_all(self):
        while claim := self.claim():
            self.finish(claim)
