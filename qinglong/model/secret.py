"""A secret and its items, one for each account. Each change gives a new secret and leaves the old one as it was."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from qinglong.model.errors import ConflictError, InputError, NotFoundError, suggestion
from qinglong.model.limits import SAFE_INTEGER
from qinglong.model.variables import check_label, pick_numbers

SEPARATOR = "&"
#: As `disabled_until_ms`: until someone enables it.
FOREVER = SAFE_INTEGER


class Item(NamedTuple):
    number: int
    value: str
    label: str | None = None
    disabled_until_ms: int | None = None
    updated_at_ms: int = 0
    #: The secret's revision when a person last set this value. A job's write leaves it as it is.
    revision: int = 0
    #: The value may have had another number before that revision.
    moved: bool = False

    def is_enabled(self, now: int) -> bool:
        return self.disabled_until_ms is None or self.disabled_until_ms <= now


class NewItem(NamedTuple):
    value: str
    label: str | None = None
    enabled: bool = True


class Secret(NamedTuple):
    #: By number, in order.
    items: Mapping[int, Item]
    #: The highest number given out so far.
    last_number: int = 0
    #: The value as it was set whole, with any empty items. None once an item has changed.
    text: str | None = None
    #: Grows with each change by a person.
    revision: int = 0
    #: Nobody but the owner has had a hand in its value.
    by_owner: bool = True

    @property
    def is_plain(self) -> bool:
        """Whether `text` says all that there is to say about its items."""
        has_labels = any(item.label for item in self.items.values())
        return self.text is not None and self.last_number == len(self.items) and not has_labels

    def enabled(self, now: int, pick: str | None = None) -> list[Item]:
        """Raises IndexError if `pick` names an item that is not there."""
        items: Iterable[Item] = self.items.values()
        if pick:
            labels = {item.number: item.label for item in items}
            items = [self.items[number] for number in pick_numbers(pick, labels, self.last_number)]
        return [item for item in items if item.is_enabled(now)]

    def value(self, now: int) -> str:
        """What a job gets."""
        return joined(self.enabled(now)) if self.text is None else self.text

    def find(self, name: str, which: int | str) -> Item:
        """By its number or its label. `name` is the secret's."""
        wanted = str(which).strip().casefold()
        for item in self.items.values():
            if wanted == str(item.number) or (item.label and wanted == item.label.casefold()):
                return item
        hint = suggestion(wanted[:64], (item.label for item in self.items.values() if item.label))
        # What was asked for is not repeated, as it may be a value that was typed in the wrong place.
        raise NotFoundError(
            f"The secret {name} has no such item.{hint} 'qinglong secret items {name}' lists them.", "item_not_found"
        )

    def with_items(self, changed: Iterable[Item] = (), deleted: Iterable[int] = ()) -> "Secret":
        items = {**self.items, **{item.number: item for item in changed}}
        for number in deleted:
            del items[number]
        last_number = max(self.last_number, max(items, default=0))
        return self._replace(items=dict(sorted(items.items())), last_number=last_number, text=None)

    def with_added(self, new_items: Iterable[NewItem]) -> "Secret":
        added = [
            Item(
                number=number,
                value=new.value,
                label=None if new.label is None else new.label.strip(),
                disabled_until_ms=None if new.enabled else FOREVER,
            )
            for number, new in enumerate(new_items, self.last_number + 1)
        ]
        return self.with_items(added)

    def with_text(self, text: str) -> "Secret":
        """Set whole, the numbers start again at 1. A label or a switch stays with its value, wherever that now is."""
        earlier: dict[str, list[Item]] = {}
        for item in reversed(list(self.items.values())):
            earlier.setdefault(item.value, []).append(item)
        items = {}
        for number, value in enumerate(pieces(text, SEPARATOR), 1):
            same = earlier.get(value)
            items[number] = same.pop()._replace(number=number) if same else Item(number=number, value=value)
        has_switch = any(item.disabled_until_ms is not None for item in items.values())
        return self._replace(items=items, last_number=len(items), text=None if has_switch else text)

    def with_replaced(self, given: Sequence[Item], values: Sequence[str]) -> "Secret":
        """Put `values` in place of the `given` items. A value that is still there keeps its item."""
        wanted, present = set(values), {item.value for item in given}
        vacant = [item for item in given if item.value not in wanted]
        fresh = [value for value in values if value not in present]
        if len(vacant) == len(fresh):
            return self.with_items(item._replace(value=value) for item, value in zip(vacant, fresh, strict=True))
        # Which account each new value belongs to is not known, and a wrong label is worse than none.
        return self.with_items(deleted=[item.number for item in vacant]).with_added(map(NewItem, fresh))

    def check_labels(self) -> None:
        numbers: dict[str, int] = {}
        for item in self.items.values():
            if item.label is not None:
                check_label(item.label)
                if (other := numbers.setdefault(item.label.casefold(), item.number)) != item.number:
                    raise ConflictError(
                        f"Items {other} and {item.number} cannot both have the label {item.label!r}.", "label_in_use"
                    )


EMPTY_SECRET = Secret(items={})


def pieces(text: str, separator: str) -> list[str]:
    return [piece for piece in text.split(separator) if piece]


def joined(items: Iterable[Item]) -> str:
    return SEPARATOR.join(item.value for item in items)


def check_item(value: str) -> None:
    if not value:
        raise InputError("An item cannot be empty. Delete or disable it instead.")
