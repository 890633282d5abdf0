"""One launch, from its start until the last of its processes has ended."""

import os
import resource
from typing import TYPE_CHECKING, Any

from qinglong.model.limits import KIB
from qinglong.process.ending import Ending
from qinglong.process.files import ReturnFiles
from qinglong.process.launch import EndedBy, Exit, Launch, StartError
from qinglong.process.masking import Masker
from qinglong.process.resources import is_above_own_peak, oom_kills
from qinglong.process.scripts import ScriptFindings
from qinglong.process.table import Identity

if TYPE_CHECKING:
    from qinglong.process.sandbox.cell import Cell

_SIGKILL_CODES = (-9, 128 + 9)


def _forgotten(_: Exit) -> None:
    raise AssertionError("A child was taken over without an on_exit.")


class Child:
    def __init__(self, launch: Launch, files: ReturnFiles) -> None:
        self.launch, self.files = launch, files
        self._masker = Masker(launch.masks)
        self._last_output = b""
        self.cell: Cell | None = None
        self.leader: Identity | None = None
        #: Its standard output and error together.
        self.pipe: int | None = None
        #: Where a forked child reports how its start went.
        self.reports: int | None = None
        self.scripts = ScriptFindings({})
        self.times_out_at: float | None = None
        #: While the machine is too short of something to start it: when to try again.
        self.retry_at: float | None = None
        #: Once its command has exited: until when we wait for the end of its output.
        self.read_until: float | None = None
        self.oom_kills_before = 0
        #: Our own peak before we started again in place, if it dates from then.
        self.earlier_peak_kib = 0
        self.ending: Ending | None = None
        self.ended_by: EndedBy | None = None
        self.start_error: StartError | None = None
        self.reaped: tuple[int, resource.struct_rusage] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """For a restart in place. Whoever takes it over sets `on_exit` anew."""
        return vars(self) | {"launch": self.launch._replace(on_exit=_forgotten)}

    def may_be_handed_over(self) -> bool:
        """Only while it simply runs: it is neither starting nor ending."""
        is_running = self.leader is not None and self.reports is None and not (self.ending or self.reaped)
        return is_running and not self.start_error and not (self.cell and self.cell.knows_our_threads)

    def descriptors(self) -> list[int]:
        held = [*self.launch.held, *self.files.descriptors()]
        held += self.launch.log.descriptors() if self.launch.log else []
        held += [] if self.pipe is None else [self.pipe]
        return held + ([self.cell.guard.listener] if self.cell and self.cell.guard else [])

    def take_output(self, data: bytes, last: bool = False) -> None:
        if masks := list(self.files.new_masks()):
            self._masker.add(masks)
        masked = self._masker.feed(data, last)
        self._last_output = (self._last_output + masked[-KIB:])[-KIB:]
        if self.launch.log:
            self.launch.log.write(masked)

    def exit(self) -> Exit:
        """Call once, when its processes are done with."""
        self.take_output(b"", last=True)
        for descriptor in self.launch.held:
            os.close(descriptor)
        code = cpu_ms = peak_bytes = None
        if self.reaped and not self.start_error:
            status, usage = self.reaped
            code = os.waitstatus_to_exitcode(status)
            cpu_ms = round((usage.ru_utime + usage.ru_stime) * 1000)
            # For a child that stayed smaller than us, the kernel reports our own peak, give or take its counters' lag.
            if (kib := usage.ru_maxrss - 1024) > self.earlier_peak_kib and is_above_own_peak(kib):
                peak_bytes = usage.ru_maxrss * KIB
        refusal = None
        if self.cell and code:
            refusal = self.cell.explain_refusal(self._last_output.decode(errors="replace"))
        was_killed = code in _SIGKILL_CODES and not self.ended_by
        return Exit(
            ended_by=self.ended_by,
            start_error=self.start_error,
            code=code,
            cpu_ms=cpu_ms,
            peak_bytes=peak_bytes,
            out_of_memory=was_killed and oom_kills(self.oom_kills_before) > self.oom_kills_before,
            last_output=self._last_output,
            files=self.files.take(),
            scripts=self.scripts._replace(digests={**self.scripts.digests, **self.launch.digests}),
            refusal=refusal,
        )
