"""Find text in the logs of many runs, latest run first. All of this needs artifact.read.

One call is bounded in time and bytes, so a page may be empty and still have more after it.
"""

import time
from collections.abc import Iterator
from typing import NamedTuple

from qinglong.model.errors import InputError
from qinglong.model.limits import KIB, LARGEST_PAGE, MIB, REPLY_BYTES, SAFE_INTEGER
from qinglong.model.shapes import Json
from qinglong.model.states import attempt_id
from qinglong.model.text import plain
from qinglong.projection.attempts import FOUND_LINE_LENGTH, LOG_SEARCH, UNTRUSTED_NOTICE
from qinglong.projection.pages import encode, limit_of, present, untrusted
from qinglong.projection.runs import check_task_filter, period_of
from qinglong.store.base import Reader
from qinglong.store.logs.base import Logs
from qinglong.store.reads import run_attempts, run_pages, tasks
from qinglong.store.reads.run_attempts import LoggedAttempt
from qinglong.store.reads.run_pages import ListedRun

MOST_BYTES = 8 * MIB
MOST_SECONDS = 0.2
BLOCK = 32 * KIB
# More than the bytes of the longest text. A line that fills a block goes on from this far before the block's end.
_OVERLAP = KIB
# A task's name and a full line take under 4 KiB.
_ROOM = REPLY_BYTES - 6 * KIB


class _Position(NamedTuple):
    """Where a search goes on."""

    created_at_ms: int
    attempt_number: int
    offset: int
    run_id: str

    def text(self) -> str:
        return "-".join(map(str, self))


class _Progress(NamedTuple):
    after: _Position
    bytes_read: int = 0
    match: Json | None = None


def search_logs(db: Reader, project: str, args: Json) -> Json:
    if not args["text"].strip():
        raise InputError("The text to find must not be blank.", "invalid_log_search_query")
    deadline, limit = time.monotonic() + MOST_SECONDS, limit_of(args)
    matches: list[Json] = []
    bytes_read = reply_bytes = 0
    reply: Json = {"matches": matches, "hasMore": False, "untrusted": True, "notice": UNTRUSTED_NOTICE}
    for progress in _search(db, project, args):
        bytes_read += progress.bytes_read
        if progress.match:
            matches.append(progress.match)
            reply_bytes += len(encode(progress.match).encode())
        if len(matches) == limit or reply_bytes > _ROOM or bytes_read >= MOST_BYTES or time.monotonic() >= deadline:
            reply |= {"hasMore": True, "next": {"position": progress.after.text()}}
            break
    if not LOG_SEARCH.accepts(reply):
        raise untrusted("malformed rows")
    return reply


def _search(db: Reader, project: str, args: Json) -> Iterator[_Progress]:
    """Each item lies further on than the one before, so a search that stops at any of them has made progress."""
    check_task_filter(db, project, args)
    wanted = args["text"].casefold()
    start = _read_position(args["after_position"]) if "after_position" in args else None
    for run in _runs(db, project, args, start):
        is_resumed = start is not None and start.run_id == run.id
        first, offset = (start.attempt_number, start.offset) if start and is_resumed else (0, 0)
        for attempt in _attempts(db, run, first):
            log_id = attempt_id(run.id, attempt.number)
            for found in _scan(db.logs, log_id, offset if attempt.number == first else 0, wanted):
                after = _Position(run.created_at_ms, attempt.number, found.end, run.id)
                match = None if found.line is None else _match(db, project, run, attempt, found)
                yield _Progress(after=after, bytes_read=found.bytes_read, match=match)
        if not (is_resumed and first == SAFE_INTEGER):
            yield _Progress(after=_Position(run.created_at_ms, SAFE_INTEGER, 0, run.id))


def _read_position(text: str) -> _Position:
    created_at_ms, number, offset, run_id = text.split("-", 3)
    return _Position(created_at_ms=int(created_at_ms), attempt_number=int(number), offset=int(offset), run_id=run_id)


def _runs(db: Reader, project: str, args: Json, start: _Position | None) -> Iterator[ListedRun]:
    period = period_of(db, project, args)
    # The run of the position is included.
    before_seq = run_pages.seq_of_cursor(db, project, start.created_at_ms, start.run_id) + 1 if start else SAFE_INTEGER
    while listed := run_pages.latest_first(db, project, before_seq, LARGEST_PAGE, args.get("task_id"), period):
        if any(run.project_id != project or run.seq >= before_seq for run in listed):
            raise untrusted("a foreign row")
        yield from listed
        before_seq = listed[-1].seq


def _attempts(db: Reader, run: ListedRun, first: int) -> Iterator[LoggedAttempt]:
    while True:
        attempts = run_attempts.logged_attempts(db, run.seq, first, LARGEST_PAGE)
        yield from attempts
        if len(attempts) < LARGEST_PAGE:
            return
        first = attempts[-1].number + 1


class _Stretch(NamedTuple):
    """A line that has the text, or else a block that has been searched."""

    start: int
    end: int
    bytes_read: int = 0
    line: str | None = None


def _scan(logs: Logs, log_id: str, offset: int, wanted: str) -> Iterator[_Stretch]:
    while (log := logs.read(log_id, offset, BLOCK)).content:
        block, is_full = log.content, len(log.content) == BLOCK
        whole_lines = block[: max(block.rfind(b"\n"), block.rfind(b"\r")) + 1]
        if is_full and whole_lines:
            block = whole_lines
        offset = log.start + len(block)
        if wanted in _as_text(block).casefold():
            yield from _matching_lines(block, log.start, wanted)
        elif is_full and not whole_lines:
            offset -= _OVERLAP
        yield _Stretch(start=log.start, end=offset, bytes_read=len(log.content))
        if offset >= log.total:
            return


def _matching_lines(block: bytes, start: int, wanted: str) -> Iterator[_Stretch]:
    for line in block.splitlines(keepends=True):
        text = _as_text(line).rstrip("\n")
        if (place := text.casefold().find(wanted)) >= 0:
            yield _Stretch(start=start, end=start + len(line), line=_around(text, place))
        start += len(line)


def _as_text(output: bytes) -> str:
    """Without colour codes, which may stand in the middle of a phrase."""
    return plain(output.decode(errors="replace"))


def _around(line: str, place: int) -> str:
    if len(line) <= FOUND_LINE_LENGTH:
        return line
    start = max(0, min(place - FOUND_LINE_LENGTH // 4, len(line) - FOUND_LINE_LENGTH + 2))
    end = start + FOUND_LINE_LENGTH - 2
    return ("…" if start else "") + line[start:end] + ("…" if end < len(line) else "")


def _match(db: Reader, project: str, run: ListedRun, attempt: LoggedAttempt, found: _Stretch) -> Json:
    return present(
        taskId=run.task_id,
        name=tasks.names(db, project, [run.task_id]).get(run.task_id),
        runId=run.id,
        stepKey=attempt.step_key,
        attemptId=attempt_id(run.id, attempt.number),
        startedAtMs=attempt.started_at_ms,
        offset=found.start,
        line=found.line,
    )
