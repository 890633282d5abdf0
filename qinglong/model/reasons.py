"""Why a step failed or a firing started no run, in words."""

# An observer sees these, so they name the class of cause and no exit code, command or output.
CAUSES = {
    "exit_nonzero": "its command reported an error",
    "command_not_found": "a command that it calls was not found",
    "not_executable": "a command that it calls is there but could not be executed",
    "killed": "its process was ended by a signal",
    "out_of_memory": "its process was killed, most likely because memory ran out",
    "out_of_pids": "it could not start another process, because the limit on processes was reached",
    "timeout": "it ran past its time limit",
    "keeps_ending": "it is to be kept alive, but keeps exiting soon after its start",
    "lost": "the service or machine that ran it stopped before it finished, so its result is unknown",
    "missing_secret": "a secret that it needs is not set",
    "secret_unreadable": "a secret that it needs cannot be decrypted with the keys at hand",
    "missing_workdir": "its working folder is missing or cannot be entered",
    "user_unavailable": "it could not be run as the user that it names",
    "variable_too_large": "its variables are larger than Linux allows",
    "invalid_output": "it wrote something other than NAME=value lines, or too much, to its output file",
    "invalid_secret_write": "what it wrote to $QINGLONG_SECRETS was refused",
    "items_changed": "the secret that it fans out over was set anew while it ran, and its item moved",
    "item_removed": "its item was disabled or deleted before its turn",
    "sandbox_unavailable": "it must run in a sandbox, and could not be given one",
    "unsafe_script": "it has no sandbox, and would run from a folder that sandboxed jobs can write to",
    "unsafe_variable": "a secret or output that the owner did not set would change how its programs load",
    "fetch_failed": "the subscription's scripts could not be fetched",
    "subscription_too_large": "what the subscription fetched passes a limit",
    "install_failed": "the packages that its scripts need could not be installed",
    "sync_failed": "the fetched scripts could not be put in place",
    "not_synced": "this machine does not have its subscription's scripts",
    "records_damaged": "the stored records of its run are damaged",
    "too_many_steps": "its children would pass the limits of a run",
    "spawn_failed": "its process could not be started",
    "rejected": "someone rejected the approval",
}
_NOT_RUN = {
    "overlap": "run {run} was still active",
    "queue_full": 'run {run} was already waiting (overlap = "queue" lets one wait)',
    "missed": "it was over 60 s late: the service was down, the machine slept, or the clock jumped forward",
    "late": "the service was running but late, and went straight to the latest firing",
    "already_run": "the clock was set back, and that time had already had its run",
    "too_many_waiting": "10,000 runs were already waiting, and this task had 10 or more of them",
    "schedule_error": "its schedule could not be evaluated",
    "project_archived": "its project is archived",
    "cannot_start": "a task that it calls is missing or damaged",
}


def not_run(reason: str, run_id: str | None) -> str:
    return _NOT_RUN.get(reason, "of {reason}").format(run=run_id, reason=reason)
