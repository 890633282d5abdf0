"""The listening socket: HOST:PORT, [IPV6]:PORT or unix:PATH.

Like the lobby, it does without the module `socket`, which would add 300 KiB to a server that is asleep.
"""

import _socket as socket
import errno
import os
import re
import stat
from contextlib import closing, suppress
from typing import Any

from qinglong.model.errors import InputError, QinglongError

_BACKLOG = 1024


class Listener:
    def __init__(self, listen: str) -> None:
        self._path = self._inode = None
        try:
            if listen.startswith("unix:/") or re.fullmatch("unix:(?![0-9]*$).*", listen):
                self._path = os.path.abspath(listen.removeprefix("unix:"))
                self.socket = _bind_unix(self._path)
                self._inode = os.stat(self._path).st_ino
                self.address = f"unix:{self._path}"
            else:
                self.socket = _bind_tcp(listen)
                host, port = self.socket.getsockname()[:2]
                self.address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        except OSError as error:
            raise _cannot_listen(listen, error) from None

    def __getstate__(self) -> dict[str, Any]:
        """For a restart in place, which keeps the descriptor open."""
        return vars(self) | {"socket": self.socket.fileno()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, socket=socket.socket(fileno=state["socket"]))

    def close(self) -> None:
        # The file goes first, and only if it is still ours: once we stop listening, a successor may replace it.
        with suppress(OSError):
            if self._path and os.stat(self._path).st_ino == self._inode:
                os.unlink(self._path)
        self.socket.close()


def _bind_tcp(listen: str) -> socket.socket:
    match = re.fullmatch(r"(?:\[([!-~]+)]|([\w.-]+)):([0-9]{1,5})", listen, re.ASCII)
    if not match or int(match[3]) > 65535:
        raise InputError(f"Cannot listen on {listen!r}: write HOST:PORT, [IPV6]:PORT or unix:PATH.", "invalid_listen")
    # As bytes, the host does not load the IDNA codec and its Unicode tables.
    found = socket.getaddrinfo((match[1] or match[2]).encode(), int(match[3]), type=socket.SOCK_STREAM)
    family, _, _, _, address = min(found, key=lambda each: each[0])
    listening = socket.socket(family)
    try:
        listening.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if family == socket.AF_INET6:
            listening.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, address[0] != "::")
        listening.bind(address)
        listening.listen(_BACKLOG)
    except OSError:
        listening.close()
        raise
    return listening


def _bind_unix(path: str) -> socket.socket:
    _remove_if_stale(path)
    listening = socket.socket(socket.AF_UNIX)
    try:
        listening.bind(path)
        # Nobody can connect before `listen`, so the mode holds from the start. The group is for a proxy.
        os.chmod(path, 0o660)
        listening.listen(_BACKLOG)
    except OSError:
        listening.close()
        raise
    return listening


def _remove_if_stale(path: str) -> None:
    if not os.path.lexists(path):
        return
    if not stat.S_ISSOCK(os.lstat(path).st_mode):
        raise OSError(errno.ENOTSOCK, "a file that is not a socket is in the way")
    with closing(socket.socket(socket.AF_UNIX)) as probe:
        probe.setblocking(False)
        if probe.connect_ex(path) == errno.ECONNREFUSED:
            os.unlink(path)


def _cannot_listen(listen: str, error: OSError) -> QinglongError:
    if error.errno == errno.EADDRINUSE:
        problem = "the address is in use. Stop what holds it (another 'qinglong serve'?), or choose"
    else:
        problem = f"{error.strerror or error}. Choose"
    return QinglongError(f"Cannot listen on {listen}: {problem} another address with --listen.", "cannot_listen")
