"""A launch with its user, folder and variables worked out, and all that touches its paths before it runs."""

import errno
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from qinglong.process.launch import StartError
from qinglong.process.mounts import follow, is_within
from qinglong.process.scripts import Script, ScriptFindings, inspect_scripts
from qinglong.process.users import User

if TYPE_CHECKING:
    from qinglong.process.sandbox.cell import Cell
else:
    # For a field's type in quotes, `typing` would load Python's syntax trees, which take 200 KiB.
    Cell = object

#: The machine has no process, memory or descriptor to spare just now.
SHORTAGES = (errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE)
UMASK = 0o022


class Command(NamedTuple):
    argv: Sequence[str]
    workdir: str
    variables: dict[str, str]
    scripts: Sequence[Script]
    #: None to stay the service's user.
    user: User | None
    cell: Cell | None
    #: Real paths of the folders that sandboxed children write to. A child with no sandbox runs nothing from them.
    untrusted_folders: Sequence[str]

    def encoded_argv(self) -> list[bytes]:
        return [encode(word) for word in self.argv]

    def encoded_variables(self) -> dict[bytes, bytes]:
        return {encode(name): encode(value) for name, value in self.variables.items()}

    def inspect(self, before_touching: Callable[[str], None]) -> ScriptFindings:
        """Calls `before_touching` with every path that this, or starting the program, would touch."""

        def check(path: str) -> None:
            before_touching(path)
            self._refuse_if_untrusted(path)

        check(self.workdir)
        scripts = list(self.scripts)
        if "/" in self.argv[0]:
            check(os.path.join(self.workdir, self.argv[0]))
        elif program := self._find_program(check):
            scripts.insert(0, Script(program, is_executed=True))
        return inspect_scripts(scripts, self.workdir, self.variables["HOME"], check)

    def _refuse_if_untrusted(self, path: str) -> None:
        for step in follow(path) if self.untrusted_folders else ():
            if any(is_within(step, folder) for folder in self.untrusted_folders):
                raise StartError(
                    "unsafe_script",
                    f"It has no sandbox, but uses {path}, where sandboxed jobs can write. "
                    "Give it sandbox = true, or move its files to a folder of your own.",
                )

    def _find_program(self, before_touching: Callable[[str], None]) -> str | None:
        program = self.argv[0]
        for folder in [""] if "/" in program else self.variables["PATH"].split(":"):
            path = os.path.join(self.workdir, folder, program)
            before_touching(path)
            if os.path.isfile(path):
                return path
        return None

    def explain(self, error: OSError, script_fault: str | None) -> StartError:
        """Why it could not be started. Call `inspect` first: this touches the same paths."""
        program = self.argv[0]
        if not os.path.isdir(self.workdir) or not os.access(self.workdir, os.X_OK):
            return StartError("missing_workdir", f"Cannot enter {self.workdir}: {error.strerror}.")
        if self.cell and error.errno in (errno.EACCES, errno.ENOENT):
            path = self._find_program(lambda _: None) or program
            if not script_fault and (refusal := self.cell.explain_refusal(f"exec {path}: {error.strerror}", True)):
                return StartError("not_executable", refusal)
        if error.errno == errno.E2BIG:
            return StartError("variable_too_large", "Its variables and arguments together are more than Linux allows.")
        if error.errno in (errno.ENOENT, errno.ENOTDIR):
            if self._find_program(lambda _: None):
                detail = script_fault or f"{program} exists, but its interpreter or loader does not."
                return StartError("command_not_found", detail)
            where = f"from {self.workdir}" if "/" in program else f"on the PATH {self.variables['PATH']}"
            return StartError("command_not_found", f"{program} was not found {where}.")
        if error.errno in (errno.EACCES, errno.ENOEXEC):
            fix = "Give it the execute bit (chmod +x)" if error.errno == errno.EACCES else "A script needs a #! line"
            return StartError("not_executable", script_fault or f"{program}: {error.strerror}. {fix}.")
        code = "user_unavailable" if error.errno == errno.EPERM else "spawn_failed"
        return StartError(code, f"{program}: {error.strerror}.")


def encode(text: str) -> bytes:
    """UTF-8 whatever the service's locale."""
    return text.encode(errors="surrogateescape")
