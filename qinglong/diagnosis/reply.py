"""The shape of a diagnosis. It is apart from the code that makes one, which an idle server does not load."""

from enum import StrEnum

from qinglong.model.shapes import BOOLEAN, CODE, COUNT, ID, TIME, VARIABLE, Choice, ListOf, Record, Text
from qinglong.projection.attempts import COMMIT, DETAIL, EXIT_CODE, SIGNAL, TAIL
from qinglong.projection.runs import REVISION_TEXT, RUN_STATUS
from qinglong.projection.steps import LABEL, STEP_STATUS
from qinglong.projection.tasks import MESSAGE, OVERVIEW

MOST_CAUSES = 8
MOST_SKIPPED = 16
MOST_RECEIVERS = 4
#: The length of every other list.
LISTED = 8
NAME_LENGTH = 160
FAILURE_LENGTH = 300


class WaitReason(StrEnum):
    APPROVAL = "approval"
    TURN = "turn"
    RETRY = "retry"
    JITTER = "jitter"
    SERVER = "server"
    STALLED = "stalled"
    NODE = "node"
    DISK_SPACE = "disk_space"
    SLOT = "slot"
    STOPPING = "stopping"
    LOCK = "lock"
    DRAINING = "draining"


WAITING = Record(
    {
        "reason": Choice(*WaitReason),
        "message": MESSAGE,
        # The runs that it waits for, as far as they are this project's.
        "runIds": ListOf(ID, LISTED),
        "steps": ListOf(Record({"stepKey": ID, "question?": Text(1000)}), LISTED),
        "untilMs?": TIME,
        "labels?": ListOf(ID, 16),
        "lock?": ID,
    }
)
_MISSING_MODULE = Record(
    {
        "language": Choice("python", "node"),
        # A file is one that the script names by its path. A standard module is a part of Python itself.
        "kind": Choice("package", "file", "standard"),
        "name": Text(200),
        "package?": Text(200),
    }
)
# `later` says that it came after the run in question.
_LAST_SUCCESS = Record({"runId": ID, "taskRevision": REVISION_TEXT, "finishedAtMs": TIME, "later": BOOLEAN})
CHANGES = Record(
    {
        "keys": ListOf(Text(NAME_LENGTH), LISTED),
        "params": ListOf(VARIABLE, LISTED),
        # The rest needs artifact.read.
        "secrets": ListOf(VARIABLE, LISTED),
        "scripts?": ListOf(Text(NAME_LENGTH), LISTED),
        "commit?": Record({"from": COMMIT, "to": COMMIT}),
    }
)
_UNDELIVERED = ListOf(Record({"name": VARIABLE, "count": COUNT, "failure?": Text(FAILURE_LENGTH)}), MOST_RECEIVERS)
_CAUSE = Record(
    {
        "stepKey": ID,
        "status": STEP_STATUS,
        "required": BOOLEAN,
        "resultCode": CODE,
        "attemptCount": COUNT,
        "explanation": MESSAGE,
        "advice?": MESSAGE,
        # The rest needs artifact.read.
        "label?": LABEL,
        "attemptId?": ID,
        "exitCode?": EXIT_CODE,
        "signal?": SIGNAL,
        "detail?": DETAIL,
        "logTail?": TAIL,
        "missingModule?": _MISSING_MODULE,
        # The subject of the audit's record. It needs audit.read.
        "rejectedBy?": Text(300),
    }
)
DIAGNOSIS = Record(
    {
        "taskId": ID,
        "runId?": ID,
        "status?": RUN_STATUS,
        "summary": Text(12_000),
        "causes": ListOf(_CAUSE, MOST_CAUSES),
        "moreCauses": BOOLEAN,
        "skipped": ListOf(Record({"stepKey": ID, "because": ID}), MOST_SKIPPED),
        "moreSkipped": BOOLEAN,
        # Of a subscription's job. It needs artifact.read.
        "commit?": COMMIT,
        "retryOf?": ID,
        "retriedBy?": ID,
        "cancelReason?": CODE,
        "waiting?": WAITING,
        "runningSteps?": ListOf(ID, LISTED),
        "emptyFanOuts?": ListOf(ID, LISTED),
        "stuck?": BOOLEAN,
        "lastSuccess?": _LAST_SUCCESS,
        "definitionChanged": BOOLEAN,
        "scriptChanged?": BOOLEAN,
        # Present when the task has a newer revision than the one that this run used.
        "editedSince?": BOOLEAN,
        "changes?": CHANGES,
        # The rest only when a task was asked about. `description` and `undelivered` need artifact.read.
        "description?": Text(2000),
        "task?": OVERVIEW,
        "notRunning?": Record({"reason": CODE, "message": MESSAGE}),
        "undelivered?": _UNDELIVERED,
    }
)
