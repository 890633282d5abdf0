"""Store what a job wrote to $QINGLONG_SECRETS."""

from collections.abc import Mapping

from qinglong.control.inputs import AUDITED, WRITES, read_note, write_note
from qinglong.control.sealed_secrets import SealedSecret
from qinglong.keys.ring import KeyRing, KeyRingError
from qinglong.model.environment import Share
from qinglong.model.errors import InputError
from qinglong.model.masks import masks_in_outputs, masks_in_secrets_file
from qinglong.model.run import Step
from qinglong.model.secret import EMPTY_SECRET, SEPARATOR, Secret, joined, pieces
from qinglong.model.states import AttemptStatus, Outcome
from qinglong.model.variables import check_text
from qinglong.model.workflow import Workflow
from qinglong.store.audit import AuditRecord, insert_audit, new_id, touched_text
from qinglong.store.base import Transaction
from qinglong.store.writes import secrets as writes


def store(
    tx: Transaction,
    keys: KeyRing,
    workflow: Workflow,
    step: Step,
    content: bytes,
    outcome: Outcome,
    outputs: Mapping[str, str],
    masks: tuple[str, ...],
) -> tuple[Outcome, tuple[str, ...]]:
    """Returns the attempt's outcome, and the masks of its outputs. The caller holds the project's lock.

    One refused line loses no other: a token that has just been renewed may be the only one that still works.
    """
    run = workflow.run
    shares = read_note(tx, run, step.key + WRITES) or {}
    values, refusals = _parse(content, list(shares))
    notes = []
    for name, value in values.items():
        try:
            sealed = SealedSecret(keys, run.project_id, name)
            if _write(tx, sealed, Share(**shares[name]), value, by_owner=not step.spec.sandbox):
                _audit(tx, workflow, name)
            else:
                notes.append(f"Its new value of {name} was not stored: a person changed that in the meantime.")
        except (InputError, KeyRingError) as error:
            refusals.append(f"Its new value of {name} was not stored. {error.message}")
    if refusals and outcome.status == AttemptStatus.SUCCEEDED:
        outcome = outcome._replace(status=AttemptStatus.FAILED, code="invalid_secret_write")
    new_masks = masks_in_secrets_file(content)
    detail = " ".join(filter(None, [_masked(outcome.detail or "", new_masks), *refusals[:3], *notes]))
    return outcome._replace(detail=detail or None), tuple({*masks, *masks_in_outputs(outputs, new_masks)})


def _parse(content: bytes, allowed: list[str]) -> tuple[dict[str, str], list[str]]:
    """The last value of each name, and why lines were refused. A refused line may be a secret, so none is quoted."""
    values, refusals = {}, []
    for number, line in enumerate(content.decode("utf-8-sig", "surrogateescape").split("\n"), 1):
        name, _, value = line.removesuffix("\r").partition("=")
        if not line.strip():
            continue
        if name.strip() not in allowed:
            names = ", ".join(allowed) or "it has none"
            refusals.append(f"Line {number} of $QINGLONG_SECRETS sets no name in the step's writes ({names}).")
        elif not value.replace(SEPARATOR, "").strip():
            # A request that failed gives an empty value, which must not wipe out a good one.
            refusals.append(f"Line {number} of $QINGLONG_SECRETS has an empty value.")
        else:
            values[name.strip()] = value
    return values, refusals


def _write(tx: Transaction, sealed: SealedSecret, share: Share, value: str, by_owner: bool) -> bool:
    """False if a person has changed the share since the step got it."""
    check_text(value, "The value")
    writes.lock_secret(tx, sealed.project, sealed.name, wait=True)
    only = share.numbers[0] if share.is_one_item and share.split is None else None
    before, now = sealed.load(tx, only), tx.now()
    if not _is_untouched(before, share):
        return False
    secret = before or EMPTY_SECRET._replace(revision=now)
    after = _with_items(secret, share, value) if share.split is None else _with_pieces(secret, share, value, now)
    # An item that was disabled in the meantime may be renewed, but must not come back under another number.
    if _disabled_count(after, now) < _disabled_count(secret, now):
        return False
    changed = [item for item in after.items.values() if item != secret.items.get(item.number)]
    if changed or after.items.keys() != secret.items.keys():
        stamped = [item._replace(updated_at_ms=now, revision=item.revision or secret.revision) for item in changed]
        after = after.with_items(stamped)._replace(text=after.text, by_owner=secret.by_owner and by_owner)
        sealed.save(tx, before, after)
        sealed.save_undo(tx, before, after, after.revision)
    return True


def _disabled_count(secret: Secret, now: int) -> int:
    return len(secret.items) - len(secret.enabled(now))


def _is_untouched(secret: Secret | None, share: Share) -> bool:
    if secret is None:
        return share.revision < 0
    if share.split is not None or not share.numbers:
        return secret.revision <= share.revision
    return all(number in secret.items and secret.items[number].revision <= share.revision for number in share.numbers)


def _with_items(secret: Secret, share: Share, value: str) -> Secret:
    given = [secret.items[number] for number in share.numbers]
    if share.is_one_item or (len(given) == 1 and SEPARATOR in given[0].value):
        return secret.with_items([given[0]._replace(value=value)])
    after = secret.with_replaced(given, pieces(value, SEPARATOR))
    is_all = len(given) == len(secret.items)
    # A token may hold "&" too. Where no label marks the pieces as accounts, their order comes before their numbers.
    if is_all and joined(after.items.values()) != value and not any(item.label for item in given):
        return secret.with_text(value)
    return after


def _with_pieces(secret: Secret, share: Share, value: str, now: int) -> Secret:
    """For a step that cuts the value with a `split` of its own."""
    split = share.split or SEPARATOR
    cut, new = secret.value(now).split(split), pieces(value, split)
    filled = [index for index, piece in enumerate(cut) if piece]
    given = [item.number for item in secret.enabled(now)]
    if not share.is_one_item and len(share.numbers) == len(filled):
        return _with_items(secret, Share(revision=share.revision, numbers=given), value)
    if len(new) != len(share.numbers) or max(share.numbers, default=0) > len(filled):
        raise InputError("It must hold as many items as the step was given.")
    for place, piece in zip(share.numbers, new, strict=True):
        cut[filled[place - 1]] = piece
    return _with_items(secret, Share(revision=share.revision, numbers=given), split.join(cut))


def _masked(detail: str, masks: set[str]) -> str:
    for mask in sorted(masks, key=len, reverse=True):
        detail = detail.replace(mask, "***")
    return detail


def _audit(tx: Transaction, workflow: Workflow, name: str) -> None:
    """Once for each run and secret, or one wide fan-out would push people's changes out of the audit."""
    if read_note(tx, workflow.run, name + AUDITED):
        return
    write_note(tx, workflow.run, name + AUDITED, True)
    record = AuditRecord(
        project_id=workflow.run.project_id,
        request_id=new_id(),
        operation_id="secret.write",
        subject=f"run:{workflow.run.id}",
        outcome="allowed",
        reasons="",
        target=name,
        occurred_at_ms=tx.now(),
        is_change=1,
        result="stored",
        touched=touched_text([f"secret:{name}", f"task:{workflow.run.task_id}"]),
    )
    tx.execute(*insert_audit([record]))
