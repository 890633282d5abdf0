"""Carry out, for a sandboxed job, the calls that its filter cannot judge. See seccomp_unotify(2).

The job can change an argument after we have read it. So we never check a call and then let it go ahead: we make it.
"""

import errno
import fcntl
import os
import re
import select
import struct
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from qinglong.process.mounts import Mounts, is_within
from qinglong.process.sandbox import bpf
from qinglong.process.sandbox.kernel import architecture

_RECEIVE, _SEND, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40182103
_LET_IT_GO_AHEAD = 1
_AT_FDCWD = -100
_PATH_MAX = 4096
_SO_ATTACH_FILTER, _SO_LOCK_FILTER = 26, 44


class _Request(NamedTuple):
    id: int
    pid: int
    call: str
    arguments: Sequence[int]

    def number(self, position: int) -> int:
        """An argument that is a C int."""
        return int.from_bytes(self.arguments[position].to_bytes(8)[4:], signed=True)

    def memory(self, position: int, size: int) -> bytes:
        with open(f"/proc/{self.pid}/mem", "rb", buffering=0) as memory:
            return os.pread(memory.fileno(), size, self.arguments[position] & (2**63 - 1))


class Guard:
    def __init__(self, listener: int, writable: Sequence[str], closed_ports: Sequence[int], mounts: Mounts) -> None:
        self.listener = listener
        self._writable, self._closed_ports, self._mounts = writable, closed_ports, mounts
        self._poll = select.poll()
        self._poll.register(listener, select.POLLIN)

    def is_unused(self) -> bool:
        """Whether the job's last process has gone. Before Linux 5.8, it never says so."""
        return any(events & select.POLLHUP for _, events in self._poll.poll(0))

    def answer(self) -> None:
        if not any(events & select.POLLIN for _, events in self._poll.poll(0)):
            return
        try:
            received = fcntl.ioctl(self.listener, _RECEIVE, bytes(80))
        except OSError:
            # The caller was interrupted or killed meanwhile.
            return
        request_id, pid, _, number, _, _, *arguments = struct.unpack("=QIIiIQ6Q", received)
        known = architecture()
        assert known
        call = next(name for name, each in known.numbers.items() if each == number)
        request = _Request(id=request_id, pid=pid, call=call, arguments=arguments)
        try:
            {"socket": self._make_socket, "connect": self._screen_connection}.get(call, self._change_mode)(request)
        except OSError as error:
            _reply(self.listener, request, error=error.errno or errno.EPERM)

    def _change_mode(self, request: _Request) -> None:
        path, mode = _target_of(request)
        may_hang = self._mounts.hang_test()
        if not may_hang(path):
            self._change_mode_of(path, mode, request, self.listener)
            return
        listener = os.dup(self.listener)

        def change_then_close() -> None:
            self._change_mode_of(path, mode, request, listener)
            os.close(listener)

        try:
            threading.Thread(target=change_then_close, daemon=True).start()
        except RuntimeError:
            os.close(listener)
            _reply(self.listener, request, error=errno.EAGAIN)

    def _change_mode_of(self, path: str, mode: int, request: _Request, listener: int) -> None:
        try:
            descriptor = os.open(path, os.O_PATH)
            try:
                opened = f"/proc/self/fd/{descriptor}"
                real_path = os.readlink(opened)
                if not any(is_within(real_path, folder) for folder in self._writable):
                    raise PermissionError(errno.EPERM, path)
                # Never set-user-id or set-group-id.
                os.chmod(opened, mode & 0o1777)
            finally:
                os.close(descriptor)
        except OSError as error:
            _reply(listener, request, error=error.errno or errno.EPERM)
        else:
            _reply(listener, request)

    def _make_socket(self, request: _Request) -> None:
        """A TCP socket with a locked filter that drops all that comes from the closed ports, so it cannot connect."""
        import socket

        family, kind, protocol = (request.number(position) for position in range(3))
        if protocol not in (0, socket.IPPROTO_TCP):
            raise OSError(errno.EPROTONOSUPPORT, "Only TCP")
        program = bpf.instruction(bpf.LOAD_HALF_WORD, 0)
        for port in self._closed_ports:
            program += bpf.instruction(bpf.JUMP_IF_EQUAL, port, if_false=1) + bpf.instruction(bpf.RETURN, 0)
        program += bpf.instruction(bpf.RETURN, -1)
        with socket.socket(family, kind, protocol) as made:
            made.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, bpf.describe_program(program))
            made.setsockopt(socket.SOL_SOCKET, _SO_LOCK_FILTER, 1)
            handover = bytearray(struct.pack("=QIIII", request.id, 0, made.fileno(), 0, kind & socket.SOCK_CLOEXEC))
            _reply(self.listener, request, value=fcntl.ioctl(self.listener, _ADD_DESCRIPTOR, handover))

    def _screen_connection(self, request: _Request) -> None:
        """Only so that the job gets an error at once, and not a timeout. It is the socket's filter that stops it."""
        port = None
        with suppress(OSError):
            port = int.from_bytes(request.memory(1, 4)[2:])
        if port in self._closed_ports:
            _reply(self.listener, request, error=errno.EACCES)
        else:
            _reply(self.listener, request, flags=_LET_IT_GO_AHEAD)


def _target_of(request: _Request) -> tuple[str, int]:
    """The file of a chmod, as a path that means the same in our process, and the mode."""
    process = f"/proc/{request.pid}"
    if request.call == "fchmod":
        return f"{process}/fd/{request.number(0)}", request.number(1)
    folder, position = (request.number(0), 1) if request.call == "fchmodat" else (_AT_FDCWD, 0)
    path = os.fsdecode(request.memory(position, _PATH_MAX).partition(b"\0")[0])
    if not path:
        raise FileNotFoundError(errno.ENOENT, path)
    start = f"{process}/cwd" if folder == _AT_FDCWD else f"{process}/fd/{folder}"
    return os.path.join(start, re.sub("^/proc/self/|^/dev/(?=fd/)", f"{process}/", path)), request.number(position + 1)


def _reply(listener: int, request: _Request, value: int = 0, error: int = 0, flags: int = 0) -> None:
    # The caller may be gone.
    with suppress(OSError):
        fcntl.ioctl(listener, _SEND, struct.pack("=QqiI", request.id, value, -error, flags))
