"""The peer: Huey on SQLite with fsync on, running the same commands."""

import os
import subprocess

from huey import SqliteHuey

huey = SqliteHuey(filename=os.environ["HUEY_FILE"], fsync=True)


@huey.task()
def job(command):
    return subprocess.run(["/bin/sh", "-c", command]).returncode
