"""Notice when an upgrade has replaced the files that this process was started from."""

import os
import sys
from binascii import crc32

import qinglong
from qinglong.model.errors import QinglongError


class Program:
    """Like Python's own cache of bytecode, it goes by each file's size and time."""

    def __init__(self) -> None:
        self._code, self._python = _code_stamp(), _stamp(sys.executable)

    def check_code(self) -> None:
        """Before more of our code is loaded: modules of two versions must not meet in one process."""
        if _code_stamp() != self._code:
            raise _replaced("qinglong's files have")

    def check_all(self) -> None:
        """Before starting again: the same program must come up."""
        self.check_code()
        if _stamp(sys.executable) != self._python:
            raise _replaced("Python has")
        for name, module in list(sys.modules.items()):
            if (path := getattr(module, "__dict__", {}).get("__file__")) and not os.path.exists(path):
                raise _replaced(f"The module {name} has")


def _replaced(what: str) -> QinglongError:
    return QinglongError(f"{what} been replaced or removed since the server started. Restart it.", "restart_needed")


def _code_stamp() -> int:
    stamp = 0
    for folder, subfolders, names in os.walk(qinglong.__path__[0]):
        subfolders[:] = sorted(set(subfolders) - {"__pycache__", "console"})
        for name in sorted(names):
            if name.endswith((".py", ".pyc")):
                stamp = crc32(ascii((name, _stamp(f"{folder}/{name}"))).encode(), stamp)
    return stamp


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns
