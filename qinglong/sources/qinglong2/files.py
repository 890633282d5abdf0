"""Read the files of a QingLong 2 data folder or archive in one pass, trusting none of their names or sizes."""

import errno
import gzip
import os
import re
import stat
import tarfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from io import BufferedIOBase
from typing import IO, cast

from qinglong.model.errors import InputError
from qinglong.model.limits import GIB, KIB, MIB
from qinglong.model.units import rough_size

LARGEST_FILE = 64 * MIB
LARGEST_DATABASE = 512 * MIB
LARGEST_SETTINGS = MIB
LARGEST_TREE = 2 * GIB
MOST_FILES = 200_000

DATABASE = "db/database.sqlite"
HOOKS = ("config/task_before.sh", "config/task_after.sh")
OTHER_HOOKS = tuple(f"config/task_before.{extension}" for extension in ("js", "py"))
SCRIPT = re.compile(r".*\.(py|pyc|js|mjs|cjs|ts|sh)", re.DOTALL)

_CHUNK = 256 * KIB
_DATABASE_FILES = (DATABASE, DATABASE + "-wal", DATABASE + "-journal")
_PANEL_WORDS = (b"QLAPI", b"/open/", b"/ql/")
_LISTED = 20

Progress = Callable[[int, int | None], None]  # bytes read, and of how many


