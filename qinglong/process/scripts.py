"""Faults in a script that the shell reports misleadingly, most of them as "not found" for a file that is there."""

import os
import re

_SHELLS = ("sh", "ash", "bash", "dash", ".", "source")
_COMMANDS = 8


def script_fault(command: str | list[str], workdir: str) -> str | None:
    """For an attempt that has failed: what is wrong with a script that its command names by path, if anything."""
    parts = re.split(r"[;&|()\n]+", command, maxsplit=_COMMANDS)[:_COMMANDS] if isinstance(command, str) else []
    for words in [part.replace('"', "").replace("'", "").split() for part in parts] or [command]:
        first, second = [*words, "", ""][:2]
        by_shell = os.path.basename(first) in _SHELLS
        name = second if by_shell or first == "exec" else first
        if (by_shell or "/" in name) and (fault := _fault(name, workdir, by_shell)):
            return fault
    return None


def _fault(name: str, workdir: str, by_shell: bool) -> str | None:
    path = os.path.join(workdir, name)
    try:
        if not os.path.isfile(path):
            return None
        with open(path, "rb") as file:
            line = file.readline(256)
    except (OSError, ValueError):
        return None
    if line.startswith(b"\xef\xbb\xbf#!"):
        return f"{name} starts with a byte-order mark, which hides its #! line. Save it as UTF-8 without one."
    if line.endswith(b"\r\n") and (by_shell or line.startswith(b"#!")):
        return f"{name} has Windows (CRLF) line endings. Convert it to LF, for example with dos2unix."
    interpreter = line[2:].split()[:1] if line.startswith(b"#!") and not by_shell else None
    if interpreter and b"\0" not in line and not os.path.exists(os.path.join(workdir, os.fsdecode(interpreter[0]))):
        return (
            f"The #! line of {name} names the interpreter {interpreter[0].decode(errors='replace')}, which is missing."
        )
    return None
