"""Change secrets and their items. Each change is one step for `undo`."""

from collections.abc import Sequence
from contextlib import suppress

from qinglong.control.sealed_secrets import SealedSecret
from qinglong.keys.ring import KeyRing, KeyRingError
from qinglong.model.errors import ConflictError, InputError, NotFoundError, suggestion
from qinglong.model.secret import EMPTY_SECRET, Item, NewItem, Secret, check_item, joined
from qinglong.model.variables import check_name, check_text
from qinglong.store.base import Reader, Transaction
from qinglong.store.reads import access as access_reads
from qinglong.store.reads import secrets as reads
from qinglong.store.writes import access
from qinglong.store.writes import secrets as writes


def reveal(db: Reader, keys: KeyRing, project: str, name: str) -> str | None:
    """What a job would get."""
    secret = SealedSecret(keys, project, name).load(db)
    return secret.value(db.now()) if secret else None


def require(db: Reader, keys: KeyRing, project: str, name: str) -> Secret:
    if (secret := SealedSecret(keys, project, name).load(db)) is None:
        raise _not_found(db, project, name)
    return secret


def _not_found(db: Reader, project: str, name: str) -> NotFoundError:
    hint = suggestion(name, reads.secret_names(db, project))
    return NotFoundError(f"There is no such secret in this project.{hint}", "secret_not_found")


class SecretEditor:
    """Makes one change to one secret. `by_owner` says whether its author is as strong as the command line."""

    def __init__(self, tx: Transaction, keys: KeyRing, project: str, name: str, by_owner: bool) -> None:
        check_name(name)
        self._tx, self._keys, self._project, self._name, self._by_owner = tx, keys, project, name, by_owner
        self._sealed = SealedSecret(keys, project, name)
        access.lock_project(tx, project)
        writes.lock_secret(tx, project, name, wait=True)

    def set_whole(self, text: str) -> list[str]:
        """Returns the labels whose values are gone."""
        before = self._load_or_drop()
        after = (before or EMPTY_SECRET).with_text(text)._replace(by_owner=True)
        self._commit(before, after)
        kept = {item.label for item in after.items.values()}
        return [item.label for item in (before or EMPTY_SECRET).items.values() if item.label and item.label not in kept]

    def set_items(self, items: Sequence[NewItem]) -> None:
        """Replace it whole, with items numbered from 1."""
        for item in items:
            check_item(item.value)
        self._commit(self._load_or_drop(), EMPTY_SECRET.with_added(items))

    def add(self, value: str, label: str | None = None) -> Item:
        check_item(value)
        before = self._sealed.load(self._tx)
        after = (before or EMPTY_SECRET).with_added([NewItem(value=value, label=label)])
        self._commit(before, after)
        return after.items[after.last_number]

    def set_item(self, which: int | str, value: str) -> Item:
        """The number that an added item would get adds it."""
        check_item(value)
        before = self._sealed.load(self._tx) or EMPTY_SECRET
        if str(which) == str(before.last_number + 1):
            return self.add(value)
        if str(which).isdecimal() and len(str(which)) < 7 and int(which) > before.last_number:
            raise InputError(f"The next item of {self._name} is {before.last_number + 1}, so {which} cannot be set.")
        item = before.find(self._name, which)._replace(value=value)
        self._commit(before, before.with_items([item]))
        return item

    def label(self, which: int | str, label: str) -> Item:
        """An empty label removes it."""
        before = self._require()
        item = before.find(self._name, which)._replace(label=label.strip() or None)
        self._commit(before, before.with_items([item])._replace(text=before.text))
        return item

    def switch(self, which: int | str, disabled_until_ms: int | None) -> Item:
        before = self._require()
        item = before.find(self._name, which)._replace(disabled_until_ms=disabled_until_ms)
        if item != before.items[item.number]:
            self._commit(before, before.with_items([item]))
        return item

    def delete_item(self, which: int | str) -> Item:
        before = self._require()
        item = before.find(self._name, which)
        self._commit(before, before.with_items(deleted=[item.number]))
        return item

    def delete(self) -> None:
        if reads.secret(self._tx, self._project, self._name) is None:
            raise _not_found(self._tx, self._project, self._name)
        if before := self._load_or_drop():
            self._delete(before)

    def undo(self) -> bool:
        """This is a change too, so a second undo takes it back. Returns whether the secret exists afterwards."""
        before, undo = self._sealed.load(self._tx), self._sealed.load_undo(self._tx)
        if undo is None and before is None:
            raise _not_found(self._tx, self._project, self._name)
        if undo is None:
            raise ConflictError(f"No change of the secret {self._name} is left to undo.", "nothing_to_undo")
        if undo.earlier is None:
            self._delete(self._require())
            return False
        after = (before or EMPTY_SECRET).with_items(undo.earlier.items.values(), undo.added_numbers)
        last_number = max(after.last_number, undo.earlier.last_number)
        self._commit(before, undo.earlier._replace(items=after.items, last_number=last_number), is_undo=True)
        return True

    def _require(self) -> Secret:
        return require(self._tx, self._keys, self._project, self._name)

    def _load_or_drop(self) -> Secret | None:
        """A secret whose key is lost can still be replaced or deleted, though that cannot be undone."""
        try:
            return self._sealed.load(self._tx)
        except KeyRingError:
            writes.delete_secret(self._tx, self._project, self._name)
            writes.delete_undo(self._tx, self._project, self._name)
            return None

    def _next_revision(self, before: Secret | None) -> int:
        """It starts from the clock, so that it still grows where nothing is left of an earlier secret of this name."""
        latest = before or reads.undo(self._tx, self._project, self._name)
        return max(self._tx.now(), latest.revision + 1 if latest else 0)

    def _delete(self, before: Secret) -> None:
        writes.delete_secret(self._tx, self._project, self._name)
        if access_reads.project_status(self._tx, self._project) == "archived":
            # Nothing can be undone there, so nothing is kept.
            writes.delete_undo(self._tx, self._project, self._name)
        else:
            self._sealed.save_undo(self._tx, before, None, self._next_revision(before))

    def _commit(self, before: Secret | None, after: Secret, is_undo: bool = False) -> None:
        check_text(joined(after.items.values()), f"The value of {self._name}")
        after.check_labels()
        revision = self._next_revision(before)
        after = _stamped(before, after, self._tx.now(), revision)._replace(by_owner=after.by_owner and self._by_owner)
        # Setting what is already there must not use up the undo.
        if before and _is_same(before, after):
            return
        if before is None and not is_undo:
            writes.unmark_private(self._tx, self._project, self._name)
        self._sealed.save(self._tx, before, after)
        self._sealed.save_undo(self._tx, before, after, revision)


