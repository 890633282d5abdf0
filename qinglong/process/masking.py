"""Hide secret values in a stream, wherever its reads happen to break."""

import sys
from collections.abc import Iterable

from qinglong.model.environment import SHORTEST_MASK

MASK = b"***"
_MANY = 64


class Masker:
    def __init__(self, values: Iterable[str]) -> None:
        self._values = [value.encode(errors="surrogateescape") for value in values]
        self._openings = {value[:length] for value in self._values for length in range(1, SHORTEST_MASK)}
        # Wherever a value stands, one of these four words of it lies on a multiple of four. With hundreds of
        # values, looking the words up is far quicker than searching for each value.
        self._by_word: dict[int, list[bytes]] = {}
        for value in self._values if len(self._values) > _MANY else ():
            for start in range(-7, -3):
                self._by_word.setdefault(int.from_bytes(value[start:][:4], sys.byteorder), []).append(value)
        # The end of what came before, held back because it may be the start of a value.
        self._held = b""
        # How much of it belongs to a value that is already masked.
        self._covered = 0

    def feed(self, data: bytes, last: bool = False) -> bytes:
        """What may be written now."""
        if not self._values:
            return data
        data = self._held + data
        cut = len(data) if last else self._possible_start(data)
        shown: list[bytes] = []
        position = self._covered
        for start, end in sorted(span for value in self._likely(data) for span in _spans(data, value) if span[0] < cut):
            if start >= position:
                shown += (data[position:start], MASK)
            position = max(position, end)
        shown.append(data[position:cut])
        self._held, self._covered = data[cut:], max(0, position - cut)
        return b"".join(shown)

    def _likely(self, data: bytes) -> Iterable[bytes]:
        if not self._by_word:
            return self._values
        words = memoryview(data)[: len(data) // 4 * 4].cast("I")
        return {value for word in self._by_word.keys() & words for value in self._by_word[word]}

    def _possible_start(self, data: bytes) -> int:
        """The first offset from which the rest of `data` could grow into a value."""
        short = range(max(0, len(data) - SHORTEST_MASK + 1), len(data))
        first = next((start for start in short if data[start:] in self._openings), len(data))
        for value in self._values:
            start = data.find(value[:SHORTEST_MASK], max(0, len(data) - len(value) + 1))
            while 0 <= start < first and not value.startswith(memoryview(data)[start:]):
                start = data.find(value[:SHORTEST_MASK], start + 1)
            if 0 <= start < first:
                first = start
        return first


def _spans(data: bytes, value: bytes) -> Iterable[tuple[int, int]]:
    start = data.find(value)
    while start >= 0:
        yield start, start + len(value)
        # Of the occurrences that overlap this one, the last covers all the others.
        overlapping = data.rfind(value, start + 1, start + 2 * len(value) - 1)
        start = overlapping if overlapping >= 0 else data.find(value, start + len(value))
