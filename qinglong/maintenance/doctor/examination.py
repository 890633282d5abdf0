"""All the checks, in the order in which each relies on the ones before."""

from collections.abc import Iterator

from qinglong.installation import Installation
from qinglong.maintenance.doctor import folder, service, store, tasks
from qinglong.maintenance.doctor.findings import Finding, problem_from_sentences
from qinglong.maintenance.doctor.mounts import HUNG_MOUNT
from qinglong.model.errors import QinglongError


def examine(installation: Installation) -> Iterator[Finding]:
    settings, keys = installation.settings, installation.keys
    about_folder = folder.check(installation.folder, keys.path, is_local=settings.database is None)
    yield from about_folder
    if any(finding.check == HUNG_MOUNT for finding in about_folder):
        return
    try:
        db = installation.open_store("audit")
        yield from store.check(db, keys)
        yield from service.check(db, settings.project)
        yield from tasks.check(db, installation)
    except QinglongError as error:
        yield problem_from_sentences("integrity", error.message, "Put that right, then run doctor again.")
