"""Jobs' output on stdout: byte for byte into a pipe, and as plain, labelled lines on a terminal."""

import os
import sys

from qinglong.cli.output.terminal import DIM, PROGRESS, YELLOW, discard_output, note, paint
from qinglong.model.limits import KIB
from qinglong.model.screen import HEIGHT, Screen
from qinglong.model.shapes import Json
from qinglong.model.states import AttemptStatus, attempt_number

CHUNK = 64 * KIB
_WIDEST_LABEL = 24


class AttemptLog:
    """One attempt's log, as far as it has been read."""

    __slots__ = ("ended", "id", "number", "offset", "screen", "step", "title", "unfinished")

    def __init__(self, run_id: str, attempt: Json) -> None:
        self.id: str = attempt["id"]
        self.step: str = attempt["stepKey"]
        self.number = attempt_number(run_id, self.id) or 0
        self.title = self.step + (f" (attempt {attempt['attempt']})" if attempt["attempt"] > 1 else "")
        self.ended: bool = attempt["status"] != AttemptStatus.RUNNING
        self.offset = 0
        #: The start of a line whose end has not come yet.
        self.unfinished = b""
        self.screen = Screen()


class JobOutput:
    def __init__(self, several_steps: bool, outlive_stdout: bool) -> None:
        self.several_steps, self._outlive_stdout = several_steps, outlive_stdout
        self._on_terminal = sys.stdout.isatty()
        self._last: AttemptLog | None = None
        self._line_open = False
        self._label_width = 0

    def add(self, log: AttemptLog, content: bytes) -> None:
        """Steps that run together take turns by whole lines, and no control sequence is cut in two."""
        content, log.unfinished = log.unfinished + content, b""
        if self._on_terminal or self.several_steps:
            cut = max(content.rfind(b"\n"), content.rfind(b"\r", 0, -1) if self._on_terminal else -1) + 1
            if len(content) - cut < CHUNK:
                content, log.unfinished = content[:cut], content[cut:]
        self._pass_on(log, content, keep_rows=HEIGHT + 1)

    def caught_up(self, log: AttemptLog) -> None:
        """The job has printed no more so far. Hold back only the rows that it is busy drawing over."""
        self._pass_on(log, b"", keep_rows=log.screen.reach + 1)

    def finish(self, log: AttemptLog) -> None:
        content, log.unfinished = log.unfinished, b""
        self._pass_on(log, content, keep_rows=0)

    def end_line(self) -> None:
        """Where stderr goes into the same file as stdout, a note must not run on from a job's unfinished line."""
        if self._line_open and os.path.sameopenfile(sys.stdout.fileno(), sys.stderr.fileno()):
            self._line_open = False
            note("")

    def _pass_on(self, log: AttemptLog, content: bytes, keep_rows: int) -> None:
        if self._on_terminal:
            if content:
                log.screen.write(content.decode(errors="replace"))
            content = log.screen.take(keep_rows).encode()
        if not content:
            return
        PROGRESS.show("")
        try:
            self._write(log, content)
            sys.stdout.flush()
        except OSError as error:
            if not self._outlive_stdout:
                raise
            discard_output()
            if not isinstance(error, BrokenPipeError):
                note(f"[The output stops here, and the run's log keeps it: {error.strerror}.]", YELLOW)

    def _write(self, log: AttemptLog, content: bytes) -> None:
        labelled = self._on_terminal and self.several_steps
        if log is not self._last and not labelled and (self._last or self.several_steps):
            if self._line_open:
                print(flush=True)
            note(f"==> {log.title}", DIM)
        self._last = log
        if not self._on_terminal:
            self._line_open = not content.endswith(b"\n")
            sys.stdout.buffer.write(content)
            return
        self._label_width = min(_WIDEST_LABEL, max(self._label_width, len(log.step)))
        label = paint(f"{log.step:<{self._label_width}} | ", DIM) if labelled else ""
        lines = content.decode().removesuffix("\n").split("\n")
        sys.stdout.write("".join(f"{label}{line}\n" for line in lines))
