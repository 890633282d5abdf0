"""Settings. A flag beats a QINGLONG_* variable, which beats the settings file, which beats the profile."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import qinglong
from qinglong.model.errors import InputError, StoreError, suggestion
from qinglong.model.limits import GIB, KIB, MIB
from qinglong.model.shapes import ID, NEW_ID, VARIABLE
from qinglong.model.text import DEFAULT_PROJECT
from qinglong.model.units import MINUTE, SECOND, exact_duration, parse_duration, parse_size, rough_size

SETTINGS_FILE = "/etc/qinglong/settings.toml"


class Settings(NamedTuple):
    """The values in force. `SETTINGS`, below, declares where each comes from."""

    data: str
    data_must_exist: bool
    database: str | None
    keys: str
    project: str
    profile: str
    listen: str
    #: Zero: never.
    http_idle_ms: int
    threads: int
    #: Requests that may wait for a thread.
    waiting: int
    max_jobs: int
    max_jobs_given: bool
    pass_env: list[str]
    log_cap: int
    max_storage: int
    labels: list[str]
    node_name: str
    headless: bool
    no_worker: bool
    grace_ms: int
    lease_ms: int
    wait_alert_ms: int
    #: None stands for the host's zone.
    timezone: str | None


PROFILES = {
    "edge": {"threads": 4, "waiting": 12, "max_jobs": 4, "log_cap": 4 * MIB, "max_storage": 64 * MIB},
    "standalone": {"threads": 32, "waiting": 96, "max_jobs": 16, "log_cap": 64 * MIB, "max_storage": 4 * GIB},
    "cluster": {"threads": 32, "waiting": 96, "max_jobs": 16, "log_cap": 64 * MIB, "max_storage": 32 * GIB},
}


def _text(value: object) -> str:
    if not isinstance(value, str) or not value.strip() or not value.strip().isprintable():
        raise InputError("must be one line of text, and not empty.")
    return value.strip()


def _path(value: object) -> str:
    return os.path.expanduser(_text(value))


def _database(value: object) -> str | None:
    """Empty means Local, so that a flag can set aside the file's database. The URL may hold a password."""
    if value != "" and not _text(value).startswith(("postgresql://", "postgres://")):
        raise InputError("must be a URL like postgresql://USER@HOST/NAME. For SQLite, name a folder with --data.")
    return str(value).strip() or None


def _project(value: object) -> str:
    ID.check(project := _text(value), "a project's id")
    return project


def _profile(value: object) -> str:
    if (name := _text(value).lower()) not in PROFILES:
        raise InputError(f"must be one of {', '.join(PROFILES)}.{suggestion(name, PROFILES)}")
    return name


def _listen(value: object) -> str:
    match = re.fullmatch(r"unix:.+|(?:\[[^\]\s]+\]|[^:/\s]+):([0-9]{1,5})", address := _text(value))
    if not match or int(match[1] or 0) > 65535:
        raise InputError("must be HOST:PORT, like 127.0.0.1:5701 or [::1]:5701, or unix:PATH.")
    return address


def _jobs(value: object) -> int:
    if not re.fullmatch("[0-9]{1,4}", text := str(value).strip()) or not 1 <= int(text) <= 1024:
        raise InputError("must be a whole number from 1 to 1024. For a node that runs no jobs, use --no-worker.")
    return int(text)


def _at_least(least: int, parse: Callable[[object], int], show: Callable[[int], str]) -> Callable[[object], int]:
    def read(value: object) -> int:
        if (amount := parse(value)) < least:
            raise InputError(f"must be at least {show(least)}.")
        return amount

    return read


def _names(value: object) -> list[str]:
    """From a list, or from text with commas or spaces between the names. Each name is kept once."""
    entries = value if isinstance(value, list) else [value]
    return list(dict.fromkeys(name for entry in entries for name in _text(entry).replace(",", " ").split()))


def _labels(value: object) -> list[str]:
    for label in (labels := _names(value)):
        NEW_ID.check(label, f"the label {label[:40]!r}")
    return labels


