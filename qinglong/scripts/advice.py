"""The one command that adds a missing package, for a script in a folder whose packages we install."""

from contextlib import suppress

from qinglong.model.confinement import is_relative
from qinglong.model.errors import StoreError
from qinglong.model.shapes import Json
from qinglong.model.task import StepSpec, load_task
from qinglong.model.text import command
from qinglong.store.base import Reader
from qinglong.store.reads import tasks
from qinglong.store.reads.runs import RunRow


def advice_to_add(db: Reader, run: RunRow, step_key: str, module: Json) -> str | None:
    step = _step(db, run, step_key)
    if module["kind"] != "package" or step is None or not is_relative(step.workdir):
        return None
    language, flag = ("Node", "--npm") if module["language"] == "node" else ("Python", "--pip")
    if step.subscription:
        words = f"subscribe {step.subscription} {flag} +{module['package']}"
    else:
        words = f"packages add {flag} {module['package']}"
    return (
        f"{language} cannot find the module {module['name']}. "
        f"If it is a package that you trust, add it with '{command(words, run.project_id)}'."
    )


def _step(db: Reader, run: RunRow, step_key: str) -> StepSpec | None:
    """None for a step of a called task, whose revision we do not know here."""
    with suppress(StoreError):
        task = load_task(tasks.definition_text(db, run.project_id, run.task_id, run.revision))
        step = task.steps.get(step_key.partition(".")[0])
        return step if step and step.run else None
    return None
