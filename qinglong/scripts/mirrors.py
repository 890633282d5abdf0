"""The service user's mirror and proxy settings, as variables for an installer that cannot read that user's home.

Only settings that say where packages come from are passed on. A token in ~/.npmrc stays behind.
"""

import os
import re
import subprocess
from ast import literal_eval
from contextlib import suppress

_PIP_KEYS = "index-url|extra-index-url|no-index|find-links|trusted-host|proxy|cert|timeout|retries|prefer-binary"
_NPM_KEYS = r"(?:@[\w.-]+:)?registry|(?:https-|no)?proxy|strict-ssl|cafile|offline|ignore-scripts|fetch-[a-z-]+|disturl"
_NETWORK = r"(?i:(?:https?|all|no)_proxy)|SSL_CERT_(?:FILE|DIR)|REQUESTS_CA_BUNDLE|NODE_EXTRA_CA_CERTS"
_SECONDS = 60


def variables(pip: bool, npm: bool) -> dict[str, str]:
    found = {name: value for name, value in os.environ.items() if re.fullmatch(_NETWORK, name)}
    return found | (_pip_settings() if pip else {}) | (_npm_settings() if npm else {})


def _output(*argv: str) -> str:
    """Each program knows best where its settings are. In "/", it meets no file that a job has written."""
    with suppress(subprocess.TimeoutExpired):
        done = subprocess.run(argv, cwd="/", stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS)
        return os.fsdecode(done.stdout)
    return ""


def _pip_settings() -> dict[str, str]:
    listed = _output("python3", "-I", "-m", "pip", "config", "list")
    return {
        "PIP_" + key.upper().replace("-", "_"): " ".join(literal_eval(value).split())
        # A later section wins.
        for section in ("global", "install", ":env:")
        for key, value in re.findall(rf"^{section}\.({_PIP_KEYS})=(.*)$", listed, re.MULTILINE)
    }


def _npm_settings() -> dict[str, str]:
    """It lists only the settings that are not defaults, and comments out those that another overrides."""
    listed = re.findall(rf'^({_NPM_KEYS}) = "?(.*?)"?$', _output("npm", "config", "list"), re.MULTILINE)
    return {f"npm_config_{key}": value for key, value in listed}
