"""Builds QingLong 2 data folders and backups, with only the columns that a test names."""

import sqlite3
import tarfile
from contextlib import closing

PASSWORD = "panel-password-9"
APP_SECRET = "app-secret-7"
REPOSITORY_TOKEN = "repo-token-5"

SAMPLE_TABLES = {
    "Crontabs": [
        {"name": "茶社签到", "command": "task tea.py", "schedule": "30 8 * * *", "allow_multiple_instances": 0},
        {"name": "茶社签到", "command": "task tea.py conc TEA_CK", "schedule": "0 0 9 * * *", "status": 1},
        {"name": "Two accounts", "command": "task tea.py desi TEA_CK 2-3", "schedule": "@once"},
        {
            "name": "Weather",
            "command": "task club_tools/weather.js now",
            "schedule": "0 1/4 * * *",
            "extra_schedules": '[{"schedule":"15 7 * * 1-5"}]',
        },
        {"name": "Clean", "command": "clean.sh", "schedule": "@boot", "task_before": "export MODE=deep"},
        {"name": "Slow", "command": "task -m 2s slow.py", "schedule": "0 0 29 2 *", "isDisabled": 1},
        {"name": "Trim logs", "command": "ql rmlog 7", "schedule": "0 4 * * *"},
    ],
    "Envs": [
        {"name": "TEA_CK", "value": "id=one; key=k1;", "remarks": "one", "status": 0, "position": 40, "isPinned": 0},
        {"name": "TEA_CK", "value": "id=two; key=k2;", "remarks": "two", "status": 1, "position": 30},
        {"name": "TEA_CK", "value": "id=three; key=k3;", "remarks": "three", "status": 0, "position": 20},
        {"name": "TEA_CK", "value": "id=four; key=k4;", "remarks": "four", "status": 0, "position": 10, "isPinned": 1},
        {"name": "CITY", "value": "杭州", "status": 0, "position": 5},
    ],
    "Auths": [
        {"type": "systemConfig", "info": '{"timezone":"Asia/Shanghai"}'},
        {"type": "authConfig", "info": f'{{"username":"admin","password":"{PASSWORD}"}}'},
    ],
    # None of these can be carried. test_panel_subscriptions.py has those that can.
    "Subscriptions": [{"name": "Club tools", "url": f"ftp://me:{REPOSITORY_TOKEN}@example.invalid/club/tools.git"}],
    "Dependences": [
        {"name": "got@11", "type": 0, "status": 2},
        {"name": "-e .", "type": 1},
        {"name": "gcc", "type": 2},
    ],
    "Apps": [{"name": "system", "client_secret": APP_SECRET}, {"name": "phone", "client_secret": APP_SECRET}],
}
SAMPLE_FILES = {
    "config/config.sh": (
        'CommandTimeoutTime="1h"\nexport KEEP_DAYS="14"\nexport BARK_PUSH=""\nexport CITY="elsewhere"\n'
        'touch "$HOME/config-sh-was-executed"\n'
    ),
    "config/auth.json": f'{{"password":"{PASSWORD}"}}',
    "scripts/tea.py": (
        "import os, re\nprint('accounts:', *re.findall('id=([a-z]+)', os.environ['TEA_CK']), end='.\\n')\n"
    ),
    "scripts/club_tools/weather.js": "console.log(...process.env.CITY, 'in', process.cwd().split('/').pop())\n",
    "scripts/clean.sh": 'echo "keep=$KEEP_DAYS mode=$MODE"\n',
    "scripts/slow.py": "import time\ntime.sleep(600)\n",
    "log/tea/old.log": "yesterday\n",
}


def make_folder(parent, tables=SAMPLE_TABLES, files=SAMPLE_FILES):
    """Write `parent`/data, replacing its database if it is there already."""
    data = parent / "data"
    (data / "db").mkdir(parents=True, exist_ok=True)
    (data / "db/database.sqlite").unlink(missing_ok=True)
    with closing(sqlite3.connect(data / "db/database.sqlite")) as database, database:
        database.execute("PRAGMA synchronous = OFF")
        for table, rows in tables.items():
            columns = list(dict.fromkeys(["name", *(column for row in rows for column in row)]))
            database.execute(f"CREATE TABLE {table} (id INTEGER PRIMARY KEY, {', '.join(columns)})")
            insert = f"INSERT INTO {table} VALUES (NULL{', ?' * len(columns)})"
            database.executemany(insert, [[row.get(column) for column in columns] for row in rows])
    for name, content in files.items():
        (data / name).parent.mkdir(parents=True, exist_ok=True)
        (data / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return data


def make_backup(parent, tables=SAMPLE_TABLES, files=SAMPLE_FILES, extra=()):
    """`extra` holds (TarInfo, content or None) for members that no folder could give."""
    data = make_folder(parent, tables, files)
    with tarfile.open(parent / "data.tgz", "w:gz", compresslevel=1) as archive:
        archive.add(data, "data")
        for member, content in extra:
            archive.addfile(member, content)
    return parent / "data.tgz"
