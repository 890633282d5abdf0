"""Decide which secret holds each imported variable, without replacing a value that the user has set."""

from collections.abc import Callable, Iterable, Iterator
from itertools import count

from qinglong.sources.ledger import digest
from qinglong.sources.plan import CARRIED, KEPT, NOT_CARRIED, Item, Variable


class SecretMerge:
    def __init__(self, stored: Callable[[str], str | None], imported: dict[str, str]) -> None:
        """`imported` is the ledger's digest of each value that an import has set, and is kept up to date."""
        self._stored, self._imported = stored, imported
        self.new: dict[str, str] = {}
        self._names: dict[Variable, str] = {}
        self._claimed: dict[str, str] = {}

    def share(self, variable: Variable, may_update: bool) -> Item:
        """For a variable whose secret must have its very name."""
        source, name, value, notes = variable
        stored, imported = self._stored(name), self._imported.get(name)
        if stored == value:
            self._imported[name] = digest(value)
            return Item("variable", source, KEPT, notes, name)
        if stored is None and imported:
            return Item("variable", source, KEPT, ("you have deleted this secret.",), name)
        if stored is not None and not (may_update and imported == digest(stored)):
            return Item("variable", source, KEPT, ("the secret has another value here, and keeps it.",), name)
        self._set(name, value)
        return Item("variable", source, CARRIED, (*notes, "updated from the source.") if imported else notes, name)

    def name_for(self, variable: Variable) -> str:
        """The variable's own name, unless that stands for another value: then NAME_2, and so on."""
        if variable not in self._names:
            names = (f"{variable.name[:120]}_{suffix}" if suffix > 1 else variable.name for suffix in count(1))
            self._names[variable] = name = next(name for name in names if self._may_hold(name, variable.value))
            self._claimed[name] = variable.value
        return self._names[variable]

    def provide(self, variables: Iterable[Variable]) -> None:
        for variable in variables:
            if (name := self._names[variable]) not in self.new and self._stored(name) is None:
                self._set(name, variable.value)

    def named_items(self) -> Iterator[Item]:
        for variable, name in self._names.items():
            if name in self.new or self._stored(name) is not None:
                yield Item("variable", variable.source, CARRIED if name in self.new else KEPT, (), name)
            else:
                yield Item("variable", variable.source, NOT_CARRIED, ("no task that was written needs it.",))

    def _may_hold(self, name: str, value: str) -> bool:
        if name in self._claimed:
            return self._claimed[name] == value
        return self._imported.get(name) == digest(value) or self._stored(name) in (None, value)

    def _set(self, name: str, value: str) -> None:
        self.new[name], self._imported[name] = value, digest(value)
