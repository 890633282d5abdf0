"""The part of `serve` that runs for good. It loads nothing that reads a command line."""

import time
from contextlib import closing

from qinglong.cli.output.terminal import local_time, note
from qinglong.footprint import forget_build_settings
from qinglong.installation import Installation
from qinglong.settings import Settings


def serve(settings: Settings) -> int:
    forget_build_settings()
    from qinglong import service

    with closing(Installation(settings)) as installation:
        service.serve(installation, _report)
    return 0


def resume() -> int:
    """In the place of `serve`, in a server that has started again in place."""
    from qinglong import service

    service.resume(_report)
    return 0


def _report(message: str) -> None:
    note(f"{local_time(time.time_ns() // 1_000_000)} {message}")
