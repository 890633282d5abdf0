"""What a supervisor leaves to the one that follows it in the same process."""

from collections.abc import Iterator
from typing import NamedTuple

from qinglong.process.child import Child
from qinglong.process.ending import Ending
from qinglong.process.launch import EndedBy
from qinglong.process.pidfile import PidFile
from qinglong.process.table import ProcessTable


class Children(NamedTuple):
    running: list[Child]
    lingering_pipes: list[int]
    pid_file: PidFile
    fence_at: float | None

    def descriptors(self) -> Iterator[int]:
        yield self.pid_file.fileno()
        yield from self.lingering_pipes
        for child in self.running:
            yield from child.descriptors()

    def kill(self, reason: EndedBy) -> None:
        """For when no supervisor can take them over in time."""
        table = ProcessTable()
        for child in self.running:
            child.ended_by = reason
            child.ending = Ending(child.launch.marker, child.leader, is_our_child=True, patience=0)
            child.ending.sweep(table)
