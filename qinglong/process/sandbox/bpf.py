"""Assemble and install a seccomp filter. See seccomp(2)."""

import struct
import sys
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from qinglong.process.sandbox.kernel import Architecture, address_of, syscall

LOAD_WORD, LOAD_HALF_WORD, AND, JUMP_IF_EQUAL, JUMP_IF_AT_LEAST, RETURN = 0x20, 0x28, 0x54, 0x15, 0x35, 0x06
ALLOW, ASK_THE_SERVICE = 0x7FFF0000, 0x7FC00000
NEW_LISTENER = 8
_SET_MODE_FILTER = 1
_ALL_BITS = 0xFFFFFFFF
# On x86-64, the calls of the x32 ABI carry this bit.
_X32 = 0x40000000


def fail_with(error: int) -> int:
    return 0x00050000 | error


class Argument(NamedTuple):
    """A test of 32 bits of one argument."""

    position: int
    values: Sequence[int]
    is_among: bool = True
    mask: int = _ALL_BITS
    upper_half: bool = False


class Rule(NamedTuple):
    """Applies if all of its tests pass. The first that applies decides, and with none the call is allowed."""

    call: str
    action: int
    tests: Sequence[Argument] = ()


def instruction(code: int, value: int, if_true: int = 0, if_false: int = 0) -> bytes:
    """A jump counts the instructions that it skips."""
    return struct.pack("=HBBI", code, if_true, if_false, value & _ALL_BITS)


_LOAD_NUMBER = instruction(LOAD_WORD, 0)


def opening(architecture: Architecture, for_other_architectures: int) -> bytes:
    """Comes first: another architecture has other numbers, which no rule would catch."""
    return b"".join(
        (
            instruction(LOAD_WORD, 4),
            instruction(JUMP_IF_EQUAL, architecture.audit_value, if_false=2),
            _LOAD_NUMBER,
            instruction(JUMP_IF_AT_LEAST, _X32, if_false=1),
            instruction(RETURN, for_other_architectures),
        )
    )


def assemble(architecture: Architecture, rules: Iterable[Rule]) -> bytes:
    """Expects the call's number in the accumulator, and leaves it there."""
    program = []
    for rule in rules:
        if rule.call not in architecture.numbers:
            continue
        body = [instruction(RETURN, rule.action)]
        for test in reversed(rule.tests):
            body = _test(test, len(body)) + body
        if rule.tests:
            body.append(_LOAD_NUMBER)
        program += [instruction(JUMP_IF_EQUAL, architecture.numbers[rule.call], if_false=len(body)), *body]
    return b"".join(program)


def _test(test: Argument, rest: int) -> list[bytes]:
    """Goes on if the test passes. If not, skips the `rest` of its rule."""
    comes_second = test.upper_half == (sys.byteorder == "little")
    code = [instruction(LOAD_WORD, 16 + 8 * test.position + (4 if comes_second else 0))]
    if test.mask != _ALL_BITS:
        code.append(instruction(AND, test.mask))
    for index, value in enumerate(test.values):
        later = len(test.values) - index - 1
        if test.is_among:
            code.append(instruction(JUMP_IF_EQUAL, value, if_true=later, if_false=0 if later else rest))
        else:
            code.append(instruction(JUMP_IF_EQUAL, value, if_true=later + rest))
    return code


def describe_program(program: bytes) -> bytes:
    """The kernel's struct sock_fprog. It points at `program`, which the caller must keep."""
    return struct.pack("@HP", len(program) // 8, address_of(program))


def install(program: bytes, flags: int = 0) -> int:
    """On the calling thread. With NEW_LISTENER, returns the descriptor on which the filter asks its questions."""
    program += instruction(RETURN, ALLOW)
    return syscall("seccomp", _SET_MODE_FILTER, flags, describe_program(program))
