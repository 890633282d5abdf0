"""Stores that release 0.1.0 wrote. tests/store/format1/make.py says what is in them."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg

FIXTURES = Path(__file__).parents[1] / "store/format1"
#: The folder that the release worked in. Loading puts the site's own in its place.
MADE_IN = "/tmp/qinglong-format1"


def facts(name, root=MADE_IN):
    """The `tokens` and `runs` by name, and what the release `said` to some commands with --json."""
    return json.loads(_moved(FIXTURES / name / "facts.json", root))


def load_format1(site):
    """Give a new site the store that the release left on its kind of database, not yet upgraded. Returns its facts.

    The secret PHONE names a port that is nobody's now: set it again before starting a server.
    """
    name = "cluster" if site.database else "local"
    shutil.copytree(FIXTURES / name / "data", site.data)
    for folder in ("logs", "run"):
        (site.data / folder).mkdir(exist_ok=True)
    for path in (site.data / "imported").rglob("*.*"):
        path.write_text(_moved(path, site.root))
    sql = _moved(FIXTURES / name / "qinglong.sql", site.root)
    if site.database:
        with psycopg.connect(site.database) as database:
            database.execute(sql)
            # The lease has ended, whatever this machine's clock says.
            database.execute("UPDATE public.owners SET lease_until_ms = 1")
    else:
        with closing(sqlite3.connect(site.folder.database)) as database:
            database.executescript(f"PRAGMA page_size = 1024; {sql} PRAGMA journal_mode = WAL;")
    for path in (site.data, *site.data.rglob("*")):
        path.chmod(0o700 if path.is_dir() else 0o600)
    return facts(name, site.root)


def _moved(path, root):
    return path.read_text(encoding="utf-8").replace(MADE_IN, str(root))
