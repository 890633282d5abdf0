"""Follow a run, and print its jobs' output as it comes."""

import sys
import time
from typing import Any

from qinglong.cli.context import Context
from qinglong.cli.output.job_output import CHUNK, AttemptLog, JobOutput
from qinglong.cli.output.listing import Listing
from qinglong.cli.output.terminal import (
    PROGRESS,
    YELLOW,
    explain,
    is_terminal,
)
from qinglong.diagnosis.reply import WaitReason
from qinglong.model.errors import StoreError
from qinglong.model.limits import LARGEST_PAGE
from qinglong.model.screen import shown
from qinglong.model.shapes import Json
from qinglong.model.states import ENDED_STEP
from qinglong.model.text import counted, one_line
from qinglong.model.units import rough_duration, rough_size
from qinglong.operations.operation import Operation
from qinglong.operations.reads import following, runs
from qinglong.operations.reads.status import DIAGNOSE_RUN

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.02, 0.2

_OUTAGE_SECONDS = 120

_STEP_ENDINGS = {f"step.{status}" for status in ENDED_STEP}


def _remark(text: str) -> None:
    explain(text, YELLOW)


def remark_on_retired(title: str) -> None:
    _remark(f"[The output of {title} was removed to keep within --max-storage, or left out of a backup.]")


