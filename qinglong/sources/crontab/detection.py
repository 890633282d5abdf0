"""Tell a crontab's dialect from its content, or ask. Its path can confirm what the content says, and no more."""

import os
import pwd
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from qinglong.model.errors import InputError
from qinglong.model.schedule import normalise
from qinglong.sources.crontab.busybox import busybox_reading
from qinglong.sources.crontab.commands import is_shell_word_or_wrapper
from qinglong.sources.crontab.dialects import ANACRON_LINE, Dialect, debian_command, has_seven_fields, split_fields
from qinglong.sources.crontab.lines import JobLine

# What the distributions write at the top of these files.
_HEADINGS = {
    "system-wide crontab": Dialect.SYSTEM,
    "introduce tasks to be run by cron": Dialect.DEBIAN,
    "edit the master and reinstall": Dialect.DEBIAN,
    "configuration file for anacron": Dialect.ANACRON,
}


def detect_dialect(text: str, jobs: Sequence[JobLine], paths: Sequence[str]) -> Dialect:
    if heading := next((heading for heading in _HEADINGS if heading in text), None):
        return _HEADINGS[heading]
    split = {}
    for job in jobs:
        # A line that cannot be read is reported later.
        with suppress(InputError):
            split[job.number] = split_fields(job.text)
    is_cron = any(len(fields) == 5 or not re.match(r"[0-9]+\s", rest) for fields, rest in split.values())
    if not is_cron and any(ANACRON_LINE.fullmatch(job.text) for job in jobs):
        return Dialect.ANACRON
    if any(has_seven_fields(*parts) for parts in split.values()):
        return Dialect.SUPERCRONIC
    is_busybox_path = any(re.search("/etc/crontabs/[^/]+$", path) for path in paths)
    if is_busybox_path and os.path.realpath(shutil.which("crond") or "crond").endswith("/busybox"):
        return Dialect.BUSYBOX
    is_system_path = any(re.search(r"/etc/crontab$|/cron\.d/[^/]+$", path) for path in paths)
    if _has_user_column({number: rest for number, (_, rest) in split.items()}, is_system_path):
        return Dialect.SYSTEM
    # Only cronie has random ranges.
    if not any("~" in field for fields, _ in split.values() for field in fields):
        for number, (fields, rest) in split.items():
            _require_one_reading(number, fields, rest, is_busybox_path)
    return Dialect.DEBIAN


def _has_user_column(commands: dict[int, str], is_system_path: bool) -> bool:
    """Raises where it may have one. `commands` holds what follows the time fields, by line."""
    columns = {number: re.match(r"([a-z_][\w-]*+)\s++(\S)", rest) for number, rest in commands.items()}
    words = {column[1] for column in columns.values() if column}
    programs = {word for word in words if is_shell_word_or_wrapper(word) or shutil.which(word)}
    users = words & {"root", "www-data", *(user.pw_name for user in pwd.getpwall())}
    if is_system_path and columns and all(column and column[1] in users - programs for column in columns.values()):
        return True
    # A file from another machine names users that this one lacks.
    all_like_users = all(column and column[1] not in programs and column[2] != "-" for column in columns.values())
    doubtful = users if is_system_path else users - programs
    for number, column in columns.items():
        if column and (column[1] in doubtful or all_like_users):
            _ask(number, f"'{column[1][:40]}' may be a user or a command")
    return False


def _require_one_reading(number: int, fields: list[str], rest: str, is_busybox_path: bool) -> None:
    try:
        schedule = normalise(" ".join(fields))
    except InputError:
        return
    if debian_command(rest) != (rest, None):
        _ask(number, "Debian's cron gives % and \\ in a command a meaning, and BusyBox and supercronic do not")
    if busybox_reading(schedule) != schedule:
        _ask(number, f"Debian's cron and BusyBox fire '{schedule}' at different times")
    if is_busybox_path:
        _ask(number, "the path looks like BusyBox's, which unlike Debian's cron does not start a job that still runs")


def _ask(number: int, doubt: str) -> NoReturn:
    raise InputError(
        f"Line {number}: {doubt}. Say where the crontab comes from: --dialect debian (a user's crontab on most Linux "
        "systems), --dialect system (with a user column), --dialect busybox (OpenWrt, Alpine) or --dialect supercronic."
    )
