"""One attempt's processes, from their start until the last has ended, and what to make of how they did."""

import os
import re
import resource
import signal
from contextlib import suppress
from time import monotonic

from qinglong.control.attempts import Claim, Result
from qinglong.model.environment import parse_outputs
from qinglong.model.states import Outcome, StepFault
from qinglong.process.logwriter import LogWriter
from qinglong.process.masking import Masker
from qinglong.process.processes import Identity, Marker, Snapshot, is_above_own_peak, oom_kills
from qinglong.process.scripts import script_fault
from qinglong.process.spawn import OutputFile

KILL_AFTER_SECONDS = 10
# A process in uninterruptible sleep, or of another user, outlasts SIGKILL. It must not hold its slot for ever.
_GIVE_UP_SECONDS = 30
_CANNOT_FORK = rb"(?is)can(?:no|')t (?:v?fork|start new thread)|fork.{0,400}resource temporarily unavailable"


class Ending:
    """Ends every process of an attempt: SIGTERM, then SIGKILL."""

    def __init__(self, marker: Marker, leader: Identity | None, is_our_child: bool, patience: float) -> None:
        self._marker, self._leader, self._is_our_child = marker, leader, is_our_child
        self.kill_at = monotonic() + patience
        self._seen: set[Identity] = set()
        self._was_empty = False

    def sweep(self, snapshot: Snapshot) -> bool:
        """True once none is left."""
        members = snapshot.members(self._marker, self._leader, self._is_our_child, self._seen)
        if monotonic() >= self.kill_at:
            _signal(members, signal.SIGKILL)
        elif not self._seen:
            # Only once: what a script starts in order to clean up must be left to finish. A stopped one must wake.
            _signal(members, signal.SIGTERM)
            _signal(members, signal.SIGCONT)
        elif members and members.isdisjoint(self._seen):
            # Those whom we asked are gone, and left these behind.
            _signal(members, signal.SIGTERM)
        self._seen |= members
        # One look can miss a process that is forked, and its parent gone, while we look. So it takes two.
        gone, self._was_empty = self._was_empty and not members, not members
        return gone or monotonic() > self.kill_at + _GIVE_UP_SECONDS


def _signal(members: set[Identity], number: int) -> None:
    # Parents first, or a shell would see its child die and go on to its next command.
    for member in sorted(members, key=lambda each: (each.started, each.pid)):
        with suppress(OSError):
            os.kill(member.pid, number)


class Job:
    def __init__(self, claim: Claim, log: LogWriter, output: OutputFile) -> None:
        self.claim, self.log, self.output = claim, log, output
        self.marker = Marker(claim.place.run_id, claim.place.step_key, claim.attempt)
        self._masker = Masker(claim.masks)
        self.leader: Identity | None = None
        self.pipe: int | None = None
        self.workdir = ""
        #: When it times out, or, before it has a process, when to try again to start one.
        self.deadline: float | None = None
        self.oom_kills_before = 0
        self.ending: Ending | None = None
        #: Why we ended it, or why it never began.
        self.verdict: Outcome | None = claim.fault
        self.exit: tuple[int, resource.struct_rusage] | None = None

    def print(self, data: bytes) -> None:
        self.log.write(self._masker.feed(data))

    def end(self, verdict: Outcome, patience: float = KILL_AFTER_SECONDS) -> None:
        if self.ending:
            self.ending.kill_at = min(self.ending.kill_at, monotonic() + patience)
        else:
            self.verdict, self.deadline = verdict, None
            self.ending = Ending(self.marker, self.leader, True, patience)

    def result(self) -> Result:
        """Call once, when its processes are done with."""
        self.log.write(self._masker.feed(b"", last=True))
        outcome, outputs = self._outcome(), {}
        try:
            outputs = parse_outputs(self.output.take())
            if self.output.fault:
                raise StepFault("invalid_output", self.output.fault)
        except StepFault as fault:
            if outcome.status == "succeeded":
                outcome = outcome._replace(status="failed", code=fault.outcome.code, detail=fault.outcome.detail)
        if outcome.detail:
            detail = Masker(self.claim.masks).feed(outcome.detail.encode(errors="replace"), last=True)
            outcome = outcome._replace(detail=detail.decode(errors="replace"))
            if self.leader is None:
                self.log.write(b"qinglong: %s\n" % detail)
        self.log.close()
        masks = tuple(mask for mask in self.claim.masks if any(mask in value for value in outputs.values()))
        return Result(self.claim.place, self.claim.number, outcome, outputs, masks, self.log.total > 0)

    def _outcome(self) -> Outcome:
        if self.exit is None:
            return self.verdict or Outcome("lost", "lost")
        status, usage = self.exit
        code = os.waitstatus_to_exitcode(status)
        outcome = self.verdict or (Outcome("failed", self._failure(code)) if code else Outcome("succeeded"))
        if outcome.status == "failed" and code > 0:
            outcome = outcome._replace(detail=script_fault(self.claim.spec.run or [], self.workdir))
        # For a child that stayed smaller than us, the kernel reports our own peak, give or take its counters' lag.
        peak_is_known = is_above_own_peak(usage.ru_maxrss - 1024)
        return outcome._replace(
            exit_code=code if code >= 0 else None,
            signal=-code if code < 0 else None,
            cpu_ms=round((usage.ru_utime + usage.ru_stime) * 1000),
            peak_bytes=usage.ru_maxrss * 1024 if peak_is_known else None,
        )

    def _failure(self, code: int) -> str:
        if code in (-signal.SIGKILL, 128 + signal.SIGKILL):
            return "out_of_memory" if oom_kills() > self.oom_kills_before else "killed"
        if code < 0:
            return "killed"
        if re.search(_CANNOT_FORK, self.log.last_words):
            return "out_of_pids"
        return {126: "not_executable", 127: "command_not_found"}.get(code, "exit_nonzero")
