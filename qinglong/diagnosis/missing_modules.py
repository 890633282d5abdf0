"""The Python or Node module whose absence ended a job, and how to get it.

A job's output is untrusted. Only a name that is well formed is taken from it, and nothing else reaches the advice.
"""

import re
import sys

from qinglong.model.shapes import Json
from qinglong.projection.pages import present

# The second form is that of `python3 -m name`.
_PYTHON = r"(?:ModuleNotFoundError|\S*python[0-9.]*): No module named '?([A-Za-z_][\w.]{0,63})(?:'|$)"
_NODE = r"(?:Error[ \w\[\]]{0,40}|error): Cannot find (?:module|package) '([\w@./][\w@./+-]{0,127})'"
_NPM_PACKAGE = r"(?:@[\w][\w.-]*/)?[\w][\w.-]*"
# Common packages that are not named after the module that they hold.
_PYPI_NAMES = {
    "bs4": "beautifulsoup4",
    "Crypto": "pycryptodome",
    "Cryptodome": "pycryptodomex",
    "cv2": "opencv-python",
    "dateutil": "python-dateutil",
    "dns": "dnspython",
    "docx": "python-docx",
    "dotenv": "python-dotenv",
    "execjs": "PyExecJS",
    "git": "GitPython",
    "jwt": "PyJWT",
    "MySQLdb": "mysqlclient",
    "OpenSSL": "pyOpenSSL",
    "paho": "paho-mqtt",
    "PIL": "Pillow",
    "pkg_resources": "setuptools",
    "serial": "pyserial",
    "sklearn": "scikit-learn",
    "socks": "PySocks",
    "telegram": "python-telegram-bot",
    "websocket": "websocket-client",
    "yaml": "PyYAML",
}


def find_missing_module(output: str) -> Json | None:
    """Only the last traceback counts, as a script may report a missing module and carry on without it."""
    found = None
    for line in output.split("\n"):
        if line.startswith("Traceback (most recent call last)"):
            found = None
        elif match := re.match(_PYTHON, line[:300], re.ASCII):
            found = _python_module(match[1])
        elif match := re.match(_NODE, line[:300], re.ASCII):
            found = _node_module(match[1])
    return found


def _python_module(name: str) -> Json:
    top = name.partition(".")[0]
    if top in sys.stdlib_module_names:
        return present(language="python", kind="standard", name=name)
    return present(language="python", kind="package", name=name, package=_PYPI_NAMES.get(top, top))


def _node_module(name: str) -> Json:
    if package := re.match(_NPM_PACKAGE, name):
        return present(language="node", kind="package", name=name, package=package[0])
    return present(language="node", kind="file", name=name)


def advice_for(module: Json) -> str:
    name, package = module["name"], module.get("package")
    if module["kind"] == "file":
        return f"Node cannot find the file {name}. Put it there, or correct its path."
    if module["kind"] == "standard":
        return (
            f"Python cannot find its standard module {name}. Either this version has none, or your system ships it "
            "as a package of its own (python3-* on OpenWrt and Debian)."
        )
    if module["language"] == "node":
        return f"Node cannot find the module {name}. If you trust it, run 'npm install {package}' beside the script."
    return (
        f"Python cannot find the module {name}. If it is a file of yours, put it beside the script. If it is a "
        f"package that you trust, run 'python3 -m pip install {package}' with the Python that the task uses."
    )
