"""The ways in which a sync fails. Each becomes the result code of its run."""

import os

from qinglong.model.errors import ConflictError, QinglongError

#: The child that syncs exits with the first status for the first code, and so on. It needs no disk to say that.
CODES = (
    "sync_failed",
    "fetch_failed",
    "subscription_too_large",
    "install_failed",
    "command_not_found",
    "sandbox_unavailable",
    "not_synced",
    "missing_secret",
)
FIRST_STATUS = 10
#: Starts the child's last line, which gives the cause.
PREFIX = "qinglong: "


class FetchError(QinglongError):
    code = "fetch_failed"


class CommitGoneError(FetchError):
    """The source answers, but does not have what was asked for."""


class TooLargeError(QinglongError):
    code = "subscription_too_large"

    def __init__(self, what: str) -> None:
        super().__init__(f"It has more than {what}, which is the limit for a subscription.")


def require_git() -> None:
    if not any(os.access(os.path.join(folder, "git"), os.X_OK) for folder in os.get_exec_path()):
        advice = "Install it, or subscribe to the repository's archive (.tar.gz or .zip)."
        raise ConflictError(f"git is not installed. {advice}", "command_not_found")
