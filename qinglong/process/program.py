"""Notice when an upgrade has replaced the files that this process was started from."""

import os
import sys
from binascii import crc32
from collections.abc import Iterator

import qinglong
from qinglong.model.errors import QinglongError


class Program:
    """Like Python's own cache of bytecode, it goes by each file's size and time."""

    def __init__(self) -> None:
        self._code = _code_stamp()
        #: What else a start reads: Python, the script that it runs, and our dependencies.
        self._others = {path: _stamp(path) for path in (sys.executable, *_files_of_other_packages())}

    def check_code(self) -> None:
        """Before more of our code is loaded: modules of two versions must not meet in one process."""
        if _code_stamp() != self._code:
            raise _replaced("qinglong's files have")

    def check_all(self) -> None:
        """Before starting again: the same program must come up."""
        self.check_code()
        for path, stamp in self._others.items():
            if _stamp(path) != stamp:
                raise _replaced(f"{path} has")
        if (search_path := os.environ.get("PYTHONPATH")) and not all(map(os.path.isabs, search_path.split(":"))):
            # Python would not start if this fails, as it does in a folder that has been deleted.
            os.getcwd()
        for name, path in _loaded_modules():
            if not os.path.exists(path):
                raise _replaced(f"The module {name} has")


def _loaded_modules() -> Iterator[tuple[str, str]]:
    for name, module in list(sys.modules.items()):
        if path := getattr(module, "__dict__", {}).get("__file__"):
            yield name, path


def _files_of_other_packages() -> Iterator[str]:
    for name, path in _loaded_modules():
        if (package := name.partition(".")[0]) != "qinglong" and package not in sys.stdlib_module_names:
            yield path


def _replaced(what: str) -> QinglongError:
    return QinglongError(f"{what} been replaced or removed since the server started. Restart it.", "restart_needed")


def _code_stamp() -> int:
    stamp = 0
    for folder, subfolders, names in os.walk(qinglong.__path__[0], onerror=_raise_unless_missing):
        subfolders[:] = sorted(set(subfolders) - {"__pycache__", "console"})
        for name in sorted(names):
            if name.endswith((".py", ".pyc")):
                stamp = crc32(ascii((name, _stamp(f"{folder}/{name}"))).encode(), stamp)
    return stamp


def _raise_unless_missing(error: OSError) -> None:
    """A shortage of descriptors is no upgrade."""
    if not isinstance(error, FileNotFoundError):
        raise QinglongError(f"qinglong's own files cannot be read: {error.strerror}.", "cannot_wake")


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns
