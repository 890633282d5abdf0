"""A secret to and from its rows. Each value is encrypted, and bound to its project, name and number."""

import json
from typing import NamedTuple

from qinglong.keys.ring import KeyRing
from qinglong.model.secret import EMPTY_SECRET, SEPARATOR, Item, Secret, joined, pieces
from qinglong.model.variables import check_value_bytes
from qinglong.store.base import Reader, Transaction
from qinglong.store.reads import secrets as reads
from qinglong.store.reads.secrets import ItemRow, SecretRow, UndoRow
from qinglong.store.writes import secrets as writes

#: How many deleted secrets of a project `undo` can bring back.
DELETED_KEPT = 32


class Undo(NamedTuple):
    """How a secret was before its last change."""

    #: With only the items that were changed or deleted. None if the change created the secret.
    earlier: Secret | None
    added_numbers: list[int]


class SealedSecret:
    def __init__(self, keys: KeyRing, project: str, name: str) -> None:
        self._keys, self.project, self.name = keys, project, name

    def _context(self, part: str = "") -> str:
        return f"{part}secret {self.name} of {self.project}"

    def _unseal(self, row: SecretRow | ItemRow | UndoRow, part: str = "") -> str:
        return self._keys.unseal(row.key_id, row.sealed, self._context(part)).decode()

    def load(self, db: Reader, only: int | None = None) -> Secret | None:
        """With `only`, the other items may be left out, so that the cost does not grow with their number."""
        while row := reads.secret(db, self.project, self.name):
            text = self._unseal(row) if row.sealed else None
            if row.last_number is None:
                items = [
                    Item(number=number, value=value, updated_at_ms=row.updated_at_ms, revision=row.revision, moved=True)
                    for number, value in enumerate(pieces(text or "", SEPARATOR), 1)
                ]
            else:
                items = self._load_items(db, only)
                # Without a lock, a change may have been committed between the two reads.
                if reads.secret(db, self.project, self.name) != row:
                    continue
            return Secret(
                items={item.number: item for item in items},
                last_number=row.last_number or len(items),
                text=text,
                revision=row.revision,
                by_owner=bool(row.by_owner),
            )
        return None

    def _load_items(self, db: Reader, only: int | None) -> list[Item]:
        if only is None:
            rows = reads.items(db, self.project, self.name)
        else:
            rows = [row] if (row := reads.item(db, self.project, self.name, only)) else []
        return [
            Item(
                number=row.number,
                value=self._unseal(row, f"item {row.number} of "),
                label=row.label,
                disabled_until_ms=row.disabled_until_ms,
                updated_at_ms=row.updated_at_ms,
                revision=row.revision,
                moved=bool(row.moved),
            )
            for row in rows
        ]

    def save(self, tx: Transaction, before: Secret | None, after: Secret) -> None:
        """Write what differs. A secret that is only ever set whole stays one row."""
        row = reads.secret(tx, self.project, self.name)
        stored = before if row and row.last_number is not None else None
        unread_bytes = row.item_bytes - _item_bytes(stored) if row and stored else 0
        # Disabled items count too, so that enabling one can never be refused.
        value_bytes = unread_bytes + _item_bytes(after) - 1 if after.text is None else len(after.text.encode())
        check_value_bytes(self.name, value_bytes)
        has_rows = stored is not None or not after.is_plain
        self._write_secret(tx, after, has_rows=has_rows, at_ms=tx.now(), unread_bytes=unread_bytes)
        if has_rows:
            self._write_items(tx, stored or EMPTY_SECRET, after)

    def give_items_rows(self, tx: Transaction) -> None:
        """So that each child of a fan-out reads only its own. A claim holds a task's lock, so it must not wait here."""
        row = reads.secret(tx, self.project, self.name)
        if row and row.last_number is None and writes.lock_secret(tx, self.project, self.name, wait=False):
            row, secret = reads.secret(tx, self.project, self.name), self.load(tx)
            if row and secret:
                self._write_secret(tx, secret, has_rows=True, at_ms=row.updated_at_ms)
                self._write_items(tx, EMPTY_SECRET, secret)

    def _write_secret(self, tx: Transaction, secret: Secret, has_rows: bool, at_ms: int, unread_bytes: int = 0) -> None:
        if secret.text is None or (has_rows and secret.text == joined(secret.items.values())):
            key_id, sealed = self._keys.active_id(), b""
        else:
            key_id, sealed = self._keys.seal(secret.text.encode(), self._context())
        row = SecretRow(
            updated_at_ms=at_ms,
            revision=secret.revision,
            by_owner=int(secret.by_owner),
            last_number=secret.last_number if has_rows else None,
            item_bytes=unread_bytes + _item_bytes(secret) if has_rows else 0,
            key_id=key_id,
            sealed=sealed,
        )
        writes.put_secret(tx, self.project, self.name, row)

    def _write_items(self, tx: Transaction, stored: Secret, secret: Secret) -> None:
        for number in stored.items.keys() - secret.items.keys():
            writes.delete_item(tx, self.project, self.name, number)
        for item in secret.items.values():
            if item != stored.items.get(item.number):
                self._write_item(tx, item)

    def _write_item(self, tx: Transaction, item: Item) -> None:
        key_id, sealed = self._keys.seal(item.value.encode(), self._context(f"item {item.number} of "))
        row = ItemRow(
            number=item.number,
            label=item.label,
            disabled_until_ms=item.disabled_until_ms,
            updated_at_ms=item.updated_at_ms,
            revision=item.revision,
            moved=int(item.moved),
            key_id=key_id,
            sealed=sealed,
        )
        writes.put_item(tx, self.project, self.name, row)

    def load_undo(self, db: Reader) -> Undo | None:
        if (row := reads.undo(db, self.project, self.name)) is None:
            return None
        earlier, added_numbers = json.loads(self._unseal(row, "undo of "))
        if earlier is not None:
            if (changed := earlier.pop("items")) is None:
                items = EMPTY_SECRET.with_text(earlier["text"]).items
            else:
                items = {item["number"]: Item(**item) for item in changed}
            earlier = Secret(items=items, **earlier)
        return Undo(earlier=earlier, added_numbers=added_numbers)

    def save_undo(self, tx: Transaction, before: Secret | None, after: Secret | None, revision: int) -> None:
        earlier, added_numbers = None, []
        if before:
            now = after.items if after else {}
            changed = (item._asdict() for item in before.items.values() if item != now.get(item.number))
            earlier = before._asdict() | {"items": None if before.is_plain else list(changed)}
            added_numbers = sorted(now.keys() - before.items.keys())
        self._write_undo(tx, revision, json.dumps([earlier, added_numbers], ensure_ascii=False))
        if after is None:
            writes.forget_deleted(tx, self.project, DELETED_KEPT)

    def _write_undo(self, tx: Transaction, revision: int, content: str) -> None:
        key_id, sealed = self._keys.seal(content.encode(), self._context("undo of "))
        writes.put_undo(tx, self.project, self.name, UndoRow(revision=revision, key_id=key_id, sealed=sealed))

    def reseal(self, tx: Transaction) -> bool:
        """Encrypt it with the newest key. False if there is no secret. Raises KeyRingError if it cannot be read."""
        undo = reads.undo(tx, self.project, self.name)
        if undo and self._keys.has(undo.key_id):
            self._write_undo(tx, undo.revision, self._unseal(undo, "undo of "))
        row, secret = reads.secret(tx, self.project, self.name), self.load(tx)
        if row and secret:
            self._write_secret(tx, secret, has_rows=row.last_number is not None, at_ms=row.updated_at_ms)
            if row.last_number is not None:
                self._write_items(tx, EMPTY_SECRET, secret)
        return row is not None


def _item_bytes(secret: Secret) -> int:
    return sum(len(item.value.encode()) + len(SEPARATOR) for item in secret.items.values())
