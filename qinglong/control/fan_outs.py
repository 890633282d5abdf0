"""Which children a fan-out gets, and which of them a retry need not repeat.

Children go by their items' numbers. With a `split` other than "&" there are no numbers, so they go by place, and
fingerprints tell whether a piece has moved. So do the runs that a format 1 store brings along, and their retries.
"""

from collections.abc import Collection

from qinglong.control import workflows
from qinglong.control.inputs import ITEMS, StoredInputs, read_note, start_revision, write_note
from qinglong.control.payloads import PAYLOAD
from qinglong.control.sealed_secrets import SealedSecret
from qinglong.keys.ring import KeyRing
from qinglong.model.environment import Environment
from qinglong.model.limits import STEPS
from qinglong.model.masks import masks_in_outputs
from qinglong.model.run import Run, Step
from qinglong.model.secret import SEPARATOR
from qinglong.model.states import Actor
from qinglong.model.text import one_line
from qinglong.model.variables import LABEL_LENGTH
from qinglong.model.workflow import Workflow
from qinglong.store.base import Transaction
from qinglong.store.reads import secrets as secret_reads
from qinglong.store.writes import runs
from qinglong.store.writes import secrets as secret_writes


def start(tx: Transaction, keys: KeyRing, workflow: Workflow, fan_out: Step) -> dict[str, str | None]:
    """The name of each child, with its label."""
    run, reference = workflow.run, fan_out.spec.for_each
    inputs = StoredInputs(tx, keys, workflow)
    environment = Environment(inputs, run.params)
    if not isinstance(reference, dict) or "secret" not in reference:
        return _listed_children(environment.listed_items(fan_out), environment.masks)
    secret = environment.secret(reference["secret"])
    earlier = read_note(tx, run, fan_out.key + ITEMS)
    if reference.get("split", SEPARATOR) != SEPARATOR or isinstance(earlier, list):
        pieces = list(environment.picked_pieces(secret, reference).values())
        if len(pieces) <= STEPS:
            key_id, before = inputs.fingerprints(fan_out)
            key_id = key_id or keys.active_id()
            now = [keys.fingerprint(key_id, piece) for piece in pieces]
            same = {place for place, (old, new) in enumerate(zip(before, now, strict=False), 1) if old == new}
            _note_start(tx, run, fan_out, [key_id, now], same)
        return dict.fromkeys(map(str, range(1, len(pieces) + 1)))
    items = environment.picked_items(secret, reference)
    if len(items) <= STEPS:
        SealedSecret(keys, run.project_id, reference["secret"]).give_items_rows(tx)
        same = {item.number for item in items if earlier is not None and item.revision <= earlier}
        _note_start(tx, run, fan_out, secret.revision, same)
    return {str(item.number): item.label for item in items}


def _listed_children(items: list[str], masks: set[str]) -> dict[str, str | None]:
    """An item is its child's label, unless any of the items holds a secret."""
    is_secret = bool(masks_in_outputs({"": "\n".join(items)}, masks))
    return {
        str(place): None if is_secret else one_line(item, LABEL_LENGTH) or None for place, item in enumerate(items, 1)
    }


def _note_start(tx: Transaction, run: Run, fan_out: Step, note: object, unchanged: Collection[int]) -> None:
    """A retry takes over a child that succeeded only if its item is `unchanged`."""
    prefix = f"{fan_out.key}."
    stale = {
        key
        for key in run.carried
        if key.startswith(prefix) and int(key.removeprefix(prefix).partition(".")[0]) not in unchanged
    }
    if stale:
        run.carried = [key for key in run.carried if key not in stale]
        runs.drop_carried(tx, run, sorted(stale))
    write_note(tx, run, fan_out.key + ITEMS, note)


def item_is_gone(tx: Transaction, workflow: Workflow, step: Step) -> bool:
    """Whether the step is a child whose item was disabled or deleted after the fan-out started."""
    run, name = workflow.run, step.spec.item_secret
    if not (step.is_item and name and step.parent):
        return False
    if item := secret_reads.item(tx, run.project_id, name, int(step.name)):
        is_gone = (item.disabled_until_ms or 0) > workflow.journal.clock_ms
    else:
        secret = secret_reads.secret(tx, run.project_id, name)
        is_gone = secret is not None and secret.last_number is not None
    return is_gone and start_revision(tx, run, step.parent) is not None


def carry_over(tx: Transaction, earlier_seq: int, retry: Run) -> None:
    """Give a new retry the outputs and labels of the steps it takes over, the fan-outs' notes, and the payload."""
    carried = set(retry.carried)
    if any("." in key for key in carried):
        secret_writes.copy_labels(tx, earlier_seq, retry.seq)
    kept = [key for key in runs.output_keys(tx, earlier_seq) if key in carried or key.endswith((ITEMS, PAYLOAD))]
    if copied := runs.copy_outputs(tx, earlier_seq, retry.seq, kept):
        workflow = workflows.open_workflow(tx, retry.seq, retry.id, Actor.USER)
        workflow.run.bytes += copied
        workflows.save(tx, workflow)
