"""Settings. A flag beats a QINGLONG_* variable, which beats the settings file, which beats the profile."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import qinglong
from qinglong.model.errors import InputError, suggestion
from qinglong.model.limits import GIB, KIB, MIB
from qinglong.model.shapes import ID, NEW_ID
from qinglong.model.text import DEFAULT_PROJECT
from qinglong.model.units import MINUTE, SECOND, exact_duration, parse_duration, parse_size, rough_size

SETTINGS_FILE = "/etc/qinglong/settings.toml"


class Settings(NamedTuple):
    data: str
    database: str | None
    keys: str
    project: str
    profile: str
    listen: str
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


def _labels(value: object) -> list[str]:
    entries = value if isinstance(value, list) else [value]
    labels = [label for entry in entries for label in _text(entry).replace(",", " ").split()]
    for label in labels:
        NEW_ID.check(label, f"the label {label[:40]!r}")
    return list(dict.fromkeys(labels))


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


READERS: dict[str, Callable[[object], Any]] = {
    "data": _path,
    "database": _database,
    "keys": _path,
    "project": _project,
    "profile": _profile,
    "listen": _listen,
    "max_jobs": _jobs,
    "log_cap": _at_least(KIB, parse_size, rough_size),
    "max_storage": _at_least(64 * KIB, parse_size, rough_size),
    "label": _labels,
    "node_name": _node_name,
    "headless": _switch,
    "no_worker": _switch,
    "grace": parse_duration,
    "lease": _at_least(SECOND, parse_duration, exact_duration),
    "wait_alert": parse_duration,
    "timezone": _zone,
}
SWITCHES = ("headless", "no_worker")


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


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
        if name not in READERS:
            raise InputError(f"{path}: there is no setting {key!r}.{suggestion(name, READERS)}")
        if name in seen:
            raise InputError(f"{path}: {name} is given twice.")
        seen.add(name)
        yield name, value


def _given(flags: Mapping[str, object]) -> dict[str, Any]:
    named = os.environ.get("QINGLONG_SETTINGS", "").strip()
    path = named or SETTINGS_FILE
    written = dict(_file_entries(path, required=bool(named)))
    given = {}
    for name, read in READERS.items():
        variable, base = f"QINGLONG_{name.upper()}", ""
        if name in flags:
            origin, value = flag_of(name), flags[name]
        elif os.environ.get(variable, "").strip():
            origin, value = variable, os.environ[variable]
        elif name in written:
            origin, value, base = f"{path}: {name}", written[name], os.path.dirname(path)
        else:
            continue
        try:
            given[name] = os.path.abspath(os.path.join(base, read(value))) if read is _path else read(value)
        except InputError as error:
            raise InputError(f"{origin}: {error.message}") from None
    return given


def _default_data() -> str:
    base = os.environ.get("XDG_DATA_HOME", "")
    return os.path.join(base if base.startswith("/") else os.path.expanduser("~/.local/share"), "qinglong")


def _has_http() -> bool:
    """The headless bundle leaves it out."""
    return os.path.isdir(os.path.join(qinglong.__path__[0], "http"))


def resolve(flags: Mapping[str, object]) -> Settings:
    return with_defaults(_given(flags))


def with_defaults(given: Mapping[str, Any]) -> Settings:
    data, database = given.get("data") or _default_data(), given.get("database")
    profile = given.get("profile", "cluster" if database else "edge")
    if profile == "cluster" and not database:
        raise InputError("The cluster profile needs a database. Name it with --database URL.")
    return Settings(
        data=data,
        database=database,
        keys=given.get("keys") or os.path.join(data, "keys.json"),
        project=given.get("project", DEFAULT_PROJECT),
        profile=profile,
        listen=given.get("listen", "127.0.0.1:5800" if database else "127.0.0.1:5701"),
        **{name: given.get(name, default) for name, default in PROFILES[profile].items()},
        max_jobs_given="max_jobs" in given,
        pass_env=given.get("pass_env", []),
        labels=given.get("label", []),
        node_name=given.get("node_name", os.uname().nodename),
        headless=given.get("headless", "listen" not in given and not _has_http()),
        no_worker=given.get("no_worker", False),
        grace_ms=given.get("grace", 10 * SECOND),
        lease_ms=given.get("lease", 30 * SECOND),
        wait_alert_ms=given.get("wait_alert", 5 * MINUTE),
        timezone=given.get("timezone"),
    )
