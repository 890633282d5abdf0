"""What every command works with: its arguments, and the operations as the store's owner performs them."""

import argparse
from functools import cached_property
from typing import TYPE_CHECKING, Any

from qinglong.installation import Installation
from qinglong.model.shapes import Json
from qinglong.settings import Settings

if TYPE_CHECKING:
    from qinglong.operations.callers import OwnerCaller
    from qinglong.operations.operation import Operation


class Context:
    def __init__(self, args: argparse.Namespace, settings: Settings) -> None:
        self.args = args
        self.installation = Installation(settings)

    @property
    def settings(self) -> Settings:
        return self.installation.settings

    @cached_property
    def _owner(self) -> "OwnerCaller":
        from qinglong.operations.callers import OwnerCaller

        return OwnerCaller(self.installation, self.settings.project)

    def project(self) -> str:
        """The project's id, once it is known to exist."""
        return self._owner.project()

    def perform(self, operation: "Operation", body: Json | None = None, /, **args: Any) -> Json:
        """The operation's reply. Arguments that are None are left out."""
        from qinglong.operations.perform import perform

        given = {name: value for name, value in args.items() if value is not None}
        return perform(self._owner, operation, given, lambda: body).body

    def has_store(self) -> bool:
        return self.installation.existing_store() is not None

    def now(self) -> int:
        """By the store's clock."""
        return self.installation.require_store().now()

    def close(self) -> None:
        self.installation.close()
