"""The system calls that Python does not offer, and their numbers on each kind of CPU."""

import ctypes
import os
import sys
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

# Unlike CDLL it keeps the GIL. These calls are short, and taking the GIL back after each would cost more than they do.
_libc = ctypes.PyDLL(None, use_errno=True)

# One column for each of x86-64; arm64, RISC-V and LoongArch; 32-bit ARM; 32-bit x86; 32-bit MIPS, less its 4000.
_NUMBERS = {
    "add_key": (248, 217, 309, 286, 280),
    "chmod": (90, None, 15, 15, 15),
    "connect": (42, 203, 283, 362, 170),
    "fchmod": (91, 52, 94, 94, 94),
    "fchmodat": (268, 53, 333, 306, 299),
    "fcntl": (72, 25, 55, 55, 55),
    "fcntl64": (None, None, 221, 221, 220),
    "fremovexattr": (199, 16, 237, 237, 235),
    "fsetxattr": (190, 7, 228, 228, 226),
    "ioctl": (16, 29, 54, 54, 54),
    "keyctl": (250, 219, 311, 288, 282),
    "kill": (62, 129, 37, 37, 37),
    "lremovexattr": (198, 15, 236, 236, 234),
    "lsetxattr": (189, 6, 227, 227, 225),
    "open": (2, None, 5, 5, 5),
    "openat": (257, 56, 322, 295, 288),
    "prlimit64": (302, 261, 369, 340, 338),
    "removexattr": (197, 14, 235, 235, 233),
    "request_key": (249, 218, 310, 287, 281),
    "rt_sigqueueinfo": (129, 138, 178, 178, 198),
    "rt_tgsigqueueinfo": (297, 240, 363, 335, 332),
    "seccomp": (317, 277, 383, 354, 352),
    "setgroups32": (116, 159, 206, 206, 81),
    "setresgid32": (119, 149, 210, 210, 190),
    "setresuid32": (117, 147, 208, 208, 185),
    "setrlimit": (160, 164, 75, 75, 75),
    "setxattr": (188, 5, 226, 226, 224),
    "socket": (41, 198, 281, 359, 183),
    "socketcall": (None, None, None, 102, 102),
    "socketpair": (53, 199, 288, 360, 184),
    "tgkill": (234, 131, 268, 270, 266),
    "tkill": (200, 130, 238, 238, 236),
    "truncate": (76, 45, 92, 92, 92),
    "truncate64": (None, None, 193, 193, 211),
}
# Newer calls have one number everywhere.
_SHARED_NUMBERS = {
    "pidfd_send_signal": 424,
    "io_uring_setup": 425,
    "openat2": 437,
    "landlock_create_ruleset": 444,
    "landlock_add_rule": 445,
    "landlock_restrict_self": 446,
    "fchmodat2": 452,
    "setxattrat": 463,
    "removexattrat": 466,
}
_MIPS = 8
# By the machine that an ELF header names, and whether the program is a 64-bit one.
_COLUMNS = {(62, True): 0, (183, True): 1, (243, True): 1, (258, True): 1, (40, False): 2, (3, False): 3, (8, False): 4}


class Architecture(NamedTuple):
    #: What seccomp calls it.
    audit_value: int
    numbers: dict[str, int]
    is_mips: bool


def architecture_of(machine: int, is_64_bit: bool, is_little_endian: bool) -> Architecture | None:
    if (column := _COLUMNS.get((machine, is_64_bit))) is None:
        return None
    numbers = {name: number for name, row in _NUMBERS.items() if (number := row[column]) is not None}
    base = 4000 if machine == _MIPS else 0
    return Architecture(
        audit_value=machine | (0x80000000 if is_64_bit else 0) | (0x40000000 if is_little_endian else 0),
        numbers={name: base + number for name, number in (numbers | _SHARED_NUMBERS).items()},
        is_mips=machine == _MIPS,
    )


@cache
def architecture() -> Architecture | None:
    """That of this Python, which may be 32-bit on a 64-bit kernel. None if we do not know its system calls."""
    with open("/proc/self/exe", "rb") as program:
        header = program.read(20)
    return architecture_of(int.from_bytes(header[18:20], sys.byteorder), header[4] == 2, sys.byteorder == "little")


def call(function: str, *arguments: int | bytes | None) -> int:
    """A function of the C library. Bytes are passed as a pointer to them."""
    converted = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    result: int = getattr(_libc, function)(*converted)
    if result == -1:
        raise _last_error()
    return result


def syscall(name: str, *arguments: int | bytes | None) -> int:
    """Acts on the calling thread alone, also where the C library would act on all."""
    known = architecture()
    assert known
    return call("syscall", known.numbers[name], *arguments)


def bound_syscall(name: str, *leading: int) -> Callable[[bytes], None]:
    """For a call that is made many times, with a pointer and a zero last: it converts the other arguments only once."""
    known = architecture()
    assert known
    function = partial(_libc.syscall, *map(ctypes.c_long, (known.numbers[name], *leading)))

    def make_call(pointed_at: bytes) -> None:
        if function(pointed_at, None) == -1:
            raise _last_error()

    return make_call


def _last_error() -> OSError:
    return OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def prctl(option: int, first: int, second: int = 0) -> None:
    call("prctl", option, first, second, 0, 0)


def address_of(data: bytes) -> int:
    """Valid for as long as the caller keeps `data`."""
    return ctypes.c_void_p.from_buffer(ctypes.c_char_p(data)).value or 0
