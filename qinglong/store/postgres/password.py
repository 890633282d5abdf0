"""Keep the database's password out of /proc, where a job can read its parent's command line and environment."""

import json
import os
import re
import sys

_HANDOVER = "QINGLONG_DATABASE_FD"
# Generous on purpose: a false match costs only the restart.
_WITH_PASSWORD = re.compile(r"postgres(?:ql)?://(?:.*:.*@|.*password).*", re.DOTALL)


def conceal_password(url: str) -> str:
    """The URL to connect with. If a password is on show, this process first starts again, under the same pid.

    Nothing less will do: /proc keeps showing what a process was started with, whatever it changes afterwards.
    """
    if descriptor := os.environ.pop(_HANDOVER, None):
        with open(int(descriptor), "rb") as handover:
            return _with_default_password(*json.load(handover))
    arguments = [_WITH_PASSWORD.sub("postgresql://hidden", argument) for argument in sys.orig_argv]
    environment = dict(os.environ)
    password = environment.pop("PGPASSWORD", None)
    if _WITH_PASSWORD.search(environment.get("QINGLONG_DATABASE", "")):
        environment["QINGLONG_DATABASE"] = "postgresql://hidden"
    if arguments != sys.orig_argv or environment != dict(os.environ):
        reader, writer = os.pipe()
        # Were it too long for the pipe, waiting for room would hang for ever.
        os.set_blocking(writer, False)
        os.write(writer, json.dumps([url, password]).encode())
        os.set_inheritable(reader, True)
        os.execve(sys.executable, [sys.executable, *arguments[1:]], environment | {_HANDOVER: str(reader)})
    return url


def _with_default_password(url: str, password: str | None) -> str:
    """As in libpq, the URL's own password comes before PGPASSWORD."""
    from psycopg.conninfo import make_conninfo

    from qinglong.store.postgres.connection import parse_url

    return make_conninfo(url, password=password) if password and not parse_url(url).get("password") else url
