"""Where errors' spellings go when there are too many to keep: a Bloom filter, which never misses one that it was given.

Its size is fixed. As it fills it begins to find spellings that it was not given, so the guard then cuts too much.
"""

import time
from collections.abc import Iterable, Iterator

from agent_capture.guard.quotes import MIN_TELLING_LENGTH, PIECE_LENGTH, SEARCHED_LENGTH, SHORTENED_LENGTH

ANY_TRACE = 0
"""In place of a trace id, for a spelling that counts everywhere."""

# With 800,000 keys in it, about one look-up in 10,000 is a false hit.
_BITS = 1 << 25
_PROBES = range(4)

_Key = tuple[int, str, object]
"""A trace id, what kind of thing is remembered of it, and that thing."""


class Overflow:
    """Holds spellings for `seconds` at least. It takes no memory until it is given one, and needs no lock."""

    def __init__(self, seconds: float) -> None:
        self.expiry = 0.0
        """When the latest may be forgotten, by `time.monotonic`."""
        self._seconds = seconds
        self._filters: dict[int, bytearray] = {}
        """By period. Each takes new spellings for one, and is kept through the next."""
        self._lengths: set[int] = set()

    def add(self, spellings: Iterable[str], trace_id: int = ANY_TRACE) -> None:
        """Remember spellings that count in this trace."""
        keys: set[_Key] = set()
        for spelling in spellings:
            self._lengths.add(len(spelling))
            keys.update(_keys_of(spelling, trace_id))
        if not keys:
            return
        bits = self._newest_filter()
        for key in keys:
            step, first = divmod(hash(key), _BITS)
            for probe in _PROBES:
                place = (first + probe * step) % _BITS
                bits[place >> 3] |= 1 << (place & 7)

    def find(self, text: str, trace_id: int = ANY_TRACE) -> Iterator[tuple[int, str]]:
        """Yield this trace's spellings that begin in the first 4 KiB of `text`, each with its position."""
        if time.monotonic() >= self.expiry or not self._has((trace_id, "trace", None)):
            return
        searched = min(SEARCHED_LENGTH, len(text))
        lengths = sorted(self._lengths)
        short = [length for length in lengths if length < MIN_TELLING_LENGTH]
        short = [length for length in short if self._has((trace_id, "length", length))]
        if short:
            for position in range(searched):
                yield from self._spellings_at(text, position, short, trace_id)
        for position in self._heads_in(text, searched, trace_id):
            yield from self._spellings_at(text, position, lengths, trace_id)
            shortest = text[position : position + SHORTENED_LENGTH]
            rest = text[position + SHORTENED_LENGTH : position + lengths[-1] + len("...")]
            if ("..." in rest or "…" in rest) and self._has((trace_id, "shortest", shortest)):
                yield position, shortest

    def _heads_in(self, text: str, searched: int, trace_id: int) -> Iterator[int]:
        """Yield the positions at which the first 12 characters of a spelling, its head, may stand."""
        for start in range(0, searched + PIECE_LENGTH, PIECE_LENGTH):
            if not self._has((trace_id, "piece", text[start : start + PIECE_LENGTH])):
                continue
            for position in range(max(0, start - PIECE_LENGTH + 1), start + 1):
                if self._has((trace_id, "head", text[position : position + MIN_TELLING_LENGTH])):
                    yield position

    def _spellings_at(self, text: str, position: int, lengths: list[int], trace_id: int) -> Iterator[tuple[int, str]]:
        for length in lengths:
            candidate = text[position : position + length]
            if self._has((trace_id, "spelling", candidate)):
                yield position, candidate

    def _newest_filter(self) -> bytearray:
        now = time.monotonic()
        period = int(now // self._seconds)
        self.expiry = now + self._seconds
        for earlier in list(self._filters):
            if earlier < period - 1:
                self._filters.pop(earlier, None)
        return self._filters.get(period) or self._filters.setdefault(period, bytearray(_BITS // 8))

    def _has(self, key: _Key) -> bool:
        step, first = divmod(hash(key), _BITS)
        for bits in list(self._filters.values()):
            for probe in _PROBES:
                place = (first + probe * step) % _BITS
                if not bits[place >> 3] & (1 << (place & 7)):
                    break
            else:
                return True
        return False


def _keys_of(spelling: str, trace_id: int) -> Iterator[_Key]:
    """Yield all that a search asks for on its way to this spelling."""
    yield trace_id, "trace", None
    yield trace_id, "spelling", spelling
    if len(spelling) < MIN_TELLING_LENGTH:
        yield trace_id, "length", len(spelling)
        return
    yield trace_id, "shortest", spelling[:SHORTENED_LENGTH]
    yield trace_id, "head", spelling[:MIN_TELLING_LENGTH]
    for offset in range(PIECE_LENGTH):
        yield trace_id, "piece", spelling[offset : offset + PIECE_LENGTH]
