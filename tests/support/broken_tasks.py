"""Tasks that fail as new users' tasks do, each in its own way, with what a diagnosis must say of each."""

from typing import NamedTuple


class Broken(NamedTuple):
    #: The TOML under [tasks.NAME].
    definition: str
    code: str
    #: The true cause, in words that a viewer must be shown and an observer must not.
    particulars: str | None
    step: str = "main"


_SCRIPTS = {
    "forgot-chmod.sh": (0o644, b"#!/bin/sh\necho fine\n"),
    "other-shell.sh": (0o755, b"#!/usr/local/bin/fish9\necho fine\n"),
    "from-windows.sh": (0o755, b"#!/bin/sh\r\nif true; then\r\n  echo fine\r\nfi\r\n"),
    "from-notepad.sh": (0o755, b"\xef\xbb\xbf#!/bin/sh\nexit 0\n"),
    "no-first-line.sh": (0o755, b"echo fine\n"),
}

BROKEN = {
    "exit-1": Broken(
        "run = 'echo connecting; echo \"login refused for <b>pi</b>\" >&2; exit 1'",
        "exit_nonzero",
        "login refused for <b>pi</b>",
    ),
    "silent": Broken("run = 'exit 42'", "exit_nonzero", "Exit code 42. It printed nothing."),
    "typo": Broken("run = 'rsnyc -a here there'", "command_not_found", "rsnyc"),
    "typo-in-list": Broken("run = ['rsnyc', '-a']", "command_not_found", "rsnyc was not found on the PATH"),
    "not-executable": Broken("run = './forgot-chmod.sh'", "not_executable", "chmod +x"),
    "no-shebang": Broken("run = ['./no-first-line.sh']", "not_executable", "needs a #! line"),
    "bad-shebang": Broken("run = './other-shell.sh --all'", "command_not_found", "/usr/local/bin/fish9"),
    "bad-shebang-in-list": Broken("run = ['./other-shell.sh']", "command_not_found", "/usr/local/bin/fish9"),
    "crlf": Broken("run = 'true && ./from-windows.sh'", "command_not_found", "Windows (CRLF) line endings"),
    "crlf-by-sh": Broken("run = 'sh from-windows.sh'", "exit_nonzero", "Windows (CRLF) line endings"),
    "bom": Broken("run = ['./from-notepad.sh']", "not_executable", "byte-order mark"),
    "crash": Broken("run = 'ulimit -c 0; kill -SEGV $$'", "killed", "SIGSEGV"),
    "timeout": Broken("run = 'sleep 600'\ntimeout = '200ms'", "timeout", "200ms"),
    "no-secret": Broken("run = 'true'\nsecrets = ['DNS_TOKEN']", "missing_secret", "qinglong secret set DNS_TOKEN"),
    "no-folder": Broken("run = 'true'\nworkdir = 'usb-disk'", "missing_workdir", "usb-disk"),
    "no-user": Broken("run = 'true'\nuser = 'nobody-by-this-name'", "user_unavailable", "nobody-by-this-name"),
    "bad-output": Broken("run = 'echo all done > $QINGLONG_OUTPUT'", "invalid_output", "Line 1 of $QINGLONG_OUTPUT"),
    "retries": Broken(
        "run = 'echo \"no route on try $QINGLONG_ATTEMPT\"; exit 7'\nretries = 2\nretry_delay = '1ms'",
        "exit_nonzero",
        "no route on try 3",
    ),
    "fan-out": Broken(
        """
        steps.pack.for_each = ['etc', 'srv', 'home']
        steps.pack.run = '[ $QINGLONG_ITEM != srv ] || { echo "cannot read /$QINGLONG_ITEM"; exit 2; }'
        steps.upload = { needs = ['pack'], run = 'true' }
        steps.report = { needs = ['upload'], run = 'true' }
        """,
        "exit_nonzero",
        "cannot read /srv",
        "pack.2",
    ),
    "called": Broken("steps.inner.task = 'typo'", "command_not_found", "rsnyc", "inner.main"),
    # Two other steps fail first, and neither fails the run.
    "red-herring": Broken(
        """
        steps.warm = { run = 'exit 1', required = false }
        steps.extra = { task = 'silent', required = false }
        steps.build = { needs = ['warm', 'extra'], run = 'echo no compiler here; exit 1' }
        steps.tidy = { needs = ['build'], when = 'failure', run = 'exit 1' }
        """,
        "exit_nonzero",
        "no compiler here",
        "build",
    ),
}


def write_broken_tasks(folder):
    """Returns the task file. A run of any of its tasks fails by itself, within moments."""
    for name, (mode, content) in _SCRIPTS.items():
        (folder / name).write_bytes(content)
        (folder / name).chmod(mode)
    path = folder / "broken.toml"
    path.write_text("".join(f"[tasks.{name}]\n{broken.definition}\n" for name, broken in BROKEN.items()))
    return path
