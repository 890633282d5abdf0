"""Old names, until their callers have moved."""

from qinglong.process import pidfile
from qinglong.process.pidfile import PidFile as Ledger
from qinglong.process.pidfile import discard
from qinglong.process.processes import Marker
from qinglong.process.table import Identity
from qinglong.store.folder import DataFolder

__all__ = ["DataFolder", "Identity", "Ledger", "Marker", "abandoned", "discard"]


def abandoned(folder: DataFolder) -> dict[str, dict[Marker, Identity]]:
    return {
        owner: {Marker(name.split()[0], name.split()[1], int(name.split()[2])): each for name, each in entries.items()}
        for owner, entries in pidfile.abandoned(folder).items()
    }
