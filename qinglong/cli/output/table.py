"""Tables that fit the terminal."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from qinglong.cli.output.terminal import BOLD, clip, colour_of, columns, wants_colour, width, with_colour
from qinglong.model.text import plain

#: Text, or pieces of text that each have a colour.
Cell = str | Sequence[tuple[str, str]]
# A column is clipped to no less.
_NARROWEST = 12


def status_cell(status: str) -> Cell:
    return [(status, colour_of(status))]


def _measured(cell: Cell, coloured: bool) -> tuple[str, int]:
    """The cell as it is printed, and its width."""
    text = cell if isinstance(cell, str) else "".join([piece for piece, _ in cell])
    if not text.isprintable():
        text = plain(text).replace("\n", " ").replace("\t", " ")
    elif coloured and not isinstance(cell, str):
        return "".join([with_colour(piece, colour) for piece, colour in cell]), width(text)
    return text, width(text)


def table(
    headings: Sequence[str], rows: Iterable[Sequence[Cell]], shrink: Sequence[str] = (), spare: Sequence[str] = ()
) -> None:
    """Columns with nothing in them are left out.

    To fit a terminal, those in `shrink` (plain text) are clipped, and if that is not enough those in `spare` go.
    """
    coloured = wants_colour(sys.stdout)
    # Long tables repeat themselves, so each different cell is kept and measured once.
    known: list[dict[Cell, tuple[str, int]]] = [{} for _ in headings]
    grid: list[list[tuple[str, int]]] = [[] for _ in headings]
    for row in rows:
        for cell, seen, column in zip(row, known, grid, strict=True):
            key = tuple(cell) if type(cell) is list else cell
            column.append(seen.get(key) or seen.setdefault(key, _measured(cell, coloured)))
    widest = (max((size for _, size in seen.values()), default=0) for seen in known)
    widths = {index: size for index, size in enumerate(widest) if size}
    for index in widths if any(headings) else ():
        grid[index].insert(0, _measured(((headings[index], BOLD),), coloured))
        widths[index] = max(widths[index], len(headings[index]))
    if room := columns(sys.stdout):
        _fit(widths, room, list(map(headings.index, shrink)), map(headings.index, spare))
    padded = [_padded(grid[index], size) for index, size in widths.items()]
    lines = ("  ".join(row).rstrip() + "\n" for row in zip(*padded, strict=True))
    # A line at a time is a system call each on a terminal.
    while batch := "".join(islice(lines, 256)):
        sys.stdout.write(batch)
    # So that a note on stderr comes after it, also where both go into one pipe.
    sys.stdout.flush()


def _fit(widths: dict[int, int], room: int, shrink: Sequence[int], spare: Iterable[int]) -> None:
    def excess(sizes: dict[int, int]) -> int:
        return sum(sizes.values()) + 2 * (len(sizes) - 1) - room

    for index in spare:
        if excess({each: min(size, _NARROWEST) if each in shrink else size for each, size in widths.items()}) > 0:
            widths.pop(index, None)
    for index in shrink:
        if index in widths and (over := excess(widths)) > 0:
            widths[index] = max(widths[index] - over, min(widths[index], _NARROWEST))


def _padded(column: Iterable[tuple[str, int]], room: int) -> Iterator[str]:
    for text, size in column:
        if size > room:
            text, size = _measured(clip(text, room), False)
        yield text + " " * (room - size)
