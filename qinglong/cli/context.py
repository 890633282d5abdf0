"""What every command works with: its arguments, the settings, and the store as its owner sees it."""

import argparse
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from qinglong.keys.ring import KeyRing
from qinglong.model.errors import ConflictError, NotFoundError, QinglongError, StoreError, suggestion
from qinglong.model.shapes import Json
from qinglong.model.text import DEFAULT_PROJECT
from qinglong.settings import Settings
from qinglong.store.audit import AuditRecord, new_id
from qinglong.store.base import Access, Store, Transaction
from qinglong.store.folder import DataFolder
from qinglong.store.reads import access as access_reads


class Context:
    def __init__(self, args: argparse.Namespace, settings: Settings) -> None:
        self.args, self.settings = args, settings
        self.folder = DataFolder(settings.data)
        self.keys = KeyRing(settings.keys)
        self._store: Store | None = None
        self._project_seen = False

    def timezone(self) -> str:
        """For schedules that name no zone. Empty if the host's has no name, which `default_zone` refuses."""
        from qinglong.host_zone import host_zone

        return self.settings.timezone or host_zone()

    def open_store(self, access: Access, keys: bool = True) -> Store:
        """One store for the whole command. Without `keys`, a Cluster's client creates nothing on its own disk."""
        if self._store is None:
            self._store = self._connect(access)
        store = self._store
        if access == "create":
            if access_reads.project_status(store, DEFAULT_PROJECT) is None:
                from qinglong.store.writes.access import create_project

                with store.transaction() as tx:
                    create_project(tx, DEFAULT_PROJECT)
            if store.clustered and self.args.command == "serve":
                self.folder.create(database=False)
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
        """A new ring in place of a lost one would hide the loss, and then part a Cluster's nodes."""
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

    def project(self) -> str:
        """The project's id, once it is known to exist. The default one comes with the store."""
        project = self.settings.project
        if project != DEFAULT_PROJECT and not self._project_seen:
            store = self.existing_store()
            if store is None or access_reads.project_status(store, project) is None:
                known = [row[0] for row in access_reads.projects(store)] if store else [DEFAULT_PROJECT]
                hint = suggestion(project, known) or f" Create it with 'qinglong project create {project}'."
                raise NotFoundError(f"There is no project {project}.{hint}", "project_not_found")
            self._project_seen = True
        return project

    def read(self, operation_name: str, **args: Any) -> Json:
        """The body that the operation's route would give an admin. Arguments that are None are left out."""
        from qinglong.operations.reads import READS
        from qinglong.operations.table import Call

        args = {name: value for name, value in args.items() if value is not None}
        return READS[operation_name].handler(Call(self.open_store("open"), self.keys, self.project(), "admin", args))

    @contextmanager
    def change(
        self, operation_id: str, target: str | None = None, even_archived: bool = False
    ) -> Iterator[Transaction]:
        """One audited transaction on the project. Creates the store, unless the command has already opened it."""
        project = self.project()
        with (self._store or self.open_store("create")).transaction() as tx:
            if not even_archived and access_reads.project_status(tx, project) == "archived":
                raise ConflictError(f"Project {project} is archived, so it allows only reads.", "project_archived")
            yield tx
            audit_as_owner(tx, project, operation_id, target)

    def close(self) -> None:
        if store := self._store:
            self._store = None
            store.close()


def audit_as_owner(tx: Transaction, project: str, operation_id: str, target: str | None) -> None:
    from qinglong.model.text import one_line
    from qinglong.store.writes.access import append_audit

    subject, target = f"owner:{os.getuid()}", target and one_line(target, 400)
    append_audit(tx, AuditRecord(project, new_id(), operation_id, subject, "allowed", "store_owner", target, tx.now()))
