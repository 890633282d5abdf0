"""Which of a subscription's files a task may be running."""

import os
import re
from collections.abc import Iterator

from qinglong.model.task import StepSpec, Task


def script_path(step: StepSpec) -> str:
    """Of a step as a sync writes it, whose last argument is the script. Empty if it runs nothing."""
    return os.path.normpath(os.path.join(step.workdir, step.run[-1])) if step.run else ""


def paths_in(task: Task) -> Iterator[str]:
    """Each word of its commands, as a path in the repository. An import may have wrapped the script in shell code."""
    for step in task.steps.values():
        for argument in [step.run] if isinstance(step.run, str) else step.run or ():
            words = (quoted or plain for quoted, plain in re.findall(r"'([^'\n]+)'|([^\s;&|()'\"]+)", argument))
            yield from (os.path.normpath(os.path.join(step.workdir, word)) for word in (argument, *words))
