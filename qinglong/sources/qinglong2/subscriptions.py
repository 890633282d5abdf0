"""Turn a row of QingLong 2's Subscriptions table into a subscription, and the task that syncs it."""

import os
import re
import shlex
from collections.abc import Collection, Mapping
from itertools import count
from typing import NamedTuple
from urllib.parse import unquote

from qinglong.control.subscriptions import sync_table
from qinglong.model.errors import InputError
from qinglong.model.packages import PackageList
from qinglong.model.schedule import BOOT, normalise
from qinglong.model.subscription import (
    Kind,
    SubscriptionSettings,
    default_name,
    folder_name,
    own_credential,
    shown_url,
)
from qinglong.model.task import PANEL
from qinglong.model.text import one_line
from qinglong.sources.plan import EntryKind, Plan, PlannedTask, plain_variable
from qinglong.sources.qinglong2.database import PanelRow
from qinglong.sources.qinglong2.dependencies import shown
from qinglong.sources.subscription import request

_RESERVED_NAMES = ("crontab", PANEL, "packages")
_MINUTES = {"seconds": 1 / 60, "minutes": 1, "hours": 60, "days": 1440}


class PanelSubscription(NamedTuple):
    name: str
    settings: SubscriptionSettings
    #: Within the panel's scripts/: its folder, or its one file. Empty if the source has none.
    copy: str

    @property
    def file_name(self) -> str:
        """What a sync calls a single script."""
        return os.path.basename(unquote(shown_url(self.settings.url).partition("#")[0]))


class KnownNames(NamedTuple):
    #: Ids of the project's tasks, which no new subscription may take.
    taken: Collection[str] = ()
    #: What earlier imports called their subscriptions, by URL and branch.
    given: Mapping[tuple[str, str], str] = {}


def describe(row: PanelRow) -> str:
    address = re.sub(r"^[^/]*@|[?#].*", "", shown(row.text("url")))
    return f"subscription {one_line(row.text('name') or row.text('alias'), 60)} ({address})"


class SubscriptionMaker:
    def __init__(
        self, plan: Plan, known: KnownNames, base: SubscriptionSettings, config: Mapping[str, str], zone: str
    ) -> None:
        """`base` has the settings that all of the panel's subscriptions share."""
        self._plan, self._known, self._base, self._config, self._zone = plan, known, base, config, zone
        self.made: list[PanelSubscription] = []

    def add(self, row: PanelRow, scripts: Collection[str], own_scripts: Collection[str]) -> None:
        """`scripts` are all the source's files and folders, and `own_scripts` those that the row's tasks run."""
        notes: list[str] = []
        try:
            settings, login = self._settings(row, notes)
            name = self._name(settings)
            settings = settings._replace(credential=own_credential(name) if login else "")
            request.check(settings)
            if any(each.name == name for each in self.made):
                raise InputError("another subscription has the same URL and branch.")
        except InputError as error:
            return self._plan.leave(EntryKind.OTHER, describe(row), error.message)
        if login:
            self._plan.credentials.append(plain_variable(f"login of {describe(row)}", settings.credential, login))
        if row.text("sub_before").strip() or row.text("sub_after").strip():
            notes.append("its commands before and after a sync are left out.")
        table = sync_table(name, settings) | {"timezone": self._zone}
        table["schedule"] = _schedule(row, table["schedule"], notes)
        planned = PlannedTask(
            source=describe(row),
            stem=name,
            marks=(f"subscription {name}",) * 3,
            table=table,
            was_on=not row.number("is_disabled"),
            differences=tuple(notes),
        )
        self._plan.tasks.append(planned)
        if planned.was_on or settings.pip or settings.npm:
            self._plan.commands.append(f"sync {name}")
        copy = next((path for path in _places(row, settings, own_scripts) if self._is_free(path, scripts)), "")
        return self.made.append(PanelSubscription(name=name, settings=settings, copy=copy))

    def _is_free(self, path: str, scripts: Collection[str]) -> bool:
        return bool(path) and "/" not in path and path in scripts and all(each.copy != path for each in self.made)

    def _settings(self, row: PanelRow, notes: list[str]) -> tuple[SubscriptionSettings, str]:
        """Also returns the login. The panel itself makes a `ql` line of the row."""
        proxy = row.text("proxy").strip()
        if "@" in proxy:
            notes.append("its proxy has a password, so it is left out. Set HTTPS_PROXY for the service.")
            proxy = ""
        switches = [str(row.number(column, 1) != 0) for column in ("autoaddcron", "autodelcron")]
        if row.text("type") == "file":
            words = ["raw", row.text("url"), proxy, *switches]
        else:
            columns = map(row.text, ("url", "whitelist", "blacklist", "dependences", "branch"))
            extensions = row.text("extensions") or self._config.get("RepoFileExtensions", "")
            words = ["repo", *columns, extensions, proxy, *switches]
        pasted = request.read_source(f"ql {shlex.join(words)}")
        option = row.json("pull_option") if row.text("type") == "private-repo" else None
        match option:
            case {"private_key": str(key)} if key.strip() and not pasted.fields["url"].startswith("http"):
                login = key
            case {"username": str(user), "password": str(password)} if password:
                login = f"{user}:{password}"
            case _:
                login = pasted.login
        return self._base._replace(**pasted.fields), login

    def _name(self, settings: SubscriptionSettings) -> str:
        for each in self.made:
            if (each.settings.url, each.settings.branch) == (settings.url, settings.branch):
                return each.name
        if name := self._known.given.get((settings.url, settings.branch)):
            return name
        stem = default_name(settings)[:44] or "subscription"
        taken = {*_RESERVED_NAMES, *self._known.taken, *(each.name for each in self.made)}
        names = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
        return next(name for name in names if name not in taken)


