"""The scripts that a command names: a digest of each, and the faults in them that a shell reports misleadingly."""

import os
import re
import stat
from binascii import crc32
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from qinglong.model.limits import KIB

_SHELLS = ("sh", "ash", "bash", "dash", ".", "source")
_INTERPRETER = re.compile(r"(?:python|pypy|perl|ruby|php|lua)[0-9.]*|node|ts-node|tsx")
_EXTENSIONS = (".sh", ".bash", ".py", ".js", ".mjs", ".cjs", ".ts", ".pl", ".rb", ".php", ".lua")
# The real command follows each of these, after any options and numbers.
_LEAD_INS = (
    "exec", "if", "then", "else", "do", "{", "!",
    "env", "nice", "ionice", "nohup", "time", "timeout", "chronic", "flock",
)  # fmt: skip
_NUMBER = re.compile(r"[0-9.]+[smhd]?")
# These bound what a start costs.
_COMMANDS = 8
_SCRIPTS = 4
_NAME_LENGTH = 256
_DIGESTED_BYTES = 256 * KIB


class Script(NamedTuple):
    #: As the command wrote it, behind the folder of any `cd` before it.
    name: str
    #: It is the program itself, so its #! line counts.
    is_executed: bool = False
    is_read_by_shell: bool = False


class ScriptFindings(NamedTuple):
    #: By name.
    digests: dict[str, str]
    #: What is wrong with one of them. It matters only if the command fails.
    fault: str | None = None


def named_scripts(command: str | Sequence[str]) -> list[Script]:
    """A guess from the words alone. It touches no file, and some of what it names may not exist."""
    return list(_named_scripts(command if isinstance(command, str) else tuple(command)))


# The children of a fan-out, and the runs of a backlog, all have one command.
@lru_cache(maxsize=4)
def _named_scripts(command: str | tuple[str, ...]) -> list[Script]:
    if not isinstance(command, str) and os.path.basename(command[0]) in _SHELLS and "-c" in command[1:-1]:
        # As an imported crontab with a SHELL has it.
        command = command[command.index("-c") + 1]
    commands: list[Sequence[str]] = [command]
    if isinstance(command, str):
        parts = re.split(r"[;&|()\n]+", command, maxsplit=_COMMANDS)[:_COMMANDS]
        commands = [re.sub("[\"']", "", part).split() for part in parts]
    folder = ""
    found: dict[str, Script] = {}
    for words in commands:
        if len(words) > 1 and words[0] == "cd":
            folder = _join(folder, words[1])
            continue
        for script in _scripts_among(words):
            name = _join(folder, script.name)
            if len(name) <= _NAME_LENGTH:
                found.setdefault(name, script._replace(name=name))
    return list(found.values())[:_SCRIPTS]


def _scripts_among(words: Sequence[str]) -> Iterable[Script]:
    program = ""
    awaits_script = awaits_lock_file = is_redirected = False
    for word in words:
        if word.startswith((">", "1>", "2>")):
            is_redirected = True
        if is_redirected or word.startswith("-") or (not program and ("=" in word or _NUMBER.fullmatch(word))):
            continue
        if awaits_lock_file:
            awaits_lock_file = False
        elif not program:
            program = os.path.basename(word)
            awaits_script = program in _SHELLS or bool(_INTERPRETER.fullmatch(program))
            if "/" in word and not awaits_script:
                yield Script(word, is_executed=True)
            if program in _LEAD_INS:
                program, awaits_lock_file = "", program == "flock"
        elif awaits_script:
            awaits_script = False
            yield Script(word, is_read_by_shell=program in _SHELLS)
        elif word.endswith(_EXTENSIONS):
            yield Script(word)


def _join(folder: str, name: str) -> str:
    name = re.sub(r"^\$(?:HOME|\{HOME\})(?=/|$)", "~", name)
    return name if name.startswith("~") else os.path.join(folder, name)


def script_path(script: Script, workdir: str, home: str) -> str:
    return os.path.join(workdir, home + script.name[1:] if script.name.startswith("~/") else script.name)


def inspect_scripts(
    scripts: Iterable[Script], workdir: str, home: str, before_touching: Callable[[str], None]
) -> ScriptFindings:
    digests, fault = {}, None
    for script in scripts:
        path = script_path(script, workdir, home)
        before_touching(path)
        with suppress(OSError, ValueError):
            status = os.stat(path)
            if not stat.S_ISREG(status.st_mode):
                continue
            # It may have become a FIFO since, which a blocking open would wait on.
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
            try:
                content = os.read(descriptor, 256)
                if content.startswith(b"\x7fELF"):
                    continue
                checksum = crc32(content + os.read(descriptor, min(status.st_size, _DIGESTED_BYTES)))
            finally:
                os.close(descriptor)
            digests[script.name] = f"{status.st_size:x}-{checksum:08x}"
            if status.st_size > _DIGESTED_BYTES:
                digests[script.name] += f"-{status.st_mtime_ns:x}"
            own_fault = _fault(script, b"".join(content.partition(b"\n")[:2]), workdir, before_touching)
            fault = fault or own_fault
    return ScriptFindings(digests, fault)


def _fault(script: Script, line: bytes, workdir: str, before_touching: Callable[[str], None]) -> str | None:
    name = script.name
    if not (script.is_executed or script.is_read_by_shell):
        return None
    if line.startswith(b"\xef\xbb\xbf#!"):
        return f"{name} starts with a byte-order mark, which hides its #! line. Save it as UTF-8 without one."
    if line.endswith(b"\r\n") and (script.is_read_by_shell or line.startswith(b"#!")):
        return f"{name} has Windows (CRLF) line endings. Convert it to LF, for example with dos2unix."
    if script.is_executed and line.startswith(b"#!") and b"\0" not in line and line[2:].strip():
        interpreter = line[2:].split()[0]
        path = os.path.join(workdir, os.fsdecode(interpreter))
        before_touching(path)
        if not os.path.exists(path):
            shown = interpreter.decode(errors="replace")
            return f"The #! line of {name} names the interpreter {shown}, which is missing."
    return None
