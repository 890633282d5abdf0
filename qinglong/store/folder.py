"""The data folder: its layout, its free space, and the FIFOs that wake its engines."""

import errno
import fcntl
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from qinglong.model.errors import InputError, StoreError
from qinglong.model.limits import MIB
from qinglong.store.wakeups import TOPICS, Wakeups

# As the disk fills: logs stop growing and are retired, then nothing new starts, then the reserve is spent.
LOG_FLOOR = 4 * MIB
CLAIM_FLOOR = 1 * MIB
RESERVE = 1 * MIB
_UNMEASURED = 2**50


class DataFolder:
    def __init__(self, path: str) -> None:
        self.path = os.path.abspath(path)
        self.database = os.path.join(self.path, "qinglong.db")
        self.keys = os.path.join(self.path, "keys.json")
        self.logs = os.path.join(self.path, "logs")
        #: What belongs to running processes: locks, FIFOs, job ledgers and output files.
        self.run = os.path.join(self.path, "run")
        self._reserve = os.path.join(self.path, "reserve")

    def has_database(self) -> bool:
        try:
            os.stat(self.database)
        except FileNotFoundError:
            return False
        except NotADirectoryError:
            raise InputError(f"{self.path} is not a folder. --data names the folder that holds the store.") from None
        except OSError as error:
            raise self.unwritable(str(error.strerror)) from None
        return True

    def create(self, database: bool = True) -> None:
        is_new = not self.has_database()
        try:
            for folder in (self.path, self.logs, self.run):
                if not os.path.isdir(folder):
                    os.makedirs(folder, 0o700, exist_ok=True)
                    self.give_to_owner(folder)
            if is_new:
                # A folder that was made for us is usually open to all. One that we do not own stays as it is.
                names = {name for name in os.listdir(self.path) if not name.startswith(".qinglong-")}
                if names <= {"logs", "run", "imported", "projects", "homes", "lost+found"}:
                    with suppress(PermissionError):
                        os.chmod(self.path, 0o700)
            if database and not self.has_database():
                self.check_fifos()
                # SQLite gives its side files the mode of this one.
                os.close(os.open(self.database, os.O_CREAT | os.O_WRONLY, 0o600))
                self.give_to_owner(self.database)
        except OSError as error:
            raise self.unwritable(str(error.strerror)) from None

    def check_fifos(self) -> None:
        """Raise if the file system cannot hold the FIFOs that a Local server needs."""
        FifoWakeups(self, f"probe-{os.urandom(8).hex()}").close()

    def no_fifos(self) -> StoreError:
        return StoreError(
            f"The file system at {self.path} ({self._file_system()}) cannot hold the named pipes that qinglong needs. "
            "Use one such as ext4, F2FS or UBIFS, and name a folder on it with --data.",
            "store_unsupported",
        )

    def _file_system(self) -> str:
        from qinglong.store.mount_table import read_mounts

        with suppress(OSError):
            device = os.stat(self.path).st_dev
            for mount in read_mounts():
                if mount.device == device:
                    return mount.kind
        return "of unknown type"

    def give_to_owner(self, path: str, of: str | None = None) -> None:
        """What root creates in a service's folder must stay usable by that service, or by the owner `of` one in it."""
        folder = os.stat(of or self.path)
        if os.geteuid() == 0 and folder.st_uid != 0:
            os.chown(path, folder.st_uid, folder.st_gid, follow_symlinks=False)

    def unwritable(self, cause: str) -> StoreError:
        return StoreError(
            f"Cannot write to the store at {self.path} ({cause}). It may be read-only or belong to another user: "
            "fix that, or name another folder with --data.",
            "store_read_only",
        )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """For the rare steps that no transaction covers, such as creating the database or a key."""
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)

    def lock_for_server(self) -> int:
        """Hold the returned descriptor for as long as no other server may use this folder."""
        try:
            descriptor = os.open(self.run, os.O_RDONLY)
        except OSError as error:
            raise self.unwritable(str(error.strerror)) from None
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            raise StoreError(
                f"Another server is already serving the store at {self.path}. Stop it first, or use another --data.",
                "store_in_use",
            ) from None
        return descriptor

    def free_bytes(self) -> int:
        usage = os.statvfs(self.path)
        if not usage.f_blocks:
            # It has no size of its own, like the ramfs that a router boots from. That is not the same as full.
            return _UNMEASURED
        # Filesystems with no fixed number of inodes report none at all.
        is_out_of_inodes = usage.f_files > 0 and usage.f_favail == 0
        return 0 if is_out_of_inodes else usage.f_bavail * usage.f_frsize

    def total_bytes(self) -> int:
        usage = os.statvfs(self.path)
        return usage.f_blocks * usage.f_frsize

    def short_of_space(self) -> bool:
        return self.free_bytes() < CLAIM_FLOOR

    def keep_reserve(self) -> None:
        """On a full disk SQLite cannot even delete, so we keep a file to give up."""
        if os.path.exists(self._reserve) or self.free_bytes() < RESERVE + 2 * CLAIM_FLOOR:
            return
        with suppress(OSError), open(self._reserve, "xb", opener=private) as reserve:
            # Routers' filesystems compress, and would give zeros no room at all.
            for _ in range(16):
                reserve.write(os.urandom(RESERVE // 16))
            self.give_to_owner(self._reserve)

    def release_reserve(self) -> bool:
        try:
            os.unlink(self._reserve)
        except OSError:
            return False
        return True

    def fifo(self, owner_id: str) -> str:
        return os.path.join(self.run, f"{owner_id}.wake")

    def is_listening(self, owner_id: str) -> bool:
        """A FIFO has a reader exactly as long as its owner lives. Unlike a lock, probing it disturbs nobody."""
        try:
            os.close(os.open(self.fifo(owner_id), os.O_WRONLY | os.O_NONBLOCK))
        except OSError as error:
            return error.errno not in (errno.ENXIO, errno.ENOENT)
        return True

    def wake(self, topics: Iterable[str]) -> None:
        with suppress(OSError):
            for name in os.listdir(self.run):
                if name.endswith(".wake"):
                    _write_if_heard(os.path.join(self.run, name), "".join(topics).encode())


def _write_if_heard(fifo: str, message: bytes) -> None:
    with suppress(OSError):
        descriptor = os.open(fifo, os.O_WRONLY | os.O_NONBLOCK)
        try:
            os.write(descriptor, message)
        finally:
            os.close(descriptor)


def sync_folder(path: str) -> None:
    """Make the renames in a folder durable, where its filesystem can."""
    with suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def private(path: str, flags: int) -> int:
    """An `opener` for files that only their owner may read."""
    return os.open(path, flags, 0o600)


class FifoWakeups(Wakeups):
    def __init__(self, folder: DataFolder, owner_id: str) -> None:
        self._path = folder.fifo(owner_id)
        try:
            os.mkfifo(self._path, 0o600)
            # Open for writing too, or the FIFO would read as closed between two writers.
            self._descriptor = os.open(self._path, os.O_RDWR | os.O_NONBLOCK)
            folder.give_to_owner(self._path)
        except OSError as error:
            # FAT and exFAT answer EPERM. A folder that we may not write in gives EACCES or EROFS.
            if error.errno in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS) and not os.path.exists(self._path):
                raise folder.no_fifos() from None
            raise folder.unwritable(str(error.strerror)) from None

    def fileno(self) -> int:
        return self._descriptor

    def take(self) -> set[str]:
        try:
            heard = os.read(self._descriptor, 65536)
        except BlockingIOError:
            return set()
        # A pipe that was this full may have had no room for some wake-ups.
        return set(TOPICS if len(heard) > 2048 else heard.decode("latin-1"))

    def close(self) -> None:
        with suppress(OSError):
            os.unlink(self._path)
        os.close(self._descriptor)
