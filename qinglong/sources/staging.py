"""Files wait beside their destination until the whole source has proved sound."""

import filecmp
import os
import tempfile
from collections.abc import Callable

from qinglong.model.errors import QinglongError


def staging_folder(home: str | None) -> tempfile.TemporaryDirectory[str]:
    """On the filesystem of `home`: a router's /tmp is its memory, and moving in must be a rename."""
    while home and not os.path.isdir(home):
        home = os.path.dirname(home)
    try:
        return tempfile.TemporaryDirectory(prefix=".qinglong-import-", dir=home)
    except OSError as error:
        place = home or "the temporary folder"
        raise QinglongError(f"Cannot write in {place}: {error.strerror}. Choose another --data or --into.") from None


class Moves:
    """The renames that add to `target` what it lacks. Scripts keep state beside themselves, so none is replaced."""

    def __init__(self, staged: str, target: str) -> None:
        self._renames: list[tuple[str, str]] = []
        self.different: list[str] = []
        if os.path.exists(staged):
            self._compare(staged, target)

    def _compare(self, staged: str, target: str) -> None:
        if not os.path.lexists(target):
            self._renames.append((staged, target))
        elif os.path.isdir(staged) and os.path.isdir(target) and not os.path.islink(target):
            for name in sorted(os.listdir(staged)):
                self._compare(os.path.join(staged, name), os.path.join(target, name))
        elif not (os.path.isfile(target) and filecmp.cmp(staged, target, shallow=False)):
            self.different.append(target)

    def for_each_path(self, action: Callable[[str], None]) -> None:
        for staged, _ in self._renames:
            action(staged)
            for folder, folders, files in os.walk(staged):
                for name in folders + files:
                    action(os.path.join(folder, name))

    def make(self) -> None:
        for staged, target in self._renames:
            os.rename(staged, target)
