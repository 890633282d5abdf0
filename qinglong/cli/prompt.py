"""Asking for a value without showing it."""

import os
import sys
import termios

from qinglong.model.limits import VARIABLE_BYTES


def ask_hidden(question: str) -> bytes:
    """getpass reads in line mode, where Linux drops all past 4,095 bytes without a word. Cookies are longer."""
    terminal = sys.stdin.fileno()
    before, quiet = termios.tcgetattr(terminal), termios.tcgetattr(terminal)
    quiet[3] &= ~(termios.ECHO | termios.ICANON)
    quiet[6][termios.VMIN], quiet[6][termios.VTIME] = 1, 0
    termios.tcsetattr(terminal, termios.TCSAFLUSH, quiet)
    try:
        print(question, end="", file=sys.stderr, flush=True)
        return _edited_line(terminal, erase=before[6][termios.VERASE], kill=before[6][termios.VKILL])
    finally:
        termios.tcsetattr(terminal, termios.TCSAFLUSH, before)
        print(file=sys.stderr)


def _edited_line(terminal: int, erase: bytes, kill: bytes) -> bytes:
    from select import select

    line = bytearray()
    while len(line) <= VARIABLE_BYTES and (key := os.read(terminal, 1)) not in (b"", b"\x04"):
        if key == kill:
            line.clear()
        elif key in (erase, b"\b"):
            # Back over the continuation bytes of UTF-8, to the start of the character.
            while line and line.pop() & 0xC0 == 0x80:
                pass
        else:
            line += key
            # More that follows at once is the rest of a paste, such as a PEM key.
            if key == b"\n" and not select([terminal], [], [], 0.2)[0]:
                break
    return bytes(line)
