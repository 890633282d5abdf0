"""A list that an operation gives in pages."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from qinglong.cli.context import Context
from qinglong.cli.output.notes import has_store_or_note
from qinglong.cli.output.terminal import DIM, note, print_json_text
from qinglong.model.limits import LARGEST_PAGE
from qinglong.model.shapes import Json
from qinglong.operations.operation import Operation
from qinglong.projection.pages import encode


class Listing:
    """A route's items, `most` or all of them, read a page at a time so that a long list is never held whole."""

    def __init__(
        self,
        context: Context,
        operation: Operation,
        field: str,
        most: int | None = None,
        page_size: int = LARGEST_PAGE,
        **args: Any,
    ) -> None:
        self._context, self._operation, self._field, self._most, self._args = context, operation, field, most, args
        self._page_size = page_size
        #: The last page's other fields.
        self.rest: Json = {"hasMore": False}
        self.count = 0

    def _pages(self) -> Iterator[list[Json]]:
        while has_store_or_note(self._context):
            limit = self._page_size if self._most is None else min(self._page_size, self._most - self.count)
            self.rest = self._context.perform(self._operation, limit=limit, **self._args)
            items = self.rest.pop(self._field)
            self.count += len(items)
            yield items
            if not self.rest["hasMore"] or self.count == self._most:
                return
            for name, value in self.rest["next"].items():
                self._args["after_" + "".join(f"_{char.lower()}" if char.isupper() else char for char in name)] = value

    def __iter__(self) -> Iterator[Any]:
        return chain.from_iterable(self._pages())

    def print_json(self) -> None:
        """As one page of the route's own form, and only once all of it has been read."""
        pieces = ["," * bool(number) + encode(items)[1:-1] for number, items in enumerate(filter(None, self._pages()))]
        print_json_text([f'{{"{self._field}":[', *pieces, "]," + encode(self.rest)[1:]])

    def note_ends(self, when_empty: str) -> None:
        """After a table: that it was empty, or is not all there is."""
        if self.rest["hasMore"]:
            note(f"There are more {self._field}: raise --limit to see them.", DIM)
        elif not self.count and self._context.has_store():
            note(when_empty, DIM)