class Follower:
    def __init__(self, context: Context, run_id: str, step: str | None = None, outlive_stdout: bool = False) -> None:
        self._context, self._run_id, self._step = context, run_id, step
        # A step's children sort right after it, so the second key says whether there is more than one.
        after = context.perform(runs.GRAPH, runId=run_id, limit=2, after_step_key=step and f"{step}.")["steps"]
        if step:
            several = any(node["stepKey"].startswith(f"{step}.") for node in after)
        else:
            several = any(node["stepKey"] != "main" for node in after)
        self._output = JobOutput(several, outlive_stdout)
        self._sources: list[AttemptLog] = []
        self._last_attempt: str | None = None
        self._sequence = self._counted_until = self._steps_done = 0
        self._waiting: Json | None = None
        self._announced: object = None
        self.attempts_seen = 0

    def follow(self) -> Json:
        """Until the run, or the one step, has ended. Returns the run."""
        pause, answered, next_look = _SHORTEST_PAUSE, time.monotonic(), time.monotonic() + 0.3
        # What goes into a pipe may reach the same terminal at any moment, in the middle of the progress line.
        live = is_terminal(sys.stderr) and (sys.stdout.isatty() or sys.stdout.seekable())
        try:
            while True:
                try:
                    over = self._step_is_over()
                    run, busy = self.poll()
                    if over or "finishedAtMs" in run:
                        return run
                    if (answered := time.monotonic()) >= next_look:
                        next_look = answered + 1
                        self._look_at_waiting()
                    if live:
                        PROGRESS.show(self._progress(run))
                except StoreError:
                    # A failover or a busy store is no reason to lose sight of the run.
                    if time.monotonic() - answered > _OUTAGE_SECONDS:
                        raise
                    busy = False
                pause = _SHORTEST_PAUSE if busy else min(pause * 1.3, _LONGEST_PAUSE)
                time.sleep(pause)
        finally:
            PROGRESS.show("")

    def end_line(self) -> None:
        self._output.end_line()

    def _step_is_over(self) -> bool:
        return bool(self._step and self._ask(following.STEP_HAS_ENDED, stepKey=self._step)["ended"])

    def _ask(self, operation: Operation, **args: Any) -> Json:
        return self._context.perform(operation, runId=self._run_id, **args)

    def poll(self, last: bool = False) -> tuple[Json, bool]:
        """Print what is new. Returns the run as it stood before, and whether anything was."""
        run = self._ask(runs.GET)["run"]
        busy = changed = run["eventSequence"] != self._sequence
        if changed:
            self._sources += [AttemptLog(self._run_id, attempt) for attempt in self.new_attempts()]
            # A fan-out may have had no children yet when we began to follow it.
            self._output.several_steps |= any(source.step != (self._step or "main") for source in self._sources)
            # The status comes first: what is read after an attempt has ended is all of its log.
            running = {source.number: source for source in self._sources if not source.ended}
            for number in self._ask(following.ENDED_ATTEMPTS, numbers=running)["numbers"]:
                running[number].ended = True
        silent = []
        for source in list(self._sources):
            copied = not self._context.args.json and self._copy(source)
            busy |= copied
            if source.ended and not copied:
                silent.append(source)
            if last or source.ended:
                self._output.finish(source)
                self._sources.remove(source)
            else:
                self._output.caught_up(source)
        if silent:
            self._remark_on_retired(silent)
        self._sequence = run["eventSequence"]
        return run, busy

    def _remark_on_retired(self, sources: list[AttemptLog]) -> None:
        retired = self._ask(following.RETIRED_LOGS, first=sources[0].number, last=sources[-1].number)["numbers"]
        for title in (source.title for source in sources if source.number in retired):
            self._output.end_line()
            remark_on_retired(title)

    def new_attempts(self) -> list[Json]:
        attempts = list(
            Listing(self._context, runs.ATTEMPTS, "attempts", runId=self._run_id, after_attempt_id=self._last_attempt)
        )
        if attempts:
            self._last_attempt = attempts[-1]["id"]
        wanted = [each for each in attempts if not self._step or f"{each['stepKey']}.".startswith(f"{self._step}.")]
        self.attempts_seen += len(wanted)
        return wanted

    def _copy(self, source: AttemptLog) -> bool:
        """Only up to the present end, or one job that floods its log would hold up all the others."""
        first, goal = source.offset, None
        while goal is None or source.offset < goal:
            log = self._ask(following.LOG_BYTES, attemptId=source.id, offset=source.offset, length=CHUNK)["log"]
            if (omitted := log.start - source.offset) > 0:
                self._output.finish(source)
                self._output.end_line()
                _remark(f"[{rough_size(omitted)} of the output of {source.title} is cut here: --log-cap.]")
            self._output.add(source, log.content)
            source.offset = max(source.offset, log.start + len(log.content))
            goal = 0 if not log.content else goal or log.total
        return source.offset > first

    def _look_at_waiting(self) -> None:
        waiting = self._ask(DIAGNOSE_RUN).get("waiting")
        if waiting and self._sources and waiting["reason"] in (WaitReason.SLOT, WaitReason.RETRY):
            waiting = None
        self._waiting = waiting
        if waiting and (subject := (waiting["reason"], waiting["steps"], waiting.get("untilMs"))) != self._announced:
            self._announced = subject
            for step in waiting["steps"] if waiting["reason"] == WaitReason.APPROVAL else ():
                _remark(f"{step['stepKey']} asks: {step.get('question', '')}")
            _remark(waiting["message"])

    def _progress(self, run: Json) -> str:
        while self._counted_until < run["eventSequence"]:
            page = self._ask(runs.EVENTS, limit=LARGEST_PAGE, after_sequence=self._counted_until)
            self._steps_done += sum(event["type"] in _STEP_ENDINGS for event in page["events"])
            self._counted_until = (
                page["nextAfterSequence"] if page["hasMore"] else max(page["nextAfterSequence"], run["eventSequence"])
            )
        now = self._context.now()
        parts = [f"{run['status']} {rough_duration(now - run['createdAtMs'])}"]
        if self._steps_done:
            parts.append(f"{counted(self._steps_done, 'step')} done")
        if self._waiting and self._waiting.get("untilMs", 0) > now:
            parts.append(f"goes on in {rough_duration(self._waiting['untilMs'] - now)}")
        if self._sources:
            parts.append(", ".join(source.title for source in self._sources))
            parts.append(one_line(shown(self._sources[-1].unfinished[-200:].decode(errors="replace")), 200))
        return " | ".join(filter(None, parts))
