"""One installation as this process sees it: its settings, its data folder, its keys and its store."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property

from qinglong.keys.ring import KeyRing
from qinglong.model.errors import ConflictError, NotFoundError, QinglongError, StoreError, suggestion
from qinglong.model.text import DEFAULT_PROJECT
from qinglong.settings import Settings
from qinglong.store.base import Access, Reader, Store
from qinglong.store.folder import DataFolder
from qinglong.store.reads import access as access_reads
from qinglong.store.reads import owners


class Installation:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.folder = DataFolder(settings.data)
        self.keys = KeyRing(settings.keys)
        self._store: Store | None = None

    @cached_property
    def timezone(self) -> str:
        """For schedules that name no zone. Empty if the host's has no name, which `default_zone` refuses."""
        from qinglong.host_zone import host_zone

        return self.settings.timezone or host_zone()

    def open_store(self, access: Access, keys: bool = True) -> Store:
        """One store until `close`. Without `keys`, a Cluster's client creates nothing on its own disk."""
        if self._store is None:
            self._store = self._connect(access)
        store = self._store
        if access == "create":
            if access_reads.project_status(store, DEFAULT_PROJECT) is None:
                from qinglong.store.writes.access import create_project

                with store.transaction() as tx:
                    create_project(tx, DEFAULT_PROJECT)
            if keys or not store.clustered:
                self._create_keys(store)
        return store

    def _connect(self, access: Access) -> Store:
        if self.settings.database is None:
            from qinglong.store.sqlite.store import SqliteStore

            return SqliteStore(self.settings.data, access)
        try:
            from qinglong.store.postgres.store import PostgresStore
        except ImportError as error:
            raise QinglongError(
                f'A PostgreSQL database needs the cluster extra ({error}). Run pip install ".[cluster]" in a clone.'
            ) from None
        return PostgresStore(self.settings.database, access, self.settings.lease_ms)

    def _create_keys(self, store: Store) -> None:
        """A new ring in place of a lost one would hide the loss, and leave a Cluster's nodes with different keys."""
        if not os.path.exists(self.keys.path) and not access_reads.keys_in_use(store):
            self.folder.create(database=False)
            with self.folder.locked():
                if not os.path.exists(self.keys.path):
                    self.keys.add_key()

    def existing_store(self) -> Store | None:
        try:
            return self.open_store("open")
        except StoreError as error:
            if error.code != "store_missing":
                raise
        return None

    def require_store(self) -> Store:
        """For work on something named: without a store, it cannot be there."""
        if (store := self.existing_store()) is None:
            raise self.no_store()
        return store

    def no_store(self) -> NotFoundError:
        settings = self.settings
        where, flag = ("in that database", "--database") if settings.database else (f"at {settings.data}", "--data")
        return NotFoundError(
            f"There is no store {where} yet. 'qinglong apply FILE' creates one, and {flag} names another."
        )

    def require_project(self, project: str) -> None:
        """The default project comes with the store, so it always passes."""
        if project == DEFAULT_PROJECT:
            return
        store = self.existing_store()
        if store is None or access_reads.project_status(store, project) is None:
            known = [row[0] for row in access_reads.projects(store)] if store else [DEFAULT_PROJECT]
            hint = suggestion(project, known) or f" Create it with 'qinglong project create {project}'."
            raise NotFoundError(f"There is no project {project}.{hint}", "project_not_found")

    def nodes_lacking(self, db: Reader, key_id: str) -> list[str]:
        """The names of the live nodes that lack a key. A Local server reads the same file as we do."""
        nodes = owners.servers(db) if self.settings.database else []
        return sorted(node.name for node in nodes if key_id not in node.key_ids.split())

    def require_shared_key(self) -> None:
        """Open or create the store, for making a token or a secret that every live node can use."""
        store, path = self.open_store("create", keys=False), self.keys.path
        if not self.keys.keys() and store.clustered and any(node.key_ids for node in owners.servers(store)):
            raise ConflictError(f"There are no keys at {path}. Copy the nodes' key file there, or name it with --keys.")
        self._create_keys(store)
        if nodes := self.nodes_lacking(store, key_id := self.keys.active_id()):
            raise ConflictError(
                f"The newest key in {path} is {key_id}, which these live nodes lack: {', '.join(nodes)}. Give every "
                "node and this machine the same key file, and try again once 'qinglong nodes' shows the key on all of "
                "them."
            )

    @contextmanager
    def rehearsal(self) -> Iterator["Installation"]:
        """An empty store that is thrown away, for trying a change where no real store exists yet."""
        from tempfile import TemporaryDirectory

        with TemporaryDirectory() as folder:
            settings = self.settings._replace(data=folder, database=None, keys=os.path.join(folder, "keys.json"))
            with closing(Installation(settings)) as scratch:
                scratch.open_store("create").clustered = bool(self.settings.database)
                # Paths that a definition is checked against must be the real ones.
                scratch.folder = self.folder
                yield scratch

    def close(self) -> None:
        if store := self._store:
            self._store = None
            store.close()