def _variable_names(value: object) -> list[str]:
    # The message quotes nothing, because the usual mistake is NAME=secret.
    if not all(map(VARIABLE.accepts, names := _names(value))):
        raise InputError("must name variables, like HTTPS_PROXY, and give no values. Those come from the service.")
    return names


def _node_name(value: object) -> str:
    if len(name := _text(value)) > 255:
        raise InputError("must be at most 255 characters.")
    return name


def _switch(value: object) -> bool:
    if (word := str(value).strip().lower()) not in ("1", "true", "yes", "on", "0", "false", "no", "off"):
        raise InputError("must be true or false.")
    return word in ("1", "true", "yes", "on")


def _zone(value: object) -> str:
    from qinglong.model.zones import canonical_zone

    return canonical_zone(_text(value))


#: The settings that the user gave, by name, already read.
Given = Mapping[str, Any]


def _default_data(given: Given) -> str:
    base = os.environ.get("XDG_DATA_HOME", "")
    return os.path.join(base if base.startswith("/") else os.path.expanduser("~/.local/share"), "qinglong")


def _default_keys(given: Given) -> str:
    return os.path.join(given.get("data") or _default_data(given), "keys.json")


def _profile_of(given: Given) -> str:
    return str(given.get("profile", "cluster" if given.get("database") else "edge"))


def _default_headless(given: Given) -> bool:
    """The headless bundle has no HTTP package. There, --listen must fail with a message, and not be ignored."""
    return "listen" not in given and not os.path.isdir(os.path.join(qinglong.__path__[0], "http"))


class Setting(NamedTuple):
    #: Its key in the settings file. The flag and the variable are made from it.
    name: str
    #: What the help calls its value. Empty for a switch, whose flag needs no value.
    metavar: str
    #: "{default}" stands for a default that is text.
    help: str
    read: Callable[[object], Any]
    #: Text as a user would write it, or a function of the other settings.
    default: str | Callable[[Given], Any] | None = None
    repeatable: bool = False
    #: Its field in Settings, if that is not its name.
    field: str = ""

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def variable(self) -> str:
        return f"QINGLONG_{self.name.upper()}"

    @property
    def summary(self) -> str:
        return self.help.format(default=self.default)

    def value(self, given: Given) -> Any:
        if self.name in given:
            return given[self.name]
        if self.default is None:
            return [] if self.repeatable else None
        return self.read(self.default) if isinstance(self.default, str) else self.default(given)


def _set_by_profile(name: str, metavar: str, help: str, read: Callable[[object], int]) -> Setting:
    on_edge = PROFILES["edge"][name]
    shown = rough_size(on_edge).replace(" ", "") if metavar == "SIZE" else on_edge
    return Setting(name, metavar, f"{help} ({shown} on edge)", read, lambda given: PROFILES[_profile_of(given)][name])


_DECLARED = (
    Setting("data", "DIR", "the store's folder (~/.local/share/qinglong)", _path, default=_default_data),
    Setting("data_must_exist", "", "never create that folder, as its disk may be missing", _switch, default="false"),
    Setting("database", "URL", "a PostgreSQL database, which means Cluster", _database),
    Setting("keys", "FILE", "the key ring (keys.json in the store's folder)", _path, default=_default_keys),
    Setting("project", "ID", "the project to work on ({default})", _project, default=DEFAULT_PROJECT),
    Setting("timezone", "ZONE", "for schedules that name none (the host's)", _zone),
    Setting("profile", "NAME", "edge, standalone or cluster: sets the next three", _profile, default=_profile_of),
    _set_by_profile("max_jobs", "N", "jobs at once", _jobs),
    _set_by_profile("log_cap", "SIZE", "output kept of one attempt", _at_least(KIB, parse_size, rough_size)),
    _set_by_profile(
        "max_storage", "SIZE", "runs, logs and audit together", _at_least(64 * KIB, parse_size, rough_size)
    ),
    Setting(
        "listen",
        "ADDRESS",
        "HOST:PORT or unix:PATH (127.0.0.1:5701; Cluster 5800)",
        _listen,
        default=lambda given: "127.0.0.1:5800" if given.get("database") else "127.0.0.1:5701",
    ),
    Setting(
        "http_idle",
        "TIME",
        "free HTTP's memory after this long unused (10m on edge; else 0, never)",
        parse_duration,
        default=lambda given: 10 * MINUTE if _profile_of(given) == "edge" else 0,
        field="http_idle_ms",
    ),
    Setting("headless", "", "serve no HTTP", _switch, default=_default_headless),
    Setting("no_worker", "", "run no jobs on this node", _switch, default="false"),
    Setting("label", "NAME", "a label for runs_on; repeat it for more", _labels, repeatable=True, field="labels"),
    Setting(
        "pass_env", "NAME", "a variable to hand to jobs with no sandbox; repeatable", _variable_names, repeatable=True
    ),
    Setting("node_name", "NAME", "this node's name (the host's)", _node_name, default=lambda _: os.uname().nodename),
    Setting(
        "grace",
        "TIME",
        "how long jobs may go on once the server is stopped ({default})",
        parse_duration,
        default="10s",
        field="grace_ms",
    ),
    Setting(
        "lease",
        "TIME",
        "how long a silent Cluster node keeps its runs ({default})",
        _at_least(SECOND, parse_duration, exact_duration),
        default="30s",
        field="lease_ms",
    ),
    Setting(
        "wait_alert",
        "TIME",
        "alert once a run waits for a slot, or hangs, this long ({default})",
        parse_duration,
        default="5m",
        field="wait_alert_ms",
    ),
)
SETTINGS = {setting.name: setting for setting in _DECLARED}


