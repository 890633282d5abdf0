"""The grants that all jobs share, kept for a while, since working them out takes longer than a start."""

import os
from collections.abc import Callable, Sequence
from time import monotonic

from qinglong.process.sandbox.grants import Grant, Protected, outermost, system_grants

_FRESH_SECONDS = 60


class SystemFiles:
    protected: Protected

    def __init__(self, data_folder: str, private_paths: Sequence[str], home: str, search_path: str) -> None:
        self.data_folder, self._home = data_folder, home
        self._search_path = [os.path.normpath(folder) for folder in search_path.split(":") if folder.startswith("/")]
        self.grants: list[Grant] = []
        self.store_paths = [data_folder, *private_paths]
        self.outermost: list[Grant] = []
        self._fresh_until = 0.0

    def refresh(self, before_touching: Callable[[str], None]) -> None:
        if monotonic() >= self._fresh_until:
            for path in (self._home, *self._search_path, *self.store_paths):
                before_touching(path)
            self.protected = Protected(self.store_paths, self._home, self._search_path)
            self.grants = system_grants(self.protected, self._search_path)
            self.outermost = outermost(self.grants)
            self._fresh_until = monotonic() + _FRESH_SECONDS

    def known_paths(self) -> list[str]:
        return [path for grant in self.grants for path in (grant.path, grant.real_path)]