def base_settings(packages: PackageList, is_sandboxed: bool) -> SubscriptionSettings:
    """In the panel, every script had every variable and every package."""
    return SubscriptionSettings(
        url="", secrets=(f"{PANEL}:*",), pip=tuple(packages.pip), npm=tuple(packages.npm), sandbox=is_sandboxed
    )


def _places(row: PanelRow, settings: SubscriptionSettings, own_scripts: Collection[str]) -> list[str]:
    """Where the panel may have put its scripts, the likeliest first."""
    if settings.kind == Kind.SCRIPT:
        extension = os.path.splitext(shown_url(settings.url))[1]
        return [f"raw_{folder_name(settings)}{extension}", *sorted(each for each in own_scripts if each[:4] == "raw_")]
    folders = sorted({script.partition("/")[0] for script in own_scripts if "/" in script})
    return [folder_name(settings), row.text("alias"), *folders]


def _schedule(row: PanelRow, daily: str, notes: list[str]) -> str:
    if row.text("schedule_type") == "interval":
        match row.json("interval_schedule"):
            case {"type": str(unit), "value": int(value) | float(value)} if unit in _MINUTES and 0 < value < 1e6:
                return _every(max(1, round(value * _MINUTES[unit])), daily, notes)
    elif row.text("schedule").strip():
        try:
            if (schedule := normalise(row.text("schedule"))) != BOOT:
                return schedule
        except InputError:
            pass
    notes.append("it has no schedule that can be read, so it is synced daily.")
    return daily


def _every(minutes: int, daily: str, notes: list[str]) -> str:
    minute, hour = daily.split()[:2]
    if minutes < 60:
        schedule, is_exact = f"*/{minutes} * * * *", 60 % minutes == 0
    elif minutes < 1440:
        schedule, is_exact = f"{minute} */{minutes // 60} * * *", minutes % 60 == 0 and 1440 % minutes == 0
    else:
        days = min(minutes // 1440, 31)
        schedule, is_exact = daily if days == 1 else f"{minute} {hour} */{days} * *", minutes == 1440
    if not is_exact:
        notes.append(f"its interval becomes the nearest schedule, '{schedule}'.")
    return schedule
