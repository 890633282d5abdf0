"""The sandbox of one launch."""

import os
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from qinglong.process.command import SHORTAGES
from qinglong.process.launch import StartError
from qinglong.process.mounts import Mounts
from qinglong.process.sandbox import landlock, namespace, privileges, refusal, seccomp
from qinglong.process.sandbox.grants import Grant, open_grant, unavailable
from qinglong.process.sandbox.guard import Guard
from qinglong.process.sandbox.host import JOB_UIDS, Host
from qinglong.process.sandbox.system import SystemFiles
from qinglong.process.users import User


class Layout(NamedTuple):
    workdir: str
    home: str
    temporary: str
    #: The project's or subscription's folder, if it works in one.
    area: str | None
    #: What the task names, each with whether it may write there.
    named: dict[str, bool]

    @property
    def own_folders(self) -> list[str]:
        return [folder for folder in (self.home, self.temporary, self.area) if folder]


class Cell:
    def __init__(
        self,
        host: Host,
        system: SystemFiles,
        layout: Layout,
        user: User | None,
        has_network: bool,
        closed_ports: Sequence[int],
    ) -> None:
        self._host, self._system, self.layout = host, system, layout
        #: None to stay the service's user.
        self.user = user
        self._closed_ports = closed_ports if has_network else ()
        shares_a_user = user is None or user.uid not in JOB_UIDS
        self._limits = seccomp.Limits(
            has_network=has_network,
            guards_modes=shares_a_user,
            guards_ports=bool(self._closed_ports),
            forbids_truncate=0 < host.landlock < 3,
        )
        self._service_pids: list[int] = []
        if not host.scopes_signals:
            self._service_pids = [-1, -os.getpgrp(), *map(int, os.listdir("/proc/self/task"))]
        #: Known after `enter`: the real paths that it may write to, and its filter's listener.
        self.writable: list[str] = []
        self.listener: int | None = None
        self.guard: Guard | None = None
        #: Whether all of its processes are known to have ended.
        self.is_empty = False

    def __getstate__(self) -> dict[str, Any]:
        """For a restart in place, after which `start_guard` is called again."""
        return vars(self) | {"guard": None, "listener": self.guard.listener if self.guard else None}

    @property
    def knows_our_threads(self) -> bool:
        """Whether all that keeps it from signalling the service is a list of its threads, which a restart outdates."""
        return bool(self._service_pids) and (self.user is None or self.user.uid == os.geteuid())

    @property
    def may_be_entered_by_a_thread(self) -> bool:
        """Without Landlock's scopes, another job could kill the service by signalling that thread."""
        return self._host.scopes_signals

    def prepare(self, before_touching: Callable[[str], None]) -> None:
        """Calls `before_touching` with the paths that `enter` would touch, and does what later launches can reuse."""
        self._system.refresh(before_touching)
        for path in (self.layout.workdir, *self.layout.named):
            before_touching(path)

    def enter(self) -> None:
        """Confines the calling thread for good."""
        try:
            privileges.forbid_new_privileges()
            self._restrict_files()
            privileges.drop(self.user)
            is_a_thread = threading.get_native_id() != os.getpid()
            # Its own thread is inside the job's scope, for the moment that it takes to start the job.
            protected_pids = [os.getpid(), threading.get_native_id()] if is_a_thread else self._service_pids
            self.listener = seccomp.restrict(self._limits, protected_pids)
        except OSError as error:
            if error.errno in SHORTAGES:
                raise
            raise unavailable(f"This host refused to set up its sandbox: {error}.") from None

    def _restrict_files(self) -> None:
        system = self._system
        system.refresh(lambda _: None)
        if not self._host.landlock:
            namespace.unshare()
        opened: list[tuple[Grant, int]] = []
        try:
            for folder in self.layout.own_folders:
                opened.append(self._open(folder, is_writable=True))
            for path, is_writable in self.layout.named.items():
                opened.append(self._open(path, is_writable))
                system.protected.check(opened[-1][0])
            self.writable = [grant.real_path for grant, _ in opened if grant.is_writable]
            if self._host.landlock:
                landlock.restrict(self._host.landlock, system.outermost, opened)
            else:
                namespace.restrict(system.grants, opened, system.data_folder)
        finally:
            for _, descriptor in opened:
                os.close(descriptor)

    def _open(self, path: str, is_writable: bool) -> tuple[Grant, int]:
        def may_be_planted(owner: int) -> bool:
            # No job can write to the folders above its own.
            is_a_jobs = owner in JOB_UIDS or owner == (self.user.uid if self.user else os.geteuid())
            return is_a_jobs and path not in self.layout.own_folders

        try:
            return open_grant(path, is_writable, may_be_planted)
        except OSError as error:
            if error.errno in SHORTAGES:
                raise
            if path == self.layout.workdir:
                raise StartError("missing_workdir", f"Cannot enter {path}: {error.strerror}.") from None
            raise unavailable(f"Its sandbox names {path}, which cannot be opened: {error.strerror}.") from None

    def close_listener(self) -> None:
        """For one that no guard has taken over."""
        if self.listener is not None:
            os.close(self.listener)
            self.listener = None

    def start_guard(self, mounts: Mounts) -> Guard | None:
        if self.listener is not None:
            self.guard = Guard(self.listener, self.writable, self._closed_ports, mounts)
        return self.guard

    def explain_refusal(self, output: str, is_about_its_program: bool = False) -> str | None:
        """What a failed job's last output shows that the sandbox refused it, and how to allow that."""
        layout = self.layout
        readable = [*layout.named, *self._system.known_paths()]
        writable = [*layout.own_folders, *(path for path, is_writable in layout.named.items() if is_writable)]
        view = refusal.View(
            workdir=layout.workdir,
            readable=readable,
            # To be run, a program need only be readable.
            usable=writable + readable if is_about_its_program else writable,
            store=self._system.store_paths,
            may_grant=lambda path, is_writable: not self._system.protected.exposed_by(path, is_writable),
            has_other_user=self.user is not None,
            hides_files=not self._host.landlock,
            has_network=self._limits.has_network,
            closed_ports=self._closed_ports,
        )
        return refusal.explain(output, view)
