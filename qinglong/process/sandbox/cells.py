"""Make each launch's sandbox: its folders, and the user that it runs as."""

import grp
import os
import pwd
from binascii import crc32
from contextlib import suppress

from qinglong.process.launch import Confinement, Launch, StartError
from qinglong.process.location import StoreLocation
from qinglong.process.mounts import is_within
from qinglong.process.sandbox.cell import Cell, Layout
from qinglong.process.sandbox.grants import unavailable
from qinglong.process.sandbox.host import JOB_UIDS, Host
from qinglong.process.sandbox.system import SystemFiles
from qinglong.process.temporary import temporary_folder, tmpdir_in
from qinglong.process.users import User, expand_home, find_user
from qinglong.store import places
from qinglong.store.folder import DataFolder


class Cells:
    def __init__(self, host: Host, folder: DataFolder, location: StoreLocation, me: User, search_path: str) -> None:
        self._host, self._folder, self._me = host, folder, me
        self._closed_ports = location.database_ports
        self._system = SystemFiles(folder.path, location.private_paths, me.home, search_path)

    def make(self, launch: Launch, confinement: Confinement) -> Cell:
        """Touches only the data folder."""
        layout = self._layout(launch, confinement)
        tmpdir = tmpdir_in(layout.temporary)
        for folder in (*layout.own_folders, tmpdir):
            self._make_folder(folder)
        user = self._user_of(launch, layout.home)
        if user:
            for folder in (layout.temporary, tmpdir):
                os.chown(folder, user.uid, user.gid, follow_symlinks=False)
            if user.uid in JOB_UIDS and layout.area and not layout.named:
                _hand_over(layout.area, user)
        return Cell(self._host, self._system, layout, user, confinement.has_network, self._closed_ports)

    def _layout(self, launch: Launch, confinement: Confinement) -> Layout:
        def absolute(path: str, start: str) -> str:
            return os.path.normpath(os.path.join(start, expand_home(path, self._me.home)))

        workdir = absolute(launch.workdir, "/")
        area, home = self._area_of(workdir, confinement.project)
        named = {absolute(path, workdir): False for path in confinement.read}
        named |= {absolute(path, workdir): True for path in (*confinement.write, workdir)}
        # What lies in a folder that it may write to needs no grant, and may by now be a link that leads elsewhere.
        writable = [path for path, is_writable in named.items() if is_writable] + ([area] if area else [])
        named = {
            path: is_writable
            for path, is_writable in named.items()
            if path != area and not any(path != outer and is_within(path, outer) for outer in writable)
        }
        if named:
            # It holds more than the project's other jobs, which could plant code in a home that they shared.
            home += f"+{crc32(ascii(sorted(named.items())).encode()):08x}"
        return Layout(
            workdir=workdir,
            home=home,
            temporary=temporary_folder(self._folder, launch.name),
            area=area,
            named=named,
        )

    def _area_of(self, workdir: str, project: str) -> tuple[str | None, str]:
        """The project's or subscription's folder that holds `workdir`, and the home that goes with it."""
        project_home = places.project_home(self._folder, project)
        if is_within(workdir, scripts := places.script_folder(self._folder, project)):
            return scripts, project_home
        subscriptions = places.subscription_folder(self._folder, project, "")
        if workdir.startswith(subscriptions):
            name = workdir.removeprefix(subscriptions).partition("/")[0]
            return subscriptions + name, places.subscription_home(self._folder, project, name)
        return None, project_home

    def _make_folder(self, path: str) -> None:
        if not os.path.isdir(path):
            self._make_folder(os.path.dirname(path))
            with suppress(FileExistsError):
                os.mkdir(path, 0o700)
            self._folder.give_to_owner(path)

    def _user_of(self, launch: Launch, home: str) -> User | None:
        host = self._host
        user = find_user(launch.user) if launch.user else self._me
        if user.uid != self._me.uid:
            if not host.may_switch_user:
                raise StartError("user_unavailable", f"Running as {user.name} needs a service that runs as root.")
            if not host.landlock:
                raise unavailable("Without Landlock, a sandbox needs a user of its own. Remove 'user' from the task.")
            return user
        if not host.may_switch_user:
            return None
        store = os.stat(self._folder.path)
        if store.st_uid != 0 and host.landlock:
            # Root is running a task of another user's service, which must be able to use the files afterwards.
            return User(name=str(store.st_uid), home=home, uid=store.st_uid, gid=store.st_gid, groups=[])
        uid = job_uid(home)
        return User(name="sandbox", home=home, uid=uid, gid=uid, groups=[])


def _hand_over(area: str, user: User) -> None:
    """Once, for what an import or a restore has put there: a job may change the mode and times only of its own files.

    Files that we add later take their folder's owner. What is not root's stays its owner's.
    """
    if os.lstat(area).st_uid != 0 or os.path.islink(area):
        return
    for _, folders, files, parent in os.fwalk(area):
        for name in (*folders, *files):
            with suppress(OSError):
                if os.lstat(name, dir_fd=parent).st_uid == 0:
                    os.chown(name, user.uid, user.gid, dir_fd=parent, follow_symlinks=False)
    os.chown(area, user.uid, user.gid)


def job_uid(home: str) -> int:
    """For the jobs that have this home. It is the home's owner, which is how a number stays taken."""
    if (uid := os.stat(home).st_uid) in JOB_UIDS:
        return uid
    homes = os.path.dirname(home)
    taken = {os.lstat(os.path.join(homes, name)).st_uid for name in os.listdir(homes)}
    # Starting from a hash keeps two services on one machine apart.
    first = crc32(os.fsencode(home))
    for step in range(len(JOB_UIDS)):
        uid = JOB_UIDS[(first + step) % len(JOB_UIDS)]
        if uid not in taken and not _is_an_account(uid):
            os.chown(home, uid, uid)
            return uid
    raise unavailable(f"No user number is left for it. Remove the unused folders in {homes}.")


def _is_an_account(number: int) -> bool:
    for look_up in (pwd.getpwuid, grp.getgrgid):
        with suppress(KeyError):
            look_up(number)
            return True
    return False
