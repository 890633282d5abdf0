"""What a step is given from the store: secrets and other steps' outputs."""

import json
from typing import Any

from qinglong.control.sealed_secrets import SealedSecret
from qinglong.keys.ring import KeyRing, KeyRingError
from qinglong.model.environment import Share
from qinglong.model.run import Run, Step
from qinglong.model.secret import Secret
from qinglong.model.states import StepFault
from qinglong.model.workflow import Workflow
from qinglong.store.base import Reader, Transaction
from qinglong.store.writes import runs

# Notes are kept among a run's outputs, mostly under a step's key, with these endings. They hold no secret value.
#: What a fan-out's secret was like at its start: its revision, or the fingerprints of its pieces.
ITEMS = ":items"
#: The shares of the secrets that a step may write, as of its latest attempt.
WRITES = ":writes"
#: After a secret's name: the run's change of it is in the audit.
AUDITED = ":audited"


def read_note(db: Reader, run: Run, key: str) -> Any:
    row = runs.outputs(db, run.seq, key)
    return json.loads(bytes(row[1])) if row else None


def write_note(tx: Transaction, run: Run, key: str, note: object) -> None:
    content = json.dumps(note).encode()
    runs.put_outputs(tx, run.seq, key, None, content)
    run.bytes += (len(content) + len(key)) * 3 // 2 + 40


def encode_outputs(
    keys: KeyRing, project: str, values: dict[str, str], masks: tuple[str, ...]
) -> tuple[str | None, bytes]:
    """Outputs that hold a secret are encrypted like one, and masked in the logs of the steps that get them."""
    content = json.dumps([values, masks]).encode()
    return keys.seal(content, f"outputs of {project}") if masks else (None, content)


class StoredInputs:
    def __init__(self, tx: Transaction, keys: KeyRing, workflow: Workflow) -> None:
        self._tx, self._keys, self._run = tx, keys, workflow.run
        self.project, self.now = workflow.run.project_id, workflow.journal.clock_ms
        self._names: dict[str, list[str]] = {}

    def secret(self, name: str, only: int | None = None) -> Secret | None:
        try:
            return SealedSecret(self._keys, self.project, name).load(self._tx, only)
        except KeyRingError as error:
            raise StepFault("secret_unreadable", f"The secret {name} cannot be read. {error.message}") from None

    def names_for_patterns(self, source: str) -> list[str]:
        if source not in self._names:
            from qinglong.control.secret_patterns import names_for_patterns

            self._names[source] = sorted(names_for_patterns(self._tx, self.project, source))
        return self._names[source]

    def outputs(self, step_key: str) -> tuple[dict[str, str], list[str]]:
        if (row := runs.outputs(self._tx, self._run.seq, step_key)) is None:
            return {}, []
        try:
            content = self._keys.unseal(row[0], row[1], f"outputs of {self.project}") if row[0] else row[1]
        except KeyRingError as error:
            raise StepFault("secret_unreadable", f"The outputs of {step_key} cannot be read. {error.message}") from None
        values, masks = json.loads(bytes(content))
        return values, masks

    def start_revision(self, fan_out: Step) -> int | None:
        return start_revision(self._tx, self._run, fan_out)

    def fingerprints(self, fan_out: Step) -> tuple[str | None, list[str]]:
        """Of the pieces at its start, with the id of their key."""
        note = read_note(self._tx, self._run, fan_out.key + ITEMS)
        return (note[0], note[1]) if isinstance(note, list) and self._keys.has(note[0]) else (None, [])

    def piece_has_moved(self, fan_out: Step, position: int, piece: str) -> bool:
        """One that was replaced in its place, such as a fresh cookie, has not."""
        key_id, earlier = self.fingerprints(fan_out)
        mine = self._keys.fingerprint(key_id, piece) if key_id else None
        return mine in earlier and mine != earlier[position - 1]

    def note_shares(self, step: Step, shares: dict[str, Share]) -> None:
        write_note(self._tx, self._run, step.key + WRITES, {name: share._asdict() for name, share in shares.items()})


def start_revision(db: Reader, run: Run, fan_out: Step) -> int | None:
    note = read_note(db, run, fan_out.key + ITEMS)
    return note if isinstance(note, int) else None
