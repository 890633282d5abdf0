"""The end of a log as a terminal would show it, however much of the log is a progress bar's frames."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from qinglong.model.limits import KIB
from qinglong.model.screen import shown
from qinglong.store.logs.base import Logs

_BLOCK = 64 * KIB
# We stop going back once this much is left after the frames are taken out.
_MOST_KEPT = 128 * KIB
# Where a frame on one line begins: a move to the first column, or the first of some backspaces.
_BACK = rb"\r|\x1b\[[01]?G|(?<!\x08)\x08"
_UP, _DOWN = rb"\x1b\[([0-9]{0,4})[AF]", rb"\x1b\[([0-9]{0,4})[BE]"


class Tail(NamedTuple):
    text: str
    #: Whether the job printed more before this.
    truncated: bool


def read_tail(logs: Logs, attempt_id: str, size: int) -> Tail:
    """At most `size` bytes of text. It reads further back for as long as what it has read shows less than that."""
    content, has_gap = b"", False
    for count, block in enumerate(_blocks_from_the_end(logs, attempt_id, 2 * size), start=1):
        content = (block.content if count == 1 else _without_frames(block.content)) + content
        has_gap |= block.before_gap
        is_last = block.start == 0 or len(content) > _MOST_KEPT
        # Looking only after 1, 2, 4, 8... blocks keeps the work in proportion to what is read.
        if is_last or count.bit_count() == 1:
            text = shown(content.decode(errors="replace"))
            tail = last_lines(text, size)
            if is_last or tail != text:
                return Tail(text=tail, truncated=tail != text or block.start > 0 or has_gap)
    return Tail(text="", truncated=True)


def last_line(logs: Logs, attempt_id: str) -> str:
    """The last that is not blank. Node ends a crash with a stack and its version: then, the line of the error."""
    line = _end_of(logs, attempt_id, 2 * KIB).rpartition("\n")[2]
    if line.startswith("Node.js v"):
        errors = re.findall(r"(?m)^\w*(?:Error|Exception)\b.*", _end_of(logs, attempt_id, 16 * KIB))
        return errors[-1] if errors else line
    return line


def _end_of(logs: Logs, attempt_id: str, size: int) -> str:
    return shown(logs.read(attempt_id, -size, size).content.decode(errors="replace")).rstrip()


def last_lines(text: str, size: int) -> str:
    """The last `size` bytes, from the start of a line if one is near."""
    # A byte that was no UTF-8 still counts as one byte.
    content = text.replace("\ufffd", "\udcff").encode(errors="surrogateescape")
    if len(content) <= size:
        return text
    content = content[-size:]
    if b"\n" in content[: size // 2]:
        content = content.partition(b"\n")[2]
    return content.decode(errors="replace")


class _Block(NamedTuple):
    start: int
    content: bytes
    before_gap: bool


def _blocks_from_the_end(logs: Logs, attempt_id: str, first_size: int) -> Iterator[_Block]:
    log = logs.read(attempt_id, -first_size, first_size)
    yield _Block(start=log.start, content=log.content, before_gap=False)
    end = log.start
    while end > 0:
        after_gap = log.omitted_at + log.omitted if log.omitted else 0
        before_gap = log.omitted_at < end <= after_gap
        if before_gap:
            end = log.omitted_at
        start = max(end - _BLOCK, after_gap if end > after_gap else 0)
        log = logs.read(attempt_id, start, end - start)
        # A running job's log moves its gap, which may have passed this place by now.
        content = log.content if log.start == start else b""
        yield _Block(start=start, content=content + b"\n" if before_gap else content, before_gap=before_gap)
        end = start


def _without_frames(block: bytes) -> bytes:
    """Take out the stretch from the first redraw to the last, if it leaves the cursor on the row where it began."""
    first_line_end = block.find(b"\n")
    if first_line_end < 0:
        back = re.compile(_BACK)
        # Most frames are short, and the less we keep of each block, the further back we can look.
        last_frame = back.search(block, len(block) - 256) or back.search(block, len(block) - 4 * KIB)
        cuts = [found.start() for found in (back.search(block), last_frame) if found]
    else:
        ups = [up.start() for up in re.compile(_UP).finditer(block, first_line_end)]
        cuts = [block.rfind(b"\n", 0, up) + 1 for up in ups[:1] + ups[-1:]]
    if len(cuts) < 2:
        return block
    first, last = cuts
    frames = block[first:last]
    rows_gained = frames.count(b"\n") + _rows_moved(_DOWN, frames) - _rows_moved(_UP, frames)
    return block[:first] + block[last:] if rows_gained == 0 else block


def _rows_moved(sequence: bytes, output: bytes) -> int:
    return sum(int(count or 1) or 1 for count in re.findall(sequence, output))
