"""What a terminal would show of a job's output. console/parts/log-text.js follows the same rule.

Progress bars draw over themselves. A carriage return, a backspace, and the sequences that move the cursor by rows
and columns or erase from it are obeyed. All other control sequences are dropped, so nothing clears earlier output.
"""

import re

from qinglong.model.text import plain

#: The cursor can go up this many rows. Rows above that are settled.
HEIGHT = 100
#: A row that grows longer is settled, so that one endless line costs no more than many short ones.
LONGEST_ROW = 8192
# The cursor moves no further into an empty stretch, or a few bytes of output would become thousands of spaces.
_WIDTH = 256

_CONTROL = r"(\r(?!\n)|\x08|\x1b\[[0-9]{0,4}[A-GJK])"
# East Asian text and most emoji take two cells. The second one holds this filler, which no plain text contains.
_WIDE = (
    "[\u1100-\u115f\u2e80-\ua4cf\uac00-\ud7a3\uf900-\ufaff\ufe30-\ufe6f\uff00-\uff60\uffe0-\uffe6"
    "\U0001f300-\U0001faff\U00020000-\U0003fffd]"
)
_FILLER = "\0"
_PIECE = 4096
# Never within a control sequence, or between a carriage return and its newline.
_PIECE_BOUNDARY = r"(?<=\n)|(?<!\r)\r|\x1b\[|\x08"


def shown(output: str) -> str:
    screen = Screen()
    start = 0
    # A piece at a time, because a progress bar splits into parts that take thirty times its own memory.
    while start < len(output):
        boundary = re.compile(_PIECE_BOUNDARY).search(output, start + _PIECE)
        end = boundary.start() if boundary else len(output)
        screen.write(output[start:end])
        start = end
    return screen.take(keep_rows=0)


class Screen:
    def __init__(self) -> None:
        self._settled: list[str] = []
        self._rows = [""]
        self._row = self._column = 0
        #: How many rows the latest write went back over.
        self.reach = 0

    def write(self, output: str) -> None:
        """`output` must not end in the middle of a control sequence."""
        self.reach = 0
        first, *rest = re.split(_CONTROL, output)
        self._print(first)
        for control, text in zip(rest[::2], rest[1::2], strict=True):
            self._obey(control)
            self._print(text)

    def take(self, keep_rows: int) -> str:
        """Remove and return the text, apart from the last rows, which may still be drawn over."""
        if keep_rows:
            self._settle(min(self._row, len(self._rows) - keep_rows))
        else:
            self._settle_all()
        text, self._settled = "".join(self._settled), []
        return text.replace(_FILLER, "")

    def _print(self, text: str) -> None:
        text = plain(text)
        if not text.isascii():
            text = re.sub(_WIDE, lambda wide: wide[0] + _FILLER, text)
        for index, line in enumerate(text.split("\n")):
            if index:
                self._move(self._row + 1, 0)
            if line:
                row, end = self._rows[self._row], self._column + len(line)
                self._rows[self._row] = row[: self._column].ljust(self._column) + line + row[end:]
                self._column = end
                if end > LONGEST_ROW:
                    self._settle_all()

    def _obey(self, control: str) -> None:
        row, column = self._row, self._column
        number = int(control[2:-1] or 0)
        count = max(number, 1)
        match control[-1]:
            case "\r":
                self._column = 0
            case "\b" | "D":
                self._move(row, column - count)
            case "C":
                self._move(row, column + count)
            case "G":
                self._move(row, count - 1)
            case "A" | "F":
                self.reach = min(HEIGHT, max(self.reach, len(self._rows) - 1 - row + count))
                self._move(row - count, column if control[-1] == "A" else 0)
            case "B" | "E":
                self._move(row + min(count, HEIGHT), column if control[-1] == "B" else 0)
            case "K" if number == 1:
                self._rows[row] = " " * (column + 1) + self._rows[row][column + 1 :]
            case "K":
                self._rows[row] = "" if number else self._rows[row][:column]
            case "J" if number == 0:
                self._rows[row:] = [self._rows[row][:column]]

    def _move(self, row: int, column: int) -> None:
        self._row = max(row, 0)
        self._rows += [""] * (self._row + 1 - len(self._rows))
        self._column = max(0, min(column, max(len(self._rows[self._row]), _WIDTH)))
        self._settle(len(self._rows) - HEIGHT - 1)

    def _settle(self, count: int) -> None:
        if count > 0:
            self._settled += [f"{row}\n" for row in self._rows[:count]]
            del self._rows[:count]
            self._row -= count

    def _settle_all(self) -> None:
        self._settled.append("\n".join(self._rows))
        self._rows, self._row, self._column = [""], 0, 0
