"""The schema, as the migrations that build it. A released migration is never edited: add another.

{id} is text that sorts by its bytes, {serial} a key that grows with each insert, and {clustered} asks
SQLite to keep the rows in the primary key itself. {find}(text, part) is the position of the part, or 0.
"""

from collections.abc import Iterator, Mapping

from qinglong.store.schema import format1, format2

MIGRATIONS = (format1.STATEMENTS, format2.STATEMENTS)


def upgrade_statements(version: int, types: Mapping[str, str], until: int | None = None) -> Iterator[str]:
    for migration in MIGRATIONS[version:until]:
        yield from filter(str.strip, migration.format_map(types).split(";"))
