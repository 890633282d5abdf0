"""Keep the audit within its share. Reads never push out changes, and the project with the most records gives way.

Within a project, the most frequent kind of change gives way, so that heartbeats and starts do not push out edits.
"""

from collections import Counter
from collections.abc import Iterator

from qinglong.store.base import Store
from qinglong.store.retention.shares import fair_level
from qinglong.store.writes import retention
from qinglong.store.writes.retention import AuditGroup, AuditSum

_READ_AT_ONCE = 1024
# Lower than for runs, as each bout reads the whole audit.
_LOW_WATER = 0.9
# Measured room in SQLite, less the text that varies.
_RECORD_BYTES = 90


class AuditTrimmer:
    """It counts each record once, and keeps the sums in memory: a read must write nothing but its own record."""

    def __init__(self, store: Store, share: int) -> None:
        self._store, self._share = store, share
        # Too high once another node has trimmed, which only makes us look for ourselves.
        self._sizes: Counter[AuditGroup] = Counter()
        self._counted_until = 0

    def trim(self) -> Iterator[None]:
        store = self._store
        newest = retention.newest_audit_seq(store)
        added: Counter[AuditGroup] = Counter()
        for sums in self._pages(self._counted_until, newest):
            for each in sums:
                added[each.group] += self._bytes(each)
            yield
        self._sizes += added
        self._counted_until = newest
        # Changes have half of the share, however few reads there are. The rest have all that changes leave.
        changes = Counter({group: size for group, size in self._sizes.items() if group.is_change})
        others = self._sizes - changes
        changes_room = self._share // 2
        others_room = self._share - min(changes.total(), changes_room)
        if changes.total() > changes_room or others.total() > others_room:
            yield from self._keep_newest(_allowances(changes, changes_room) | _allowances(others, others_room))

    def _keep_newest(self, allowances: dict[AuditGroup, int]) -> Iterator[None]:
        """Leave each group that many bytes. Counting from the newest, nodes that trim together agree on what goes."""
        kept: Counter[AuditGroup] = Counter()
        for sums in self._pages(0, self._counted_until):
            doomed = []
            for each in sums:
                size = self._bytes(each)
                room = allowances.get(each.group, self._share) - kept[each.group]
                fitting = min(each.records, room * each.records // size)
                kept[each.group] += size * fitting // each.records
                if fitting < each.records:
                    doomed.append((each, fitting))
            if doomed:
                with self._store.transaction() as tx:
                    for each, fitting in doomed:
                        retention.delete_audit_but_newest(tx, each, fitting)
            yield
        self._sizes = +kept

    def _pages(self, after_seq: int, until_seq: int) -> Iterator[list[AuditSum]]:
        """Newest first."""
        while sums := retention.audit_sums(self._store, after_seq, until_seq, _READ_AT_ONCE):
            yield sums
            until_seq = min(each.first_seq for each in sums) - 1

    def _bytes(self, records: AuditSum) -> int:
        return (records.records * _RECORD_BYTES + records.text_length * 3 // 2) * self._store.bulk


def _allowances(sizes: Counter[AuditGroup], room: int) -> dict[AuditGroup, int]:
    """What the groups that must give way may keep."""
    if sizes.total() <= room:
        return {}
    by_project: dict[str, list[int]] = {}
    for group, size in sizes.items():
        by_project.setdefault(group.project_id, []).append(size)
    of_a_project = fair_level(map(sum, by_project.values()), int(room * _LOW_WATER))
    levels = {project: fair_level(of_groups, of_a_project) for project, of_groups in by_project.items()}
    return {group: levels[group.project_id] for group, size in sizes.items() if size > levels[group.project_id]}
