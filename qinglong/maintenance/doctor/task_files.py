"""Tasks whose file has been deleted or moved. They go on firing, which may not be what was meant."""

import os
import shlex
from collections.abc import Iterator
from functools import partial

from qinglong.control.task_files import is_missing, stored_files
from qinglong.maintenance.doctor.findings import Finding, task_name, warning
from qinglong.maintenance.doctor.mounts import Prober, Visit, hung_mount
from qinglong.maintenance.doctor.service import active_projects
from qinglong.model.text import command, some_of
from qinglong.store.base import Store


def check(store: Store, prober: Prober, current_project: str) -> Iterator[Finding]:
    def check_file(project: str, path: str, task_ids: list[str], visit: Visit) -> Iterator[Finding]:
        visit(path)
        if is_missing(path, store.clustered):
            names = some_of([task_name(project, task_id, current_project) for task_id in task_ids])
            prune = command(f"apply --prune {shlex.quote(path)}", project)
            fix = f"To keep them, write the file again with 'qinglong export'. To delete them, run: {prune}"
            yield warning("files", f"The task file {path} is gone. Its tasks are still stored: {names}.", fix)

    already_named = set(prober.hung_mounts)
    checks = [
        partial(check_file, project, path, task_ids)
        for project in active_projects(store)
        for path, task_ids in stored_files(store, project).items()
        # A relative path would mean another file from each folder that doctor is run in.
        if os.path.isabs(path)
    ]
    findings = dict.fromkeys(finding for found in prober.run(checks) for finding in found)
    yield from (finding for finding in findings if finding not in map(hung_mount, already_named))
