"""Codes put into words."""

from qinglong.model.shapes import Json
from qinglong.model.states import AttemptStatus, RunStatus
from qinglong.model.text import command, counted, plain
from qinglong.store.reads.run_attempts import AttemptRow

LISTED = 4
START_A_SERVER = "Start one with 'qinglong serve'."

ADVICE = {
    "out_of_memory": "Make the job use less, or run fewer at once (--max-jobs).",
    "out_of_pids": "Run fewer jobs at once (--max-jobs), or raise the limit.",
    "timeout": "If it is slow and not stuck, raise its timeout.",
    "keeps_ending": "Keep the program in the foreground: leave out a final & and any option that makes it a daemon.",
    "lost": "If it is safe to repeat, give it retries.",
    "sandbox_unavailable": "'qinglong doctor' says what this host can enforce. For code that you trust, the machine's "
    "owner can set sandbox = false.",
    "unsafe_script": "Give the task a sandbox, or move its script to a folder that no sandboxed job can write to.",
    "unsafe_variable": "Give the task a sandbox, or let the machine's owner set that value.",
    "records_damaged": "Run 'qinglong doctor'.",
}
ACTIVITIES: dict[str, str] = {
    RunStatus.QUEUED: "waiting to start",
    RunStatus.RUNNING: "still running",
    RunStatus.RETRY_WAIT: "waiting to try a step again",
    RunStatus.WAITING_APPROVAL: "waiting for approval",
}
_SIGNALS = {
    1: "SIGHUP, sent when a terminal or session closes",
    2: "SIGINT, an interrupt such as Ctrl-C",
    3: "SIGQUIT, a request to quit",
    4: "SIGILL: the program may be built for another CPU",
    6: "SIGABRT: the program gave up on an internal error",
    8: "SIGFPE: an arithmetic fault in the program",
    9: "SIGKILL, sent by another process, or by the kernel when memory runs out",
    11: "SIGSEGV: the program crashed",
    13: "SIGPIPE: it wrote to a pipe or socket that was closed",
    14: "SIGALRM: a timer of its own ran out",
    15: "SIGTERM: another process asked it to stop",
}
_EXIT_CODES = {
    126: "not executable. Check that the file has its execute bit (chmod +x) and is a program",
    127: "command not found. Check its spelling, and that it is installed and on the server's PATH",
}
_CANCELLATIONS = {
    "replaced": 'because a newer run replaced it (overlap = "replace")',
    "task_deleted": "because its task was deleted",
    "task_disabled": "because its task was disabled",
    "task_edited": "because its task was edited",
    "server_stopped": "because the server was stopped",
}


def cancellation(reason: str | None) -> str:
    return _CANCELLATIONS.get(reason or "", "on request")


def listed(names: list[str], more: bool = False) -> str:
    shown = [*names[:LISTED], "others"] if more or len(names) > LISTED else names
    return f"{', '.join(shown[:-1])} and {shown[-1]}" if len(shown) > 1 else shown[0]


def step_name(step: Json) -> str:
    """Such as "main.4 (work)"."""
    return f"{step['stepKey']} ({step['label']})" if "label" in step else str(step["stepKey"])


def skipped_firings(skip: Json) -> str:
    """Such as "3 firings"."""
    return f"{skip['count']:,} or more firings" if skip.get("orMore") else counted(skip["count"], "firing")


def stuck(subject: str, run_id: str, project: str) -> str:
    cancel = command(f"cancel {run_id}", project)
    return f"{subject} seems stuck. If it is, end it with '{cancel}', and give the task a timeout."


def how_it_ended(attempt: AttemptRow) -> str | None:
    """Only a holder of artifact.read may learn this."""
    code, signal = attempt.exit_code, attempt.signal
    if attempt.detail:
        return plain(attempt.detail)
    # The signal that ends a timed-out attempt is ours, and explains nothing.
    if attempt.status == AttemptStatus.TIMED_OUT:
        return None
    if signal:
        return f"Signal {signal} is {_SIGNALS[signal]}." if signal in _SIGNALS else f"It got signal {signal}."
    if code in _EXIT_CODES:
        return f"Exit code {code} means {_EXIT_CODES[code]}."
    if code and code - 128 in _SIGNALS:
        return f"Exit code {code} is how a shell reports signal {code - 128}, {_SIGNALS[code - 128]}."
    return f"Exit code {code}." if code else None
