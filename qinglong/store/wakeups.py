"""Wake-ups: how a commit tells the engines that there is something to do."""

# What a wake-up is about, a letter each, so that a woken engine asks only what it needs to.
WORK = "w"
CANCELS = "c"
SCHEDULES = "s"
ALERTS = "a"
GROWTH = "g"
CHANGES = "x"
TOPICS = (WORK, CANCELS, SCHEDULES, ALERTS, GROWTH, CHANGES)


class Wakeups:
    """What an engine waits on. A wake-up is only a hint: the store holds the facts."""

    def fileno(self) -> int | None:
        """Readable when `take` has something. None while there is no connection; `take` then tries to make one."""
        raise NotImplementedError

    def take(self) -> set[str]:
        """The topics heard since the last call, or all of them if some may have been lost."""
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError
