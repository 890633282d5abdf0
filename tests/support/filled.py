"""A store with some of everything, and ways to compare and to harm one."""

import os
from typing import NamedTuple

from tests.support.site import Site

SECRET = "correct-horse-battery"
TASKS = """
[tasks.hello]
name = "你好"
schedule = ["0 0 1 1 *", "@boot"]
enabled = false
secrets = ["WORD"]
run = 'echo "hello $WORD ${#WORD}"'

[tasks.flow.steps.loud]
run = 'seq 40000; echo N=1 >> "$QINGLONG_OUTPUT"'

[tasks.flow.steps.Fan]
needs = ["loud"]
for_each = ["a", "b"]
run = 'echo "$QINGLONG_ITEM$N"; test "$QINGLONG_ITEM" = a'
"""


class Filled(NamedTuple):
    site: Site
    token: str


def fill(site):
    site.apply(TASKS)
    site.apply("[tasks.elsewhere]\nrun = 'true'", project="other")
    site.secret("WORD", SECRET)
    token = site.token()
    server = site.serve("--headless", "--log-cap", "100KiB")
    site.execute("hello")
    site.execute("flow")
    server.stop()
    return Filled(site, token)


def let_go(site):
    """Closes this process's connection. The next use of the site opens another."""
    site.let_go()


def history(site):
    """All that can be read of the default project's runs."""
    found = []
    for run in site.runs():
        attempts = site.attempts(run["id"])
        logs = {each["stepKey"]: site.log(run["id"], each["stepKey"]) for each in attempts}
        found.append((run, site.steps(run["id"]), site.events(run["id"]), attempts, logs))
    return found


def files(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def damage(site, table):
    """Overwrites the first page of a table or index."""
    ((page,),) = site.store.rows("SELECT rootpage FROM sqlite_master WHERE name = ?", (table,))
    ((size,),) = site.store.rows("PRAGMA page_size")
    let_go(site)
    with open(site.folder.database, "rb+") as file:
        os.pwrite(file.fileno(), b"\xa5" * size, (page - 1) * size)
