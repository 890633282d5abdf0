"""The long-lived threads of a server."""

import signal
from collections.abc import Callable
from threading import Thread

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
StartThread = Callable[[str, Callable[[], None]], Thread]


def start_thread(name: str, target: Callable[[], None]) -> Thread:
    """It inherits the stop signals blocked. So when the main thread blocks them too, they wait in the kernel."""
    thread = Thread(target=target, name=name, daemon=True)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        thread.start()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return thread
