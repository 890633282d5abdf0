"""Start this program again in place. It keeps its pid, its children, and the descriptors that we name."""

import os
import sys
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from typing import Any, NoReturn

from qinglong.footprint import HANDOVER_VARIABLE
from qinglong.process.table import read_proc


def restart(state: object, descriptors: Iterable[int]) -> NoReturn:
    """`take_state` gives the new program a copy of `state`. If this raises, nothing has changed.

    The state holds secrets. It travels in sockets, because a job could open a pipe or a file of ours through /proc.
    """
    import pickle
    import socket

    kept = list(descriptors)
    unsent, carriers = memoryview(pickle.dumps((kept, read_proc("self/comm"), state))), []
    with ExitStack() as undo:
        while unsent:
            # Nobody reads yet, so each takes only what fits into its buffer.
            sender, carrier = socket.socketpair()
            carriers.append(undo.enter_context(carrier).fileno())
            with sender:
                unsent = unsent[sender.send(unsent, socket.MSG_DONTWAIT) :]
        for descriptor in kept + carriers:
            os.set_inheritable(descriptor, True)
            undo.callback(os.set_inheritable, descriptor, False)
        environment = os.environ | {HANDOVER_VARIABLE: " ".join(map(str, carriers))}
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], environment)


def take_state() -> Any:
    # The module `pickle` adds a second implementation in Python, which we would carry for good.
    from _pickle import loads

    content = b""
    for carrier in os.environ.pop(HANDOVER_VARIABLE).split():
        with open(int(carrier), "rb") as file:
            content += file.read()
    kept, name, state = loads(content)
    # The exec has named us after Python, and some init scripts find a service by its name.
    with suppress(OSError), open("/proc/self/comm", "wb") as file:
        file.write(name.rstrip(b"\n"))
    for descriptor in kept:
        os.set_inheritable(descriptor, False)
    return state
