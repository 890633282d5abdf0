"""What differs between a run and its task's last success. Names only, never a value."""

from qinglong.diagnosis.reply import LISTED, NAME_LENGTH
from qinglong.model import variables
from qinglong.model.shapes import Json
from qinglong.model.text import one_line
from qinglong.projection.attempts import COMMIT_KEY, DIGESTS
from qinglong.projection.pages import parse_stored, present
from qinglong.projection.run_params import given_params
from qinglong.store.base import Reader
from qinglong.store.reads import run_attempts, runs, secrets, tasks
from qinglong.store.reads.runs import RunRow
from qinglong.store.reads.tasks import TaskRow


def since_last_success(db: Reader, run: RunRow, task: TaskRow | None, with_details: bool) -> Json:
    """The fields of a diagnosis that say so."""
    success = runs.at(db, task.last_success_seq) if task else None
    if success is None or success.finished_at_ms is None:
        return {"definitionChanged": False}
    older, newer = sorted((success.revision, run.revision))
    result: Json = {
        "lastSuccess": {
            "runId": success.id,
            "taskRevision": str(success.revision),
            "finishedAtMs": success.finished_at_ms,
            "later": success.seq > run.seq,
        },
        "definitionChanged": older != newer,
    }
    if success.seq == run.seq:
        return result
    keys = tasks.changed_keys(db, run.project_id, run.task_id, older, newer) if older != newer else []
    scripts = _changed_scripts(db, success, run)
    commits = {"from": commit_of(db, success), "to": commit_of(db, run)} if COMMIT_KEY in scripts else None
    scripts = [name for name in scripts if name != COMMIT_KEY]
    changes = present(
        keys=_shortened(keys),
        params=_changed_params(db, success, run)[:LISTED],
        secrets=_changed_secrets(db, success, run)[:LISTED] if with_details and success.seq < run.seq else [],
        scripts=_shortened(scripts) if with_details and scripts else None,
        commit=commits if with_details else None,
    )
    return result | present(scriptChanged=True if scripts else None, changes=changes if any(changes.values()) else None)


def commit_of(db: Reader, run: RunRow) -> str | None:
    """Its subscription's commit, if it has one."""
    return max((digest for name, digest in _digests(db, run) if name == COMMIT_KEY), default=None)


def _shortened(names: list[str]) -> list[str]:
    """The end of a long key or path tells the most."""
    lines = [one_line(name, len(name)) for name in names[:LISTED]]
    return [line if len(line) <= NAME_LENGTH else f"…{line[1 - NAME_LENGTH :]}" for line in lines]


def _changed_params(db: Reader, success: RunRow, run: RunRow) -> list[str]:
    """A run whose inputs are damaged cannot be compared, and must still be diagnosed."""
    then, now = given_params(db, success), given_params(db, run)
    if then is None or now is None:
        return []
    return sorted(name for name in then | now if then.get(name) != now.get(name))


def _changed_secrets(db: Reader, success: RunRow, run: RunRow) -> list[str]:
    if not (wanted := tasks.named_secrets(db, run.project_id, run.task_id, run.revision)):
        return []
    changed = secrets.secrets_set_between(db, run.project_id, success.created_at_ms, run.finished_at_ms)
    patterns = list(filter(variables.is_pattern, wanted))
    return [name for name in changed if name in wanted or any(variables.matches(each, name) for each in patterns)]


def _changed_scripts(db: Reader, success: RunRow, run: RunRow) -> list[str]:
    """A script of which only one run has a digest may well be unchanged, so it is not named."""
    then, now = _digests(db, success), _digests(db, run)
    return sorted({name for name, _ in now - then} & {name for name, _ in then})


def _digests(db: Reader, run: RunRow) -> set[tuple[str, str]]:
    return {pair for text in run_attempts.script_digests(db, run.seq) for pair in parse_stored(text, DIGESTS).items()}
