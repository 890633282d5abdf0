"""All the checks, in the order in which each relies on the ones before."""

from collections.abc import Iterator

from qinglong.installation import Installation
from qinglong.maintenance.doctor import folder, service, store, task_files, tasks
from qinglong.maintenance.doctor.findings import Finding, problem_from_sentences
from qinglong.maintenance.doctor.mounts import Prober
from qinglong.model.errors import QinglongError


def examine(installation: Installation) -> Iterator[Finding]:
    settings, keys = installation.settings, installation.keys
    prober = Prober()
    yield from folder.check(installation.folder, keys.path, prober, is_local=settings.database is None)
    if prober.hung_mounts:
        return
    try:
        db = installation.open_store("audit")
        yield from store.check(db, keys)
        yield from service.check(db, settings.project)
        yield from tasks.check(db, prober, installation)
        yield from task_files.check(db, prober, settings.project)
    except QinglongError as error:
        yield problem_from_sentences("integrity", error.message, "Put that right, then run doctor again.")
