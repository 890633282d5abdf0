"""The system calls that would lead around the limits on files: sockets, signals, modes and other processes' limits."""

import errno
import os
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from qinglong.process.sandbox import bpf
from qinglong.process.sandbox.bpf import Argument, Rule
from qinglong.process.sandbox.kernel import Architecture, architecture
from qinglong.process.table import RLIMIT_LOCKS

_DENIED, _FORBIDDEN = bpf.fail_with(errno.EACCES), bpf.fail_with(errno.EPERM)
# Programs take these two for an older kernel or a plainer file system, and do without.
_ABSENT, _UNSUPPORTED = bpf.fail_with(errno.ENOSYS), bpf.fail_with(errno.EOPNOTSUPP)
_INET, _INET6, _NETLINK = 2, 10, 16
_SOCKET_TYPE_BITS, _SEQPACKET = 0xF, 5


class Limits(NamedTuple):
    has_network: bool
    #: Its user owns files outside the sandbox, and Landlock does not limit chmod.
    guards_modes: bool
    guards_ports: bool
    #: Landlock before version 3 does not limit truncate.
    forbids_truncate: bool


def restrict(limits: Limits, protected_pids: Sequence[int]) -> int | None:
    """Returns the filter's listener. There is none before Linux 5.0, or under a filter that has one already."""
    known = architecture()
    assert known
    calls = ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo") if protected_pids else ()
    signals = bpf.assemble(known, (Rule(call, _FORBIDDEN, [Argument(0, protected_pids)]) for call in calls))
    try:
        return bpf.install(_program(limits, bpf.ASK_THE_SERVICE) + signals, bpf.NEW_LISTENER)
    except OSError as error:
        if error.errno not in (errno.EBUSY, errno.EINVAL) or limits.guards_ports:
            raise
    bpf.install(_program(limits, _FORBIDDEN) + signals)
    return None


@cache
def _program(limits: Limits, guarded: int) -> bytes:
    known = architecture()
    assert known
    rules = (*_socket_rules(known, limits, guarded), *_file_rules(limits, guarded), *_process_rules(known))
    return bpf.opening(known, _ABSENT) + bpf.assemble(known, rules)


def _socket_rules(known: Architecture, limits: Limits, guarded: int) -> Iterator[Rule]:
    stream = 2 if known.is_mips else 1
    families = (_INET, _INET6, _NETLINK) if limits.has_network else (_NETLINK,)
    yield Rule("socket", _DENIED, [Argument(0, families, is_among=False)])
    # One end of a datagram pair could still send to any path.
    yield Rule("socketpair", _DENIED, [Argument(1, (stream, _SEQPACKET), is_among=False, mask=_SOCKET_TYPE_BITS)])
    # Both do the work of other calls, with arguments that a filter cannot see.
    yield Rule("socketcall", _ABSENT)
    yield Rule("io_uring_setup", _ABSENT)
    if limits.guards_ports:
        yield Rule("socket", guarded, [Argument(1, [stream], mask=_SOCKET_TYPE_BITS)])
        yield Rule("connect", guarded)


def _file_rules(limits: Limits, guarded: int) -> Iterator[Rule]:
    # Landlock lets anything be opened for neither reading nor writing, and old versions let a reader truncate.
    neither, truncating_reader = os.O_WRONLY | os.O_RDWR, os.O_RDONLY | os.O_TRUNC
    unchecked = (neither, neither | os.O_TRUNC, truncating_reader)
    yield Rule("open", _DENIED, [Argument(1, unchecked, mask=neither | os.O_TRUNC)])
    yield Rule("openat", _DENIED, [Argument(2, unchecked, mask=neither | os.O_TRUNC)])
    yield Rule("openat2", _ABSENT)
    # An access control list is an extended attribute.
    for call in ("setxattr", "removexattr"):
        yield from (Rule(name, _UNSUPPORTED) for name in (call, f"l{call}", f"f{call}", f"{call}at"))
    if limits.forbids_truncate:
        yield from (Rule(call, _DENIED) for call in ("truncate", "truncate64"))
    if limits.guards_modes:
        yield from (Rule(call, guarded) for call in ("chmod", "fchmod", "fchmodat"))
        yield Rule("fchmodat2", _ABSENT)


def _process_rules(known: Architecture) -> Iterator[Rule]:
    yield from (Rule(call, _ABSENT) for call in ("add_key", "request_key", "keyctl", "pidfd_send_signal"))
    # A listener of its own could answer in our place once we are gone.
    yield Rule("seccomp", _FORBIDDEN, [Argument(1, [bpf.NEW_LISTENER], mask=bpf.NEW_LISTENER)])
    # It may not set another process's limits, or shed the one by which we find it.
    yield Rule("setrlimit", _FORBIDDEN, [Argument(0, [RLIMIT_LOCKS])])
    for half in (False, True):
        sets_a_limit = Argument(2, [0], is_among=False, upper_half=half)
        yield Rule("prlimit64", _FORBIDDEN, [sets_a_limit, Argument(0, [0], is_among=False)])
        yield Rule("prlimit64", _FORBIDDEN, [sets_a_limit, Argument(1, [RLIMIT_LOCKS])])
    # F_SETOWN and F_SETOWN_EX, then FIOSETOWN and SIOCSPGRP: each has the kernel send SIGIO to any process.
    commands, requests = ((24, 15), (0x8004667C, 0x80047308)) if known.is_mips else ((8, 15), (0x8901, 0x8902))
    yield from (Rule(call, _FORBIDDEN, [Argument(1, commands)]) for call in ("fcntl", "fcntl64"))
    yield Rule("ioctl", _FORBIDDEN, [Argument(1, requests)])
