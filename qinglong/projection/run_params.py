"""The parameters that a run was started with."""

import json

from qinglong.model.limits import KIB, REPLY_BYTES
from qinglong.model.shapes import VARIABLE, Json, ListOf, Record, Table, Text
from qinglong.projection.pages import encode, untrusted
from qinglong.store.base import Reader
from qinglong.store.reads import runs, tasks
from qinglong.store.reads.runs import RunRow

_VALUES = Table("Parameters by name.", Text(2**24))
# `truncated` names the parameters whose values were cut short to fit the reply.
RUN_PARAMS = Record({"params": _VALUES, "truncated": ListOf(VARIABLE, 1024)})


def given_params(db: Reader, run: RunRow) -> dict[str, str] | None:
    """Those that differ from the defaults. None if the run's inputs are damaged."""
    try:
        inputs = json.loads(runs.inputs(db, run.seq) or "{}")
    except ValueError:
        return None
    params = inputs.get("params", {}) if isinstance(inputs, dict) else None
    return params if _VALUES.accepts(params) else None


def read_params(db: Reader, project: str, args: Json) -> Json:
    """With the defaults of the run's own revision."""
    from qinglong.model.task import load_definition

    run = runs.require(db, project, args["runId"])
    if (given := given_params(db, run)) is None:
        raise untrusted("malformed parameters")
    params = load_definition(tasks.definition_text(db, project, run.task_id, run.revision)).get("params", {}) | given
    longest = max(map(len, params.values()), default=0)
    while True:
        reply = {
            "params": {name: value[:longest] for name, value in params.items()},
            "truncated": [name for name, value in params.items() if len(value) > longest],
        }
        if not longest or len(encode(reply).encode()) <= REPLY_BYTES - KIB:
            return reply
        longest = longest * 3 // 4
