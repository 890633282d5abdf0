"""What a source has brought so far, so that a later merge can tell the user's edits from changes in the source."""

import hashlib
import json
import os
from collections.abc import Sequence

from qinglong.control.sources import salt_of, with_salt
from qinglong.keys.ring import KeyRing
from qinglong.model.errors import ConflictError
from qinglong.model.shapes import Json
from qinglong.sources.plan import PlannedTask
from qinglong.store.base import Reader, Transaction
from qinglong.store.reads import sources as reads
from qinglong.store.reads.sources import SourceRow, SourceSecret, SourceTask
from qinglong.store.writes import sources as writes


class SourceLedger:
    """One named source's rows. Change the attributes, then `save` in the transaction that stores the tasks."""

    def __init__(self, db: Reader, keys: KeyRing, project: str, name: str) -> None:
        self.project, self.name = project, name
        self._keys = keys
        row = reads.source(db, project, name)
        self.revision = row.revision if row else 0
        self.origin = row.origin if row else ""
        self.settings: Json = json.loads(row.settings) if row else {}
        self._saved_tasks = reads.tasks(db, project, name)
        self._saved_secrets = reads.secrets(db, project, name)
        self.tasks: dict[str, SourceTask] = dict(self._saved_tasks)
        self.secrets: dict[str, SourceSecret] = dict(self._saved_secrets)
        salt = salt_of(row, keys, project, name) if row else b""
        self._salt = salt or b""
        if salt is None:
            # The digests were lost with the key. The merge finds the tasks again by their definitions.
            self.tasks = {}
            self.secrets = {name: secret._replace(digest="") for name, secret in self.secrets.items()}

    def digest(self, text: str) -> str:
        """For marks and values, which may hold a password."""
        return self._salted(plain_digest(text))

    def marks_of(self, planned: PlannedTask, place: str = "") -> str:
        """The place comes last, where `recognise` does not look."""
        return " ".join(map(self.digest, (*planned.marks, place) if place else planned.marks))

    def came_from(self, task_id: str, place: str) -> bool:
        return not place or self.tasks[task_id].marks.endswith(f" {self.digest(place)}")

    def add_salt(self) -> None:
        """Call it before taking the digest of a secret. A source that brings none has no salt, and needs no keys."""
        if self._salt:
            return
        self._salt = os.urandom(16)
        for task_id, task in self.tasks.items():
            self.tasks[task_id] = task._replace(marks=" ".join(map(self._salted, task.marks.split())))
        for name, secret in self.secrets.items():
            self.secrets[name] = secret._replace(digest=secret.digest and self._salted(secret.digest))

    def _salted(self, digest: str) -> str:
        return hashlib.blake2s(digest.encode(), key=self._salt, digest_size=10).hexdigest() if self._salt else digest

    def recognise(self, planned: Sequence[PlannedTask]) -> list[str | None]:
        """The id that each task was given before. A surer mark wins, and no id is given twice."""
        found: list[str | None] = [None] * len(planned)
        unclaimed = {task_id: task.marks.split() for task_id, task in self.tasks.items()}
        for rank in range(len(planned[0].marks) if planned else 0):
            # Each list is in reverse, so that pop() gives the task that came first.
            ids_by_mark: dict[str, list[str]] = {}
            for task_id, marks in reversed(unclaimed.items()):
                if rank < len(marks):
                    ids_by_mark.setdefault(marks[rank], []).append(task_id)
            for index, task in enumerate(planned):
                if not found[index] and (ids := ids_by_mark.get(self.digest(task.marks[rank]))):
                    found[index] = task_id = ids.pop()
                    del unclaimed[task_id]
        return found

    def save(self, tx: Transaction) -> None:
        """The caller holds the project's lock."""
        project, source = self.project, self.name
        if (current := reads.source(tx, project, source)) and current.revision != self.revision:
            raise ConflictError(f"Another command changed the tasks from {source} in the meantime. Try again.")
        settings = json.dumps(self.settings)
        row = SourceRow(
            revision=self.revision + 1, origin=self.origin, settings=settings, key_id=None, sealed_salt=None
        )
        writes.put_source(tx, project, source, with_salt(row, self._keys, project, source, self._salt))
        for task_id in self._saved_tasks.keys() - self.tasks.keys():
            writes.delete_task(tx, project, source, task_id)
        for task_id, task in self.tasks.items():
            if task != self._saved_tasks.get(task_id):
                writes.put_task(tx, project, source, task_id, task)
        for name, secret in self.secrets.items():
            if secret != self._saved_secrets.get(name):
                writes.put_secret(tx, project, source, name, secret)


def plain_digest(text: str) -> str:
    return hashlib.blake2s(text.encode(errors="surrogateescape"), digest_size=10).hexdigest()
