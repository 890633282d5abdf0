"""A command on a real pseudo-terminal."""

import fcntl
import os
import re
import struct
import subprocess
import termios
from contextlib import contextmanager, suppress

from tests.support.site import QINGLONG
from tests.support.waiting import wait_for


class Terminal:
    def __init__(self, process, master):
        self.process, self._master, self._bytes = process, master, b""

    @property
    def text(self):
        with suppress(OSError):
            while chunk := os.read(self._master, 65536):
                self._bytes += chunk
        return self._bytes.decode(errors="replace").replace("\r\n", "\n")

    def expect(self, words):
        wait_for(lambda: words in self.text, lambda: f"{words!r} in {self.text!r}")

    def type(self, keys):
        os.set_blocking(self._master, True)
        os.write(self._master, keys)
        os.set_blocking(self._master, False)

    def finish(self, code=0):
        wait_for(lambda: (self.text, self.process.poll())[1] is not None, lambda: f"the end of {self.text!r}")
        assert self.process.returncode == code, self.text
        return self.text


@contextmanager
def terminal(site, *words, columns=100, env=None):
    master, slave = os.openpty()
    os.set_blocking(master, False)
    fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", 24, columns, 0, 0))
    env = site.env | {"TERM": "xterm", "NO_COLOR": "", "LC_ALL": "C.UTF-8"} | (env or {})
    process = subprocess.Popen([*QINGLONG, *words], env=env, cwd=site.root, stdin=slave, stdout=slave, stderr=slave)
    os.close(slave)
    try:
        yield Terminal(process, master)
    finally:
        process.kill()
        process.wait()
        os.close(master)


def on_terminal(site, *words, code=0, **options):
    with terminal(site, *words, **options) as session:
        return session.finish(code)


def without_colour(text):
    return re.sub(r"\x1b\[[0-9]*m", "", text)
