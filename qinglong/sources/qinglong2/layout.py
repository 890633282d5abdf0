"""Where a panel's scripts and hooks are put."""

import os
import shutil
from contextlib import suppress
from typing import NamedTuple

from qinglong.model.shapes import Json

# Within a project's script folder: what stands in for the panel's own folder.
_STAND_IN = ".qinglong2"


class PanelLayout(NamedTuple):
    #: The folder that the import fills.
    tree: str
    scripts: str
    #: QL_DIR. It holds data/scripts, and the hooks in data/config.
    panel_folder: str
    #: The tasks' key of that name.
    sandbox: bool | Json

    @property
    def is_in_project(self) -> bool:
        return self.tree == self.scripts

    def arrange(self, staged_data: str) -> str:
        """Turn a staged folder that holds scripts/ and config/ into the tree, and return its path."""
        if not self.is_in_project:
            return staged_data
        scripts = os.path.join(staged_data, "scripts")
        stand_in = os.path.join(scripts, _STAND_IN)
        # The name is ours, whatever the source has under it.
        shutil.rmtree(stand_in, ignore_errors=True)
        with suppress(FileNotFoundError):
            os.unlink(stand_in)
        os.makedirs(os.path.join(stand_in, "data"))
        os.symlink("../..", os.path.join(stand_in, "data", "scripts"))
        with suppress(FileNotFoundError):
            os.rename(os.path.join(staged_data, "config"), os.path.join(stand_in, "data", "config"))
        return scripts


def panel_layout(home: str, script_folder: str | None, is_sandboxed: bool) -> PanelLayout:
    """Without the project's `script_folder`, the scripts go below `home`, where the task file is out of their reach."""
    if script_folder:
        stand_in = os.path.join(script_folder, _STAND_IN)
        return PanelLayout(tree=script_folder, scripts=script_folder, panel_folder=stand_in, sandbox=True)
    tree = os.path.join(home, "data")
    sandbox = {"write": [tree]} if is_sandboxed else False
    return PanelLayout(tree=tree, scripts=os.path.join(tree, "scripts"), panel_folder=home, sandbox=sandbox)
