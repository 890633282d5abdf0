"""All the checks, in the order in which each relies on the ones before."""

from collections.abc import Callable, Iterator

from qinglong.keys.ring import KeyRing
from qinglong.maintenance.doctor import folder, service, store, tasks
from qinglong.maintenance.doctor.findings import Finding, problem_from_sentences
from qinglong.maintenance.doctor.mounts import HUNG_MOUNT
from qinglong.model.errors import QinglongError
from qinglong.settings import Settings
from qinglong.store.base import Store
from qinglong.store.folder import DataFolder


def examine(settings: Settings, open_store: Callable[[], Store]) -> Iterator[Finding]:
    keys = KeyRing(settings.keys)
    about_folder = folder.check(DataFolder(settings.data), keys.path)
    yield from about_folder
    if any(finding.check == HUNG_MOUNT for finding in about_folder):
        return
    try:
        db = open_store()
        yield from store.check(db, keys)
        yield from service.check(db)
        yield from tasks.check(db, keys, settings.project, settings.labels)
    except QinglongError as error:
        yield problem_from_sentences("integrity", error.message, "Put that right, then run doctor again.")
