"""Decide which secret holds each of a source's variables, without replacing a value that the user has set."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count

from qinglong.control import receivers, secrets
from qinglong.control.sealed_secrets import SealedSecret
from qinglong.keys.ring import KeyRing
from qinglong.model.errors import ConflictError
from qinglong.model.secret import SEPARATOR, NewItem, Secret
from qinglong.sources.ledger import SourceLedger
from qinglong.sources.plan import EntryKind, EntryOutcome, ReportEntry, Variable
from qinglong.store.base import Reader, Transaction
from qinglong.store.reads.sources import SourceSecret


class SecretMerge:
    def __init__(self, db: Reader, keys: KeyRing, ledger: SourceLedger) -> None:
        self._db, self._keys, self._ledger = db, keys, ledger
        self._seen: dict[str, Secret | None] = {}
        self._to_store: dict[str, Variable] = {}
        self._new_alert_urls: list[str] = []
        # For the variables that tasks declare themselves: the secret for each, and the value that each secret holds.
        self._names: dict[Variable, str] = {}
        self._claimed: dict[str, str] = {}
        # By a variable's name: the next suffix to try, and with a value's digest, the names that may hold that value.
        self._suffixes: dict[str, Iterator[int]] = {}
        self._tried: dict[tuple[str, str], list[str]] = {}

    def share(self, variable: Variable, may_update: bool) -> ReportEntry:
        """For a variable that all the source's tasks get, under its own name."""
        outcome, notes = self._decide(variable, may_update)
        if known := self._ledger.secrets.get(variable.name):
            self._ledger.secrets[variable.name] = known._replace(is_granted=True)
        else:
            # The user's own secret, which only shares its name with the variable.
            notes += (f"{self._ledger.name}:* does not match it. To give it to a task, add it to the task's secrets.",)
        return _entry(EntryKind.VARIABLE, variable, variable.name, outcome, notes)

    def keep_private(self, variable: Variable, may_update: bool) -> ReportEntry:
        """For a secret that the source's tasks do not get."""
        outcome, notes = self._decide(variable, may_update)
        return _entry(EntryKind.OTHER, variable, variable.name, outcome, notes)

    def add_alert_url(self, url: Variable, may_update: bool) -> ReportEntry:
        entry = self.keep_private(url, may_update)
        # Only the first time, so that a default that the user has removed does not come back.
        if url.name in self._to_store and self._stored(url.name) is None:
            self._new_alert_urls.append(url.name)
        return entry

    def _decide(self, variable: Variable, may_update: bool) -> tuple[EntryOutcome, tuple[str, ...]]:
        stored, last_digest = self._stored(variable.name), self._last_digest(variable.name)
        if stored is None:
            if last_digest:
                return EntryOutcome.KEPT, ("you have deleted this secret.",)
            self._set(variable.name, variable)
            return EntryOutcome.CARRIED, variable.notes
        items = _items_of(stored)
        if items == variable.items:
            self._note(variable.name, variable)
            return EntryOutcome.KEPT, variable.notes
        if last_digest != self._digest(items, stored.value(0)):
            if stored.value(0) == variable.value:
                self._ledger.secrets.setdefault(variable.name, SourceSecret(digest="", is_granted=False))
            what = "your labels and switches" if stored.value(0) == variable.value else "another value"
            return EntryOutcome.KEPT, (f"the secret has {what} here, and stays as it is.",)
        if not may_update:
            return EntryOutcome.KEPT, ("the secret has another panel's value, and stays as it is.",)
        self._set(variable.name, variable)
        return EntryOutcome.CARRIED, (*variable.notes, "updated from the source.")

    def name_for(self, variable: Variable) -> str:
        """For a task's own variable: its name, unless that stands for another value. Then NAME_2, and so on."""
        if variable not in self._names:
            tried = self._tried.setdefault((variable.name, self._ledger.digest(variable.value)), [])
            names = chain(tried, self._untried_names(variable.name))
            self._names[variable] = name = next(name for name in names if self._may_hold(name, variable.value))
            self._claimed[name] = variable.value
            tried.append(name)
        return self._names[variable]

    def _untried_names(self, variable_name: str) -> Iterator[str]:
        """Each comes once, and is then noted under the values that it may hold."""
        for suffix in self._suffixes.setdefault(variable_name, count(1)):
            name = f"{variable_name[:120]}_{suffix}" if suffix > 1 else variable_name
            yield name
            stored = self._stored(name)
            values = filter(None, (self._claimed.get(name), stored and stored.value(0)))
            for digest in (self._last_digest(name), *map(self._ledger.digest, values)):
                self._tried.setdefault((variable_name, digest), []).append(name)

    def provide(self, variables: Iterable[Variable]) -> None:
        """A task that is being stored needs these, which `name_for` has named."""
        for variable in variables:
            if (name := self._names[variable]) not in self._to_store and self._stored(name) is None:
                self._set(name, variable)

    def named_entries(self) -> Iterator[ReportEntry]:
        for variable, name in self._names.items():
            if name in self._to_store:
                yield _entry(EntryKind.VARIABLE, variable, name, EntryOutcome.CARRIED, ())
            elif self._stored(name):
                yield _entry(EntryKind.VARIABLE, variable, name, EntryOutcome.KEPT, ())
            else:
                notes = ("no task that was written needs it.",)
                yield _entry(EntryKind.VARIABLE, variable, "", EntryOutcome.NOT_CARRIED, notes)

    def commit(self, tx: Transaction) -> list[str]:
        """Returns the names of the secrets that it set."""
        project = self._ledger.project
        for name, variable in self._to_store.items():
            if SealedSecret(self._keys, project, name).load(tx) != self._seen[name]:
                raise ConflictError(f"The secret {name} was changed in the meantime. Try again.")
            if name in self._new_alert_urls:
                receivers.add(tx, self._keys, project, name, variable.value, with_output=False, by_owner=True)
            else:
                secrets.put_items(tx, self._keys, project, name, variable.items)
        return list(self._to_store)

    def _stored(self, name: str) -> Secret | None:
        if name not in self._seen:
            self._seen[name] = SealedSecret(self._keys, self._ledger.project, name).load(self._db)
        return self._seen[name]

    def _may_hold(self, name: str, value: str) -> bool:
        if name in self._claimed:
            return self._claimed[name] == value
        stored = self._stored(name)
        return stored is None or stored.value(0) == value or self._last_digest(name) == self._ledger.digest(value)

    def _set(self, name: str, variable: Variable) -> None:
        self._to_store[name] = variable
        self._note(name, variable)

    def _note(self, name: str, variable: Variable) -> None:
        digest = self._digest(variable.items, SEPARATOR.join(item.value for item in variable.items))
        self._ledger.secrets[name] = SourceSecret(digest=digest, is_granted=False)

    def _last_digest(self, name: str) -> str:
        return self._ledger.secrets[name].digest if name in self._ledger.secrets else ""

    def _digest(self, items: Sequence[NewItem], value: str) -> str:
        """Labels and switches count too, where there are any."""
        is_plain = all(item.enabled and not item.label for item in items)
        return self._ledger.digest(value if is_plain else json.dumps(items))


def _items_of(secret: Secret) -> tuple[NewItem, ...]:
    return tuple(
        NewItem(value=item.value, label=item.label, enabled=item.disabled_until_ms is None)
        for item in secret.items.values()
    )


def _entry(
    kind: EntryKind, variable: Variable, name: str, outcome: EntryOutcome, notes: tuple[str, ...]
) -> ReportEntry:
    return ReportEntry(kind=kind, source=variable.source, outcome=outcome, notes=notes, target=name)
