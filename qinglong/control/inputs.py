"""What a step is given from the store: secrets, other steps' outputs, and its item of a fan-out."""

import json

from qinglong.control import secrets
from qinglong.keys.ring import KeyRing, KeyRingError
from qinglong.model.run import Step
from qinglong.model.states import StepFault
from qinglong.model.workflow import Workflow
from qinglong.store.base import Transaction
from qinglong.store.reads import access
from qinglong.store.writes import runs

#: Beside a fan-out's key among a run's outputs: the fingerprints of the secret's items, as they were at its start.
ITEMS = ":items"


def encode_outputs(
    keys: KeyRing, project: str, values: dict[str, str], masks: tuple[str, ...]
) -> tuple[str | None, bytes]:
    """Outputs that hold a secret are encrypted like one, and masked in the logs of the steps that get them."""
    content = json.dumps([values, masks]).encode()
    return keys.seal(content, f"outputs of {project}") if masks else (None, content)


class StoredInputs:
    def __init__(self, tx: Transaction, keys: KeyRing, workflow: Workflow) -> None:
        self._tx, self._keys, self._run = tx, keys, workflow.run
        self.project = workflow.run.project_id

    def secret(self, name: str) -> str | None:
        try:
            return secrets.reveal(self._tx, self._keys, self.project, name)
        except KeyRingError as error:
            raise StepFault("secret_unreadable", f"The secret {name} cannot be read. {error.message}") from None

    def secret_names(self) -> list[str]:
        return access.secret_names(self._tx, self.project)

    def outputs(self, step_key: str) -> tuple[dict[str, str], list[str]]:
        if (row := runs.outputs(self._tx, self._run.seq, step_key)) is None:
            return {}, []
        try:
            content = self._keys.unseal(row[0], row[1], f"outputs of {self.project}") if row[0] else row[1]
        except KeyRingError as error:
            raise StepFault("secret_unreadable", f"The outputs of {step_key} cannot be read. {error.message}") from None
        values, masks = json.loads(bytes(content))
        return values, masks

    def note_items(self, fan_out: Step, items: list[str]) -> None:
        """Children are keyed by position, and a secret can be edited. A retry skips only unchanged items."""
        key_id, earlier = self._fingerprints(fan_out)
        key_id = key_id or self._keys.active_id()
        now = [self._keys.fingerprint(key_id, item) for item in items]
        same = {str(position) for position, pair in enumerate(zip(earlier, now, strict=False), 1) if pair[0] == pair[1]}
        prefix = f"{fan_out.key}."
        stale = {
            key for key in self._run.carried if key.startswith(prefix) and key[len(prefix) :].split(".")[0] not in same
        }
        if stale:
            self._run.carried = [key for key in self._run.carried if key not in stale]
            runs.drop_carried(self._tx, self._run, sorted(stale))
        content = json.dumps([key_id, now]).encode()
        runs.put_outputs(self._tx, self._run.seq, fan_out.key + ITEMS, None, content)
        self._run.bytes += len(content) * 3 // 2

    def item_has_moved(self, fan_out: Step, position: int, item: str) -> bool:
        """An item that was replaced in its place, such as a fresh cookie, has not."""
        key_id, earlier = self._fingerprints(fan_out)
        mine = self._keys.fingerprint(key_id, item) if key_id else None
        return mine in earlier and mine != earlier[position - 1]

    def _fingerprints(self, fan_out: Step) -> tuple[str | None, list[str]]:
        row = runs.outputs(self._tx, self._run.seq, fan_out.key + ITEMS)
        key_id, fingerprints = json.loads(bytes(row[1])) if row else (None, [])
        return (key_id, fingerprints) if key_id and self._keys.has(key_id) else (None, [])
