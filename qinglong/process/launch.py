"""What a caller asks the supervisor to start, and what it is told when that has ended."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

from qinglong.process.logwriter import LogWriter
from qinglong.process.scripts import Script, ScriptFindings
from qinglong.process.table import Marker


class ReturnFile(NamedTuple):
    """A file that the child may write, and that is read back when it has ended."""

    #: The variable that holds its path.
    variable: str
    suffix: str
    #: At most one byte more than this is read, which shows that there was too much.
    limit: int
    #: For a file that holds secrets: finds them in its content, so that they are masked from then on.
    find_masks: Callable[[bytes], Iterable[str]] | None = None
    #: For a file that the child is to read: what it holds at the start.
    content: bytes | None = None


class Returned(NamedTuple):
    content: bytes = b""
    #: Why some of what the child wrote may be missing.
    fault: str | None = None


class Confinement(NamedTuple):
    """A sandbox. Besides these paths, the child may use its working folder and the system's programs."""

    #: Children of different projects are kept apart.
    project: str
    read: Sequence[str] = ()
    write: Sequence[str] = ()
    has_network: bool = True


class EndedBy(Enum):
    """Why the supervisor ended a child, or never started it."""

    TIMEOUT = auto()
    REQUEST = auto()
    SHUTDOWN = auto()
    FENCE = auto()


class StartError(Exception):
    """The child cannot start, and trying again at once would not help."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(detail)
        self.code, self.detail = code, detail


class Exit(NamedTuple):
    ended_by: EndedBy | None
    start_error: StartError | None
    #: Negative for a signal. None if it never started, or outlasted SIGKILL.
    code: int | None
    cpu_ms: int | None
    peak_bytes: int | None
    out_of_memory: bool
    #: The last KiB that it printed, masked.
    last_output: bytes
    #: By variable.
    files: Mapping[str, Returned]
    scripts: ScriptFindings
    #: If it failed: what its sandbox seems to have refused it, and how to allow that.
    refusal: str | None


class Launch(NamedTuple):
    #: Unique among the children under way, and usable as a file name.
    name: str
    argv: Sequence[str]
    #: Called once, on the supervisor's thread. It must not block.
    on_exit: Callable[[Exit], None]
    #: Added to the few that every child gets: PATH, HOME, USER and their kind.
    variables: Mapping[str, str] = {}
    workdir: str = "/"
    timeout_ms: int | None = None
    user: str | None = None
    confinement: Confinement | None = None
    #: Values to hide in its output.
    masks: Collection[str] = ()
    #: Gets all of its output. The caller closes it.
    log: LogWriter | None = None
    #: With one, its processes are found wherever they move, also after we have crashed.
    marker: Marker | None = None
    #: What it leaves in the background is ended with it. In a sandbox that is always so.
    ends_leftovers: bool = False
    files: Sequence[ReturnFile] = ()
    #: Looked at just before it starts.
    scripts: Sequence[Script] = ()
    #: Reported along with the digests of `scripts`.
    digests: Mapping[str, str] = {}
    #: Descriptors of ours, such as locks, that are closed when it has ended.
    held: Sequence[int] = ()
