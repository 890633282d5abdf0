"""Where the service keeps its store: what a trusted job is told of that, and what a sandboxed one is kept from."""

import os
from typing import NamedTuple

from qinglong.settings import SETTINGS_FILE, Settings, resolve


class StoreLocation(NamedTuple):
    #: Lead a job's own `qinglong` commands to the service's store. They hold no password.
    variables: dict[str, str]
    #: Files that may lie outside the data folder.
    private_paths: list[str]
    #: Those of the Cluster's database.
    database_ports: list[int]


def locate(settings: Settings) -> StoreLocation:
    named_file = os.environ.get("QINGLONG_SETTINGS", "").strip()
    settings_file = os.path.abspath(named_file or SETTINGS_FILE)
    variables = {"QINGLONG_DATA": settings.data}
    if named_file:
        variables["QINGLONG_SETTINGS"] = settings_file
    if settings.keys != os.path.join(settings.data, "keys.json"):
        variables["QINGLONG_KEYS"] = settings.keys
    # A URL from the settings file is found there again, with its password.
    if settings.database and ("QINGLONG_DATABASE" in os.environ or resolve({}).database != settings.database):
        variables["QINGLONG_DATABASE"] = _without_password(settings.database)
    private_paths = [path for path in (settings.keys, settings_file, os.environ.get("PGPASSFILE")) if path]
    return StoreLocation(
        variables=variables,
        private_paths=[os.path.abspath(path) for path in private_paths if path != os.devnull],
        database_ports=_ports_of(settings.database) if settings.database else [],
    )


def _ports_of(database: str) -> list[int]:
    """Also for a unix socket: the same server usually listens on the port that its socket is named for."""
    from psycopg.conninfo import conninfo_to_dict

    ports = str(conninfo_to_dict(database).get("port") or os.environ.get("PGPORT", ""))
    return [int(port or 5432) for port in ports.split(",")]


def _without_password(database: str) -> str:
    from urllib.parse import quote, urlencode

    from psycopg.conninfo import conninfo_to_dict

    kept = {name: value for name, value in conninfo_to_dict(database).items() if "password" not in name}
    return f"postgresql://?{urlencode(kept, quote_via=quote)}"
