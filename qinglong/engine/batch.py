"""Changes that are due together."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Concatenate, ParamSpec, TypeVar

from qinglong.model.errors import StoreError
from qinglong.store.base import Reader, Store, Transaction

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")


class Batch(ExitStack):
    """On Local they share one commit. On Cluster, or with `apart`, each has its own, and so holds one task's lock.

    Apart, a change that fails for reasons of its own does not keep the others from being made: the first such
    failure is raised at the end.
    """

    def __init__(self, store: Store, apart: bool = False) -> None:
        super().__init__()
        self._store = store
        self._shared = None if apart or store.clustered else self.enter_context(store.transaction())
        self._failure: Exception | None = None
        self.reader: Reader = self._shared or store
        self.callback(self._raise_failure)

    def do(
        self,
        change: Callable[Concatenate[Transaction, Arguments], Answer],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Answer | None:
        if self._shared:
            return change(self._shared, *args, **kwargs)
        try:
            with self._store.transaction() as tx:
                return change(tx, *args, **kwargs)
        except Exception as error:
            if isinstance(error, StoreError) and error.code not in ("store_busy", "store_damaged"):
                raise
            self._failure = self._failure or error
            return None

    def _raise_failure(self) -> None:
        if self._failure:
            raise self._failure
