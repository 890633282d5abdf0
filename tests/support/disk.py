"""A small disk for a site's data folder: a tmpfs that only the product's processes see."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.site import QINGLONG


class Disk:
    def __init__(self, site, options):
        self.site, self.mount_point = site, site.root / "disk"
        self.mount_point.mkdir()
        site.env["QINGLONG_DATA"] = str(self.mount_point / "data")
        mount = f'mount {options} disk "$0" && echo mounted && exec cat'
        self._holder = subprocess.Popen(
            ["sh", "-c", 'exec unshare --user --map-root-user --mount sh -c "$@"', "sh", mount, self.mount_point],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        if (answer := self._holder.stdout.readline()) != "mounted\n":
            self.close()
            give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
            give_up(f"This machine cannot mount a filesystem in a private namespace: {answer}")
        self._enter = ["nsenter", "--target", str(self._holder.pid), "--user", "--mount", "--preserve-credentials"]
        #: The disk as this process can reach it.
        self.path = Path(f"/proc/{self._holder.pid}/root{self.mount_point}")

    def run(self, *command, code=0, input=""):
        """Returns its output and its errors together."""
        done = subprocess.run(
            [*self._enter, *map(str, command)], env=self.site.env, input=input, capture_output=True, text=True
        )
        assert done.returncode == code, done
        assert "Traceback" not in done.stderr and "Unexpected" not in done.stderr, done.stderr
        return done.stdout + done.stderr

    def cli(self, *words, **options):
        return self.run(*QINGLONG, *words, **options)

    def serve(self, *flags):
        return self.site.serve(*flags, prefix=self._enter)

    def fill(self, leaving=0):
        with open(self.path / "filler", "ab") as filler:
            while (room := self.free_bytes() - leaving) > 0:
                # The server may take some of it first.
                with suppress(OSError):
                    os.posix_fallocate(filler.fileno(), filler.seek(0, os.SEEK_END), room)

    def free_bytes(self):
        usage = os.statvfs(self.path)
        return usage.f_bavail * usage.f_frsize

    def empty(self):
        (self.path / "filler").unlink()

    def close(self):
        self._holder.communicate()
