"""Write the files beside this one with release 0.1.0: python -m tests.sources.released.make CHECKOUT_OF_THE_RELEASE

It imports the sample panel and a crontab. Then the user edits tea in the task file, deletes tea-desi, sets CITY,
and turns weather on and off.
"""

import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from tests.support.panel import make_folder
from tests.support.released import MADE_IN
from tests.support.site import Site

FIXTURES = Path(__file__).parent
CRONTAB = """\
KEY=first-value
0 1 * * * if [ -x /opt/rotate ]; then /opt/rotate; fi
# Clears the cache, which
# takes a second or two
0 2 * * * /opt/clear
"""


def main(release):
    site = Site(f"{MADE_IN}-imports")
    site.env["PYTHONPATH"] = release
    try:
        site.cli("import", "qinglong2", make_folder(site.root / "panel"))
        site.cli("import", "crontab", "-", input=CRONTAB)
        task_file = site.data / "imported/qinglong2/tasks.toml"
        task_file.write_text(task_file.read_text().replace("30 8 * * *", "31 8 * * *"))
        site.cli("apply", task_file)
        site.cli("delete", "tea-desi")
        site.cli("secret", "set", "CITY", input="mine")
        site.cli("enable", "weather")
        site.cli("disable", "weather")
        shutil.rmtree(FIXTURES / "data", ignore_errors=True)
        shutil.copytree(site.data / "imported", FIXTURES / "data/imported", ignore=shutil.ignore_patterns("data"))
        shutil.copy(site.data / "keys.json", FIXTURES / "data")
        with closing(sqlite3.connect(site.folder.database)) as database:
            pragmas = [
                f"PRAGMA {name} = {database.execute(f'PRAGMA {name}').fetchone()[0]};"
                for name in ("application_id", "user_version")
            ]
            (FIXTURES / "qinglong.sql").write_text("\n".join([*database.iterdump(), *pragmas, ""]))
    finally:
        shutil.rmtree(site.root)


if __name__ == "__main__":
    main(sys.argv[1])
