"""Pipes that background processes still hold after their child has ended.

Closing such a pipe would kill the process at its next write, so we read on and discard.
"""

import os
import subprocess
from contextlib import suppress

from qinglong.model.limits import KIB
from qinglong.process.watcher import Watcher

_MOST = 256


class LingeringPipes:
    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        #: Oldest first.
        self._pipes: dict[int, None] = {}

    def descriptors(self) -> list[int]:
        return list(self._pipes)

    def add(self, pipe: int) -> None:
        self._pipes[pipe] = None
        self._watcher.watch(pipe, lambda: self._discard_output(pipe))
        if len(self._pipes) > _MOST:
            self._close(next(iter(self._pipes)))

    def _discard_output(self, pipe: int) -> None:
        with suppress(BlockingIOError):
            if not os.read(pipe, 64 * KIB):
                self._close(pipe)

    def _close(self, pipe: int) -> None:
        del self._pipes[pipe]
        self._watcher.close(pipe)

    def leave_readers(self) -> None:
        """Background processes outlive us too: leave each a reader."""
        for pipe in list(self._pipes):
            self._discard_output(pipe)
        for pipe in self._pipes:
            os.set_blocking(pipe, True)
            with suppress(OSError):
                null = subprocess.DEVNULL
                reader = subprocess.Popen(
                    ["cat"], stdin=pipe, stdout=null, stderr=null, cwd="/", env={}, start_new_session=True
                )
                reader.returncode = 0