def _file_entries(path: str, required: bool) -> Iterator[tuple[str, object]]:
    try:
        with open(path, "rb") as file:
            content = file.read(MIB)
    except OSError as error:
        if required or not isinstance(error, FileNotFoundError):
            raise InputError(
                f"Cannot read the settings in {path}: {error.strerror}. QINGLONG_SETTINGS names another file."
            ) from None
        return
    if not content:
        return
    from qinglong.model.toml import parse_toml

    try:
        table = parse_toml(content)
    except InputError as error:
        raise InputError(f"{path}: {error.message}") from None
    seen = set()
    for key, value in table.items():
        name = key.strip().lower().replace("-", "_").replace("labels", "label")
        if name not in SETTINGS:
            raise InputError(f"{path}: there is no setting {key!r}.{suggestion(name, SETTINGS)}")
        if name in seen:
            raise InputError(f"{path}: {name} is given twice.")
        seen.add(name)
        yield name, value


def _given(flags: Mapping[str, object]) -> dict[str, Any]:
    named = os.environ.get("QINGLONG_SETTINGS", "").strip()
    path = named or SETTINGS_FILE
    written = dict(_file_entries(path, required=bool(named)))
    if "data" in flags or os.environ.get(SETTINGS["data"].variable, "").strip():
        # The file says this of its own folder.
        written.pop("data_must_exist", None)
    given = {}
    for name, setting in SETTINGS.items():
        # A relative path in the file starts from the file's folder, and any other from the working folder.
        folder = ""
        if name in flags:
            origin, value = setting.flag, flags[name]
        elif os.environ.get(setting.variable, "").strip():
            origin, value = setting.variable, os.environ[setting.variable]
        elif name in written:
            origin, value, folder = f"{path}: {name}", written[name], os.path.dirname(path)
        else:
            continue
        try:
            given[name] = setting.read(value)
        except InputError as error:
            raise InputError(f"{origin}: {error.message}") from None
        if setting.read is _path:
            given[name] = os.path.abspath(os.path.join(folder, given[name]))
    return given


def resolve(flags: Mapping[str, object]) -> Settings:
    settings = with_defaults(_given(flags))
    if settings.data_must_exist and not os.path.isdir(settings.data):
        raise StoreError(f"There is no folder {settings.data}. Mount its disk, or create it.")
    return settings


def with_defaults(given: Given) -> Settings:
    values = {setting.field or name: setting.value(given) for name, setting in SETTINGS.items()}
    if values["profile"] == "cluster" and not values["database"]:
        raise InputError("The cluster profile needs a database. Name it with --database URL.")
    profile = PROFILES[values["profile"]]
    return Settings(
        **values, threads=profile["threads"], waiting=profile["waiting"], max_jobs_given="max_jobs" in given
    )
