"""What earlier imports made, so that a later one can tell the user's edits from changes in the source."""

import hashlib
import json
from collections.abc import Sequence
from typing import NamedTuple

from qinglong.keys.ring import write_private
from qinglong.model.errors import InputError
from qinglong.sources.plan import Job


class Record(NamedTuple):
    marks: list[str]
    text: str  # a digest of what was written to the task file
    revision: int = 0
    off_since_ms: int = 0  # the task's time of change, for as long as only imports have changed it and it is off


class Ledger:
    """It holds digests only. It lies beside the keys, so whoever can guess at them can read the secrets anyway."""

    def __init__(self, path: str) -> None:
        self.path = path
        try:
            with open(path, "rb") as file:
                saved = json.load(file)
            self.home: str | None = saved["home"]
            self.tasks = {task_id: Record(*record) for task_id, record in saved["tasks"].items()}
            self.secrets: dict[str, str] = saved["secrets"]
            self.origin: str = saved["origin"]
        except FileNotFoundError:
            self.home, self.tasks, self.secrets, self.origin = None, {}, {}, ""
        except (ValueError, KeyError, TypeError, AttributeError):
            raise InputError(
                f"The record of earlier imports, {path}, is damaged. Delete it and import again."
            ) from None

    def recognise(self, jobs: Sequence[Job]) -> list[str | None]:
        """The id that each job was given before. A surer mark wins, and no id is given twice."""
        found: list[str | None] = [None] * len(jobs)
        free = dict(self.tasks)
        for rank in range(len(jobs[0].marks) if jobs else 0):
            ids_by_mark: dict[str, list[str]] = {}
            for task_id, record in reversed(free.items()):
                ids_by_mark.setdefault(record.marks[rank], []).append(task_id)
            for index, job in enumerate(jobs):
                if not found[index] and (ids := ids_by_mark.get(digest(job.marks[rank]))):
                    found[index] = task_id = ids.pop()
                    del free[task_id]
        return found

    def save(self) -> None:
        saved = {"home": self.home, "origin": self.origin, "tasks": self.tasks, "secrets": self.secrets}
        write_private(self.path, json.dumps(saved).encode())


def digest(text: str) -> str:
    return hashlib.blake2s(text.encode(errors="surrogateescape"), digest_size=10).hexdigest()