def _stamped(before: Secret | None, after: Secret, now: int, revision: int) -> Secret:
    """Note on each item what a person has just changed, for the runs that are under way."""
    old_items = before.items if before else {}
    old_values = {item.value for item in old_items.values()}
    items = {}
    for number, item in after.items.items():
        old = old_items.get(number)
        if old is None or old.value != item.value:
            moved = before is None or item.value in old_values
            items[number] = item._replace(updated_at_ms=now, revision=revision, moved=moved)
        elif (old.label, old.disabled_until_ms) != (item.label, item.disabled_until_ms):
            items[number] = old._replace(updated_at_ms=now, label=item.label, disabled_until_ms=item.disabled_until_ms)
        else:
            items[number] = old
    return after._replace(items=items, revision=revision)


def _is_same(before: Secret, after: Secret) -> bool:
    is_same_value = before.value(0) == after.value(0)
    return is_same_value and before._replace(text=after.text, revision=after.revision) == after


def put_items(
    tx: Transaction, keys: KeyRing, project: str, name: str, items: Sequence[NewItem], by_owner: bool = True
) -> None:
    """Accounts with their labels and switches, or a value that holds "&" as one item."""
    SecretEditor(tx, keys, project, name, by_owner).set_items(items)


def reseal_all(tx: Transaction, keys: KeyRing) -> int:
    """Move every secret that the ring can read to its newest key. Returns how many were moved."""
    moved = 0
    for project, name in reads.under_other_keys(tx, keys.active_id()):
        access.lock_project(tx, project)
        writes.lock_secret(tx, project, name, wait=True)
        with suppress(KeyRingError):
            moved += SealedSecret(keys, project, name).reseal(tx)
    return moved
