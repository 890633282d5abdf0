"""A bounded pool in which the caller does the connecting.

psycopg-pool connects in threads of its own, with a growing back-off. In an outage its callers would wait out a timeout
instead of hearing the cause at once, and after one they would wait for its next try.
"""

from queue import Empty, SimpleQueue
from threading import Lock

from psycopg.pq import TransactionStatus

from qinglong.model.errors import StoreError
from qinglong.store.postgres.connection import Address, Connection, DisconnectedError

SIZE = 8


class Pool:
    def __init__(self, address: Address) -> None:
        self.address = address
        #: Grows whenever a connection is lost. Those made before then are trusted no more.
        self.generation = 0
        self._places: SimpleQueue[None] = SimpleQueue()
        for _ in range(SIZE):
            self._places.put(None)
        self._idle: list[Connection] = []
        self._lent: dict[Connection, int] = {}
        self._lock, self._probe = Lock(), Lock()
        self._outage: str | None = None
        self._closed = False

    def take(self) -> Connection:
        try:
            self._places.get(timeout=self.address.patience_ms / 1000)
        except Empty:
            raise StoreError(f"All connections to {self.address.location} are busy. Try again.", "store_busy") from None
        try:
            with self._lock:
                # The one used last, so that a quiet node keeps few server processes warm.
                connection, generation = self._idle.pop() if self._idle else None, self.generation
            connection = connection or self._connect()
        except BaseException:
            self._places.put(None)
            raise
        self._lent[connection] = generation
        return connection

    def _connect(self) -> Connection:
        """While the database is away, one caller at a time looks for it and the others are refused at once."""
        outage = self._outage
        if outage and not self._probe.acquire(timeout=0.05):
            raise DisconnectedError(outage)
        try:
            connection = Connection(self.address)
            self._outage = None
        except DisconnectedError as error:
            self._outage = error.message
            raise
        finally:
            if outage:
                self._probe.release()
        return connection

    def give_back(self, connection: Connection) -> None:
        status = connection.status
        with self._lock:
            current = self._lent.pop(connection) == self.generation
            if current and status == TransactionStatus.IDLE and not self._closed:
                self._idle.append(connection)
            else:
                connection.close()
                if current and status == TransactionStatus.UNKNOWN:
                    # The rest have most likely gone the same way, and each would take its own time to say so.
                    self._drain()
        self._places.put(None)

    def _drain(self) -> None:
        self.generation += 1
        while self._idle:
            self._idle.pop().close()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._drain()
