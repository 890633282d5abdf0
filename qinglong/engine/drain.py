"""Once asked to drain: start nothing new, wait for the jobs under way however long they take, and stop."""

from collections.abc import Callable

from qinglong.engine.config import EngineConfig
from qinglong.engine.dispatcher import Dispatcher
from qinglong.engine.membership import Membership
from qinglong.engine.timer import Timer
from qinglong.model.text import counted
from qinglong.store.wakeups import CANCELS


class Drain(Timer):
    """It comes before the work in a pass, so that nothing which arrives after the request is started."""

    topics = (CANCELS,)

    def __init__(
        self,
        config: EngineConfig,
        membership: Membership,
        dispatcher: Dispatcher,
        deliveries: Timer,
        stop: Callable[[], None],
    ) -> None:
        self._config, self._membership, self._dispatcher = config, membership, dispatcher
        self._deliveries, self._stop_engine = deliveries, stop
        self._may_be_asked = self._jobs_have_ended = self._is_stopping = False

    def wake(self) -> None:
        self._may_be_asked = True

    def stop(self) -> None:
        self._is_stopping = True

    def seconds_until_due(self) -> float | None:
        if self._is_stopping:
            is_due = False
        elif not self._membership.owner.draining:
            is_due = self._may_be_asked
        elif not self._jobs_have_ended:
            is_due = not self._dispatcher.occupants() and not self._membership.recovering
        else:
            is_due = not self._deliveries.is_busy()
        return 0 if is_due else None

    def advance(self) -> None:
        if not self._membership.owner.draining:
            self._may_be_asked = False
            if self._membership.hears_drain():
                jobs = counted(len(self._dispatcher.occupants()), "job")
                self._config.report(f"Draining. Nothing new starts; waiting for {jobs} to finish.")
                self._config.on_drain()
        elif not self._jobs_have_ended:
            # The alert of the last job must not have to wait for the next start.
            self._jobs_have_ended = True
            self._deliveries.wake()
        else:
            self._is_stopping = True
            self._stop_engine()
