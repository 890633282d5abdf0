"""The service's side of the courier: how to start it, and what to make of its end."""

import json
import os
import sys
from typing import NamedTuple

import qinglong
from qinglong.model.shapes import Json

TIMEOUT_SECONDS = 30
ARGV = [sys.executable, "-m", "qinglong.alerts.courier"]
_PASSED_ON = ("PYTHONPATH", "PYTHONHOME", "SSL_CERT_FILE", "SSL_CERT_DIR", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")


class Receipt(NamedTuple):
    #: What the URL was taken for.
    kind: str | None = None
    #: None if the alert was delivered. It never holds the URL.
    failure: str | None = None


def variables(url: str, alert: Json) -> dict[str, str]:
    """The URL goes here and not among the arguments, which every user of the machine can read."""
    passed = {name: value for name, value in os.environ.items() if name.upper() in _PASSED_ON}
    # A bundle is not installed anywhere that Python looks.
    home = os.path.dirname(os.path.dirname(os.path.abspath(qinglong.__file__)))
    return passed | {
        "PYTHONPATH": os.pathsep.join(filter(None, (passed.get("PYTHONPATH"), home))),
        "QINGLONG_ALERT_URL": url,
        "QINGLONG_ALERT": json.dumps(alert),
    }


def receipt(exit_code: int | None, output: bytes) -> Receipt:
    """Of its output, only the report is used: anything else, such as a traceback, might quote the URL."""
    last_line = output.rstrip().rpartition(b"\n")[2]
    if exit_code == 0 and last_line.startswith(b"{"):
        return Receipt(**json.loads(last_line))
    if exit_code is None:
        return Receipt(failure="The process that sends it could not start, or was ended before it had an answer.")
    return Receipt(failure=f"The process that sends it failed, with exit code {exit_code}.")
