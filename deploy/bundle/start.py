"""What bin/qinglong runs. It stays source, so that any Python can read it and say that it is the wrong one."""

import sys

PYTHON = "@PYTHON@"

running = ".".join(map(str, sys.version_info[:2]))
if running != PYTHON:
    sys.exit(
        f"qinglong: This bundle is bytecode for Python {PYTHON}, but {sys.executable} is Python {running}. "
        f"In a clone, build one for it: make bundle PYTHON=python{running} VENV=build/{running}"
    )

from qinglong.cli.main import main  # noqa: E402

# The launcher passes its own path, for commands that print how to run us.
del sys.argv[0]
sys.exit(main())
