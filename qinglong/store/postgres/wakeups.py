"""Wake-ups by LISTEN and NOTIFY."""

from collections.abc import Iterable
from contextlib import suppress

import psycopg

from qinglong.model.errors import StoreError
from qinglong.store.postgres.connection import Connection
from qinglong.store.postgres.pool import Pool
from qinglong.store.wakeups import TOPICS, Wakeups

CHANNEL = "qinglong"


def notify_statement(topics: Iterable[str]) -> str:
    return f"NOTIFY {CHANNEL}, '{''.join(topic for topic in TOPICS if topic in topics)}'"


class PostgresWakeups(Wakeups):
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._connection: Connection | None = None
        self._connect()

    def _connect(self) -> None:
        self._generation = self._pool.generation
        connection = Connection(self._pool.address)
        try:
            connection.script(f"LISTEN {CHANNEL}")
        except BaseException:
            connection.close()
            raise
        self._connection = connection

    def fileno(self) -> int | None:
        # A listener only listens, so it would be the last to learn that its server has been replaced.
        if self._connection is None or self._generation != self._pool.generation:
            return None
        return self._connection.raw.fileno()

    def take(self) -> set[str]:
        if self._connection and self.fileno() is not None:
            with suppress(psycopg.Error):
                link = self._connection.raw.pgconn
                link.consume_input()
                return {topic for notice in iter(link.notifies, None) for topic in notice.extra.decode("latin-1")}
        self.close()
        try:
            self._connect()
        except StoreError:
            return set()
        return set(TOPICS)

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()