class PanelFiles:
    """Copies the database to `staging`/db and, with `copy`, the scripts and hooks to `staging`/data."""

    def __init__(self, staging: str, copy: bool) -> None:
        self.staging, self._copy = staging, copy
        self.settings: dict[str, str] = {}
        self.scripts: set[str] = set()  # scripts and their folders, relative to scripts/
        self.panel_users: set[str] = set()
        self.skipped: dict[str, list[str]] = {}  # for each reason, the first few paths
        self.skipped_counts: dict[str, int] = {}
        self.other_folders: set[str] = set()
        self.count = self.size = 0
        self._folder = ""

    def read(self, source: str, progress: Progress) -> None:
        if self._copy:
            # Commands that need no script start there too.
            self._make_folder(os.path.join(self.staging, "data", "scripts"))
        if os.path.isdir(source):
            self._read_folder(data_folder(source), progress)
        else:
            self._read_archive(source, progress)

    def _read_folder(self, root: str, progress: Progress) -> None:
        waiting = [""]
        while waiting:
            folder = waiting.pop()
            for name in sorted(os.listdir(os.path.join(root, folder))):
                path = os.path.join(folder, name)
                full_path = os.path.join(root, path)
                # The old panel may be running, and its scripts remove their own temporary files.
                with suppress(FileNotFoundError):
                    info = os.lstat(full_path)
                    is_folder = stat.S_ISDIR(info.st_mode)
                    if not self._wanted(path, is_folder, stat.S_ISREG(info.st_mode), info.st_size):
                        continue
                    if is_folder:
                        waiting.append(path)
                        self._take(path, None, 0)
                        continue
                    with open(os.open(full_path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as content:
                        self._take(path, content, info.st_mode)
                    progress(self.size, None)

    def _read_archive(self, source: str, progress: Progress) -> None:
        with open(source, "rb") as raw:
            total = os.fstat(raw.fileno()).st_size
            if not raw.seekable():
                raise InputError(f"{source} is a pipe. Save the backup to a file and give its path.")
            unpacked = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
            stream = _Forward(unpacked, lambda: progress(raw.tell(), total))
            try:
                archive = tarfile.TarFile(fileobj=cast(IO[bytes], stream), encoding="utf-8")
                while member := archive.next():
                    # TarFile remembers every member that it has passed.
                    archive.members.clear()  # type: ignore[attr-defined]
                    self._read_member(archive, member)
                stream.finish()
            except (tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile, ValueError, RecursionError) as error:
                raise InputError(
                    f"{source} is damaged or is not a tar archive ({error}). Give QingLong's data folder, or export "
                    "its backup (data.tgz) again."
                ) from None

    def _read_member(self, archive: tarfile.TarFile, member: tarfile.TarInfo) -> None:
        parts = [part for part in member.name.split("/") if part not in ("", ".")]
        if ".." in parts or member.name.startswith("/") or "\0" in member.name:
            self._skip(member.name, "they point outside the backup.")
            return
        path = re.sub("^(ql/)?data/|^(ql|data|ql/data)$", "", "/".join(parts))
        if path and self._wanted(path, member.isdir(), member.isreg(), member.size):
            self._take(path, archive.extractfile(member), member.mode)

    def _wanted(self, path: str, is_folder: bool, is_file: bool, size: int) -> bool:
        top = path.partition("/")[0]
        if top not in ("db", "config", "scripts"):
            if len(self.other_folders) < _LISTED:
                self.other_folders.add(top)
            return False
        if "/__pycache__/" in path + "/" or (top == "db" and path not in (top, *_DATABASE_FILES)):
            return False
        largest = {"db": LARGEST_DATABASE, "config": LARGEST_SETTINGS}.get(top, LARGEST_FILE)
        if not (is_folder or is_file):
            self._skip(path, "links and devices are never followed. Put copies in their place.")
        elif top == "config" and path not in (top, "config/config.sh", *HOOKS, *OTHER_HOOKS):
            self._skip(path, "the old panel's own settings. Copy any that a script reads.")
        elif size > largest and is_file:
            self._skip(path, f"larger than {rough_size(largest)}. Copy any that are needed.")
        else:
            return is_folder or path != top
        return False

    def _skip(self, path: str, reason: str) -> None:
        self.skipped_counts[reason] = count = self.skipped_counts.get(reason, 0) + 1
        if count <= _LISTED:
            self.skipped.setdefault(reason, []).append(path[:200])

    def _take(self, path: str, content: IO[bytes] | None, mode: int) -> None:
        if path.startswith("scripts/"):
            try:
                self._take_script(path, content, mode)
            except OSError as error:
                if error.errno not in (errno.ENAMETOOLONG, errno.ENOTDIR, errno.EISDIR, errno.EEXIST):
                    raise
                self._skip(path, "their names are too long, or clash with others.")
        elif content and path in _DATABASE_FILES:
            self._write(path, content.read(_CHUNK), content, 0)
        elif content:
            # Edited on Windows or not, bash must be able to read a hook.
            text = b"".join(iter(lambda: content.read(_CHUNK), b"")).decode("utf-8-sig", "surrogateescape")
            self.settings[path] = text = text.replace("\r\n", "\n")
            if path in HOOKS and self._copy:
                self._write(f"data/{path}", text.encode(errors="surrogateescape"), content, 0)

    def _take_script(self, path: str, content: IO[bytes] | None, mode: int) -> None:
        self.count += 1
        if self.count > MOST_FILES or self.size > LARGEST_TREE:
            raise InputError(
                f"scripts/ holds more than the limit of {MOST_FILES:,} files or {rough_size(LARGEST_TREE)}. "
                "Move what the tasks do not need out of it, and import again."
            )
        name = path.removeprefix("scripts/")
        own = "/node_modules/" not in path
        if content is None:
            if own:
                self.scripts.add(name)
            if self._copy:
                self._make_folder(os.path.join(self.staging, "data", path))
            return
        start = content.read(_CHUNK)
        if re.search(r"/core(\.[0-9]+)?$", path) and start.startswith(b"\x7fELF"):
            self._skip(path, "core dumps.")
            return
        is_script = own and SCRIPT.fullmatch(name)
        size, uses_panel = self._write(f"data/{path}" if self._copy else None, start, content, mode, bool(is_script))
        self.size += size
        if is_script:
            self.scripts.update((name, os.path.dirname(name)))
        if uses_panel:
            self.panel_users.add(name)

    def _write(
        self, path: str | None, chunk: bytes, content: IO[bytes], mode: int, search: bool = False
    ) -> tuple[int, bool]:
        """Copy `chunk` and the rest of `content`. Returns the size, and whether `search` found the panel named."""
        target = os.path.join(self.staging, path) if path else os.devnull
        if path:
            self._make_folder(os.path.dirname(target))
        size, found, tail = 0, False, b""
        with open(os.open(target, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600 | mode & 0o155), "wb") as copy:
            while chunk:
                size += copy.write(chunk)
                if search and not found:
                    text, tail = tail + chunk, chunk[-8:]
                    found = any(word in text for word in _PANEL_WORDS)
                chunk = content.read(_CHUNK)
        return size, found

    def _make_folder(self, folder: str) -> None:
        if folder != self._folder:
            if folder.count("/") > 200:
                raise OSError(errno.ENAMETOOLONG, folder)
            os.makedirs(folder, exist_ok=True)
            self._folder = folder


def data_folder(source: str) -> str:
    """QingLong's data folder, given it or the folder above it."""
    inner = os.path.join(source, "data")
    return inner if not os.path.exists(os.path.join(source, DATABASE)) and os.path.isdir(inner) else source


class _Forward:
    """A stream for tarfile that only moves forward, in large steps, and never holds much."""

    def __init__(self, stream: BufferedIOBase, on_progress: Callable[[], None]) -> None:
        self._stream, self._on_progress = stream, on_progress
        self._position = 0
        self._last = b""

    def tell(self) -> int:
        return self._position

    def seekable(self) -> bool:
        return True

    def read(self, size: int) -> bytes:
        # tarfile reads a long name or an extended header whole, whatever size it claims.
        if not 0 <= size < MIB:
            raise tarfile.ReadError("a header is too large")
        self._last = self._stream.read(size)
        self._position += len(self._last)
        self._on_progress()
        return self._last

    def seek(self, position: int) -> int:
        if position < self._position:
            raise tarfile.ReadError("a member has a negative size")
        while position > self._position and self.read(min(position - self._position, _CHUNK)):
            pass
        return self._position

    def finish(self) -> None:
        """tarfile takes a broken header for the end, and gzip checks its sum only at the very end."""
        if self._last != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("it ends early")
        while self.read(_CHUNK):
            pass
