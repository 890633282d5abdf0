"""Hide secret values in a stream, wherever its reads happen to break."""

import sys
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import compress

MASK = b"***"
# No value is shorter than this, so its first bytes can be looked up as one machine word.
_WORD = 4
# Searching for each value is quickest while there are few. Past this many, the short ones go into an index.
_MANY = 128
_SHORT = 256


class Masker:
    def __init__(self, values: Iterable[str]) -> None:
        self._values: set[bytes] = set()
        self._searched: list[bytes] = []
        self._openings: set[bytes] = set()
        self._indexed: list[bytes] = []
        #: The lengths of the indexed values, by their first word.
        self._lengths: dict[int, tuple[int, ...]] = {}
        # The end of what came before, held back because it may be the start of a value.
        self._held = b""
        # How much of it belongs to a value that is already masked.
        self._covered = 0
        if values := list(values):
            self.add(values)

    def add(self, values: Iterable[str]) -> None:
        self._values.update(value.encode(errors="surrogateescape") for value in values)
        has_many = len(self._values) > _MANY
        self._indexed = sorted(value for value in self._values if has_many and _WORD <= len(value) <= _SHORT)
        self._searched = list(self._values.difference(self._indexed))
        self._openings = {value[:length] for value in self._searched for length in range(1, _WORD)}
        for value in self._indexed:
            word = int.from_bytes(value[:_WORD], sys.byteorder)
            if len(value) not in (lengths := self._lengths.get(word, ())):
                self._lengths[word] = (*lengths, len(value))

    def feed(self, data: bytes, last: bool = False) -> bytes:
        """What may be written now."""
        if not self._values:
            return data
        data = self._held + data
        cut = len(data) if last else self._possible_start(data)
        shown: list[bytes] = []
        position = self._covered
        for start, end in sorted(span for span in self._spans(data) if span[0] < cut):
            if start >= position:
                shown += (data[position:start], MASK)
            position = max(position, end)
        shown.append(data[position:cut])
        self._held, self._covered = data[cut:], max(0, position - cut)
        return b"".join(shown)

    def _spans(self, data: bytes) -> Iterator[tuple[int, int]]:
        for value in self._searched:
            start = data.find(value)
            while start >= 0:
                yield start, start + len(value)
                # Of the occurrences that overlap this one, the last covers all the others.
                overlapping = data.rfind(value, start + 1, start + 2 * len(value) - 1)
                start = overlapping if overlapping >= 0 else data.find(value, start + len(value))
        for shift in range(min(_WORD, len(data))) if self._indexed else ():
            words = memoryview(data)[shift : len(data) - (len(data) - shift) % _WORD].cast("I")
            # In this form, the look-up of every word runs without a line of Python.
            for index in compress(range(len(words)), map(self._lengths.__contains__, words)):
                start = shift + index * _WORD
                for length in self._lengths[words[index]]:
                    if start + length <= len(data) and data[start : start + length] in self._values:
                        yield start, start + length

    def _possible_start(self, data: bytes) -> int:
        """The first offset from which the rest of `data` could grow into a value."""
        near_end = range(max(0, len(data) - (_SHORT if self._indexed else _WORD) + 1), len(data))
        first = next((start for start in near_end if self._opens_a_value(data[start:])), len(data))
        for value in self._searched:
            start = data.find(value[:_WORD], max(0, len(data) - len(value) + 1))
            while 0 <= start < first and not value.startswith(memoryview(data)[start:]):
                start = data.find(value[:_WORD], start + 1)
            if 0 <= start < first:
                first = start
        return first

    def _opens_a_value(self, rest: bytes) -> bool:
        following = bisect_right(self._indexed, rest)
        return rest in self._openings or (following < len(self._indexed) and self._indexed[following].startswith(rest))


def mask_text(text: str, values: Iterable[str], is_cut_short: bool = False) -> str:
    """Text that was cut short loses any end that could be the start of a value."""
    possible = (value for value in values if is_cut_short or value in text)
    masked = Masker(possible).feed(text.encode(errors="surrogateescape"), last=not is_cut_short)
    return masked.decode(errors="replace")
