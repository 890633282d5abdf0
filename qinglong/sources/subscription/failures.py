"""The ways in which a sync fails. Each becomes the result code of its run."""

from qinglong.model.errors import QinglongError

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
