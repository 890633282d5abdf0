"""Codes put into words."""

from qinglong.store.reads.runs import AttemptRow

# An observer sees these, so they name the class of cause and no exit code, command or output.
CAUSES = {
    "exit_nonzero": "its command reported an error",
    "command_not_found": "a command that it calls was not found",
    "not_executable": "a command that it calls could not be executed: no permission, or not a program",
    "killed": "its process was ended by a signal",
    "out_of_memory": "its process was killed, most likely because memory ran out",
    "out_of_pids": "it could not start another process, because the limit on processes was reached",
    "timeout": "it ran past its time limit",
    "lost": "the service or machine that ran it stopped before it finished, so its result is unknown",
    "missing_secret": "a secret that it needs is not set",
    "secret_unreadable": "a secret that it needs cannot be decrypted with the keys at hand",
    "missing_workdir": "its working folder is missing or cannot be entered",
    "user_unavailable": "it could not be run as the user that it names",
    "variable_too_large": "its variables are larger than Linux allows",
    "invalid_output": "it wrote something other than NAME=value lines, or too much, to its output file",
    "too_many_steps": "its children would pass the limits of a run",
    "spawn_failed": "its process could not be started",
    "rejected": "the approval was refused",
}
_SIGNALS = {
    1: "SIGHUP: its terminal or session was closed",
    2: "SIGINT: it was interrupted",
    4: "SIGILL: the program may be built for another CPU",
    6: "SIGABRT: the program gave up on an internal error",
    8: "SIGFPE: an arithmetic fault in the program",
    9: "SIGKILL: from someone else, or from the kernel when memory runs out",
    11: "SIGSEGV: the program crashed",
    13: "SIGPIPE: it wrote to a pipe or socket that was closed",
    15: "SIGTERM: something else asked it to stop",
}
CANCELLATIONS = {
    "requested": "someone asked for that",
    "replaced": 'a newer run replaced it (overlap = "replace")',
    "task_deleted": "its task was deleted",
}
_NOT_RUN = {
    "overlap": "run {run} was still active",
    "queue_full": 'run {run} was already waiting (overlap = "queue" lets one wait)',
    "missed": "it was over 60 s late: the service was down, or the clock jumped forward",
    "too_many_waiting": "10,000 runs were already waiting",
    "schedule_error": "its schedule could not be evaluated",
    "project_archived": "its project is archived",
    "cannot_start": "a task that it calls is missing or damaged",
}


def not_run(reason: str, run_id: str | None) -> str:
    return _NOT_RUN.get(reason, "of {reason}").format(run=run_id, reason=reason)


def particulars(attempt: AttemptRow) -> str | None:
    """What only a holder of artifact.read may learn of how an attempt ended."""
    code = attempt.exit_code
    if attempt.detail:
        return attempt.detail
    if attempt.signal:
        return f"Signal {attempt.signal}" + (f", {_SIGNALS[attempt.signal]}." if attempt.signal in _SIGNALS else ".")
    if code == 127:
        return "Exit code 127: check the name, and that it is installed on the PATH that jobs get."
    if code == 126:
        return "Exit code 126: check that the file has its execute bit (chmod +x) and is a program."
    if code and code - 128 in _SIGNALS:
        return f"Exit code {code}, which is how a shell reports signal {code - 128}, {_SIGNALS[code - 128]}."
    return f"Exit code {code}." if code else None
