"""Changes that are due together."""

from collections.abc import Callable
from types import TracebackType
from typing import Concatenate, ParamSpec, TypeVar

from qinglong.model.errors import StoreError
from qinglong.store.base import Reader, Store, Transaction

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")


def is_outage(error: Exception) -> bool:
    """Whether every other change would fail too."""
    return isinstance(error, StoreError) and error.code not in ("store_busy", "store_damaged")


class Batch:
    """On Local they share one commit. On Cluster, or with `apart`, each has its own, and so holds one task's lock.

    Apart, a change that fails for reasons of its own does not keep the others from being made: the first such
    failure is raised at the end.
    """

    def __init__(self, store: Store, apart: bool = False) -> None:
        self._store = store
        self._transaction = None if apart or store.clustered else store.transaction()
        self._shared: Transaction | None = None
        self._failure: Exception | None = None
        self.reader: Reader = store

    @classmethod
    def within(cls, tx: Transaction) -> "Batch":
        """The changes join a transaction that someone else commits."""
        batch = cls(tx.store, apart=True)
        batch.reader = batch._shared = tx
        return batch

    def __enter__(self) -> "Batch":
        if self._transaction:
            self.reader = self._shared = self._transaction.__enter__()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self._transaction:
            self._transaction.__exit__(kind, error, trace)
        elif self._failure and error is None:
            raise self._failure

    def do(
        self,
        change: Callable[Concatenate[Transaction, Arguments], Answer],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Answer | None:
        """None if the change failed, and its failure is kept for the end."""
        if self._shared:
            return change(self._shared, *args, **kwargs)
        try:
            with self._store.transaction() as tx:
                return change(tx, *args, **kwargs)
        except Exception as error:
            if is_outage(error):
                raise
            self._failure = self._failure or error
            return None
