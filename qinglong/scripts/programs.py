"""Whether this machine has the programs that an install needs."""

from qinglong.model.errors import ConflictError
from qinglong.model.packages import PackageList
from qinglong.process.helper import run_helper

_SECONDS = 60
# By name: a command that succeeds if it is there.
_PIP = {"pip": ["python3", "-I", "-c", "import pip"]}
_NPM = {"node": ["node", "--version"], "npm": ["/bin/sh", "-c", "command -v npm"]}
_SYSTEM_PACKAGES = {"pip": "python3-pip", "node": "nodejs (node on OpenWrt)", "npm": "npm (node-npm on OpenWrt)"}


def require_programs(wanted: PackageList) -> None:
    probes = (_PIP if wanted.needs_pip else {}) | (_NPM if wanted.needs_npm else {})
    if missing := [name for name, argv in probes.items() if run_helper(argv, {}, _SECONDS).code != 0]:
        raise ConflictError(
            f"These packages need {' and '.join(missing)}, which this machine lacks. Nothing was changed. "
            f"Install your system's {' and '.join(_SYSTEM_PACKAGES[name] for name in missing)}, then try again.",
            "command_not_found",
        )
