"""Keeps the spellings of recent errors, so that a text is searched for any number of them at once. It needs no lock.

A spelling's first 12 characters are its *head*. Wherever a head stands in a text, it covers one of the text's
consecutive *pieces* of 6 characters. So a search looks up those pieces, and reads on only where one is known.
"""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from agent_capture.guard.quotes import MIN_DISTINCTIVE_LENGTH, SEARCHED_LENGTH, is_everyday

REMEMBERED_SECONDS = 600.0
ANY_TRACE = 0
"""In place of a trace id, for a spelling that counts everywhere."""

_PIECE_LENGTH = MIN_DISTINCTIVE_LENGTH // 2
_PIECE = re.compile(f"(?s).{{{_PIECE_LENGTH}}}")
# A quote that was shortened counts from this length, if an ellipsis follows or the text ends.
_SHORTENED_LENGTH = 20
_ELLIPSIS = re.compile(r" ?[\[(]?(?:\.\.\.|…)")
_LONGEST_ELLIPSIS = len(" [...")
_STARTS_PER_GENERATION = 8192
# With 800,000 keys in the overflow, about one look-up in 10,000 is a false hit.
_BITS = 1 << 25
_PROBES = range(4)

_Key = tuple[int, str, object]
"""A trace id, what kind of thing is remembered of it, and that thing."""


def _pieces_of_head(spelling: str) -> list[str]:
    """Return the pieces of a head at each offset, since it may stand anywhere in a text."""
    return [spelling[offset : offset + _PIECE_LENGTH] for offset in range(_PIECE_LENGTH)]


def _pieces_of_text(text: str) -> list[str]:
    return _PIECE.findall(text, 0, SEARCHED_LENGTH + MIN_DISTINCTIVE_LENGTH)


def _possible_heads(pieces: list[str], is_known: Callable[[str], bool]) -> Iterator[int]:
    """Yield the positions at which a head would cover one of a text's known pieces."""
    for index, piece in enumerate(pieces):
        if is_known(piece):
            position = index * _PIECE_LENGTH
            yield from range(max(0, position - _PIECE_LENGTH + 1), position + 1)


class _Generation:
    """Starts of messages, indexed so that a search takes no longer when there are many."""

    def __init__(self) -> None:
        self.expiries: dict[str, float] = {}
        self.lengths: dict[str, tuple[int, ...]] = {}
        """The lengths of the starts that have this head."""
        self.pieces: set[str] = set()
        self.unsaved: list[str] = []
        """The starts that are not in the overflow."""
        self.by_shortest: dict[str, str] = {}
        """The latest start that begins with these 20 characters."""

    def add(self, start: str, expiry: float) -> None:
        is_new = start not in self.expiries
        self.expiries[start] = expiry
        if is_new:
            self.unsaved.append(start)
        self.by_shortest[start[:_SHORTENED_LENGTH]] = start
        head = start[:MIN_DISTINCTIVE_LENGTH]
        self.lengths[head] = tuple({len(start), *self.lengths.get(head, ())})
        self.pieces.update(_pieces_of_head(start))

    def take_unsaved(self, count: int) -> list[str]:
        """Take up to `count` starts off `unsaved`, and return those that have not expired."""
        taken = []
        with suppress(IndexError):
            for _ in range(count):
                taken.append(self.unsaved.pop())
        return [start for start in taken if self.expiries[start] > time.monotonic()]

    def find(self, text: str, pieces: list[str]) -> Iterator[tuple[int, str]]:
        """Yield each start in `text` that has not expired, with its position."""
        now = time.monotonic()
        for position in _possible_heads(pieces, self.pieces.__contains__):
            for start in self._starts_at(text, position):
                if self.expiries.get(start, 0) > now:
                    yield position, start

    def _starts_at(self, text: str, position: int) -> list[str]:
        """Return the texts that would be starts if there were a quote at this position."""
        lengths = self.lengths.get(text[position : position + MIN_DISTINCTIVE_LENGTH])
        if lengths is None:
            return []
        candidates = [text[position : position + length] for length in lengths]
        start = self.by_shortest.get(text[position : position + _SHORTENED_LENGTH], "")
        # The quote may be only the beginning of that start, followed by an ellipsis or by nothing.
        quote = text[position : position + len(start) + _LONGEST_ELLIPSIS]
        shortened = _ELLIPSIS.split(quote)[0]
        if start and start.startswith(shortened) and not is_everyday(shortened):
            candidates.append(start)
        return candidates


class RecentStarts:
    """The starts of the last ten minutes' messages. All but the latest thousands go to `overflow`."""

    def __init__(self) -> None:
        self.overflow = Overflow()
        self._generations = [_Generation()]
        self.expiry = 0.0
        """When the latest is forgotten, by `time.monotonic`."""

    def add(self, start: str) -> None:
        """Remember one spelling of a message's start. It has at least `MIN_DISTINCTIVE_LENGTH` characters."""
        newest = self._generations[0]
        expiry = time.monotonic() + REMEMBERED_SECONDS
        if newest.expiries.get(start, 0) > expiry - 1:
            return  # It was added within the last second.
        self.expiry = expiry
        newest.add(start, expiry)
        if newest is not self._generations[0]:
            # Other threads have moved on, and may have let go of it.
            self.overflow.add([start])
        elif len(newest.expiries) >= _STARTS_PER_GENERATION:
            self._generations.insert(0, _Generation())
        self._save_older_starts()

    def find(self, text: str) -> Iterator[tuple[int, str]]:
        """Yield each start that begins in the first 4 KiB of `text`, with its position."""
        pieces = _pieces_of_text(text)
        for generation in self._generations.copy():
            if not generation.pieces.isdisjoint(pieces):
                yield from generation.find(text, pieces)
        yield from self.overflow.find(text)

    def _save_older_starts(self) -> None:
        """Copy two of each older generation's starts to the overflow. All at once would take 100 ms."""
        older = self._generations[1:]
        for generation in older:
            self.overflow.add(generation.take_unsaved(2))
        if len(older) > 1 and not older[-1].unsaved:
            with suppress(ValueError):  # Another thread was first.
                self._generations.remove(older[-1])


class Overflow:
    """Takes the spellings that are too many to keep. It is a Bloom filter, which never misses one that it was given.

    It takes no memory until then, and a fixed amount from then on. As it fills it begins to find spellings that it was
    not given, so the guard then cuts too much.
    """

    def __init__(self) -> None:
        self.expiry = 0.0
        """When the latest may be forgotten, by `time.monotonic`."""
        self._filters: dict[int, bytearray] = {}
        """One filter for each period of ten minutes. It takes that period's spellings, and is kept through the next."""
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
        lengths = sorted(self._lengths)
        # A spelling that is too short to have a head is looked for at each position.
        short = [length for length in lengths if length < MIN_DISTINCTIVE_LENGTH]
        short = [length for length in short if self._has((trace_id, "length", length))]
        if short:
            for position in range(min(SEARCHED_LENGTH, len(text))):
                yield from self._spellings_at(text, position, short, trace_id)
        pieces = _pieces_of_text(text)
        for position in _possible_heads(pieces, lambda piece: self._has((trace_id, "piece", piece))):
            if not self._has((trace_id, "head", text[position : position + MIN_DISTINCTIVE_LENGTH])):
                continue
            yield from self._spellings_at(text, position, lengths, trace_id)
            beginning = _beginning_of(text[position : position + lengths[-1] + _LONGEST_ELLIPSIS])
            if beginning and self._has((trace_id, "beginning", beginning)):
                yield position, beginning

    def _spellings_at(self, text: str, position: int, lengths: list[int], trace_id: int) -> Iterator[tuple[int, str]]:
        for length in lengths:
            candidate = text[position : position + length]
            if self._has((trace_id, "spelling", candidate)):
                yield position, candidate

    def _newest_filter(self) -> bytearray:
        """Return the filter of this period, renew `expiry`, and drop the filters that are too old."""
        now = time.monotonic()
        period = int(now // REMEMBERED_SECONDS)
        self.expiry = now + REMEMBERED_SECONDS
        for earlier in list(self._filters):
            if earlier < period - 1:
                self._filters.pop(earlier, None)
        return self._filters.get(period) or self._filters.setdefault(period, bytearray(_BITS // 8))

    def _has(self, key: _Key) -> bool:
        """Return whether one of the filters has all the bits of this key."""
        step, first = divmod(hash(key), _BITS)
        for bits in list(self._filters.values()):
            for probe in _PROBES:
                place = (first + probe * step) % _BITS
                if not bits[place >> 3] & (1 << (place & 7)):
                    break
            else:
                return True
        return False


def _beginning_of(quote: str) -> str:
    """Return as much of a quote that may have been shortened as the overflow could know, or an empty text."""
    shortened = quote[:_SHORTENED_LENGTH] + _ELLIPSIS.split(quote[_SHORTENED_LENGTH:])[0]
    if len(shortened) < _SHORTENED_LENGTH or is_everyday(shortened):
        return ""
    return shortened[: _beginning_lengths(shortened)[-1]]


def _beginning_lengths(spelling: str) -> range:
    """Return the lengths at which the overflow keeps a spelling's beginning. All would soon fill it."""
    return range(_SHORTENED_LENGTH, len(spelling) + 1, 8)


def _keys_of(spelling: str, trace_id: int) -> Iterator[_Key]:
    """Yield all that a search asks for on its way to this spelling."""
    yield trace_id, "trace", None
    yield trace_id, "spelling", spelling
    if len(spelling) < MIN_DISTINCTIVE_LENGTH:
        yield trace_id, "length", len(spelling)
        return
    for length in _beginning_lengths(spelling):
        yield trace_id, "beginning", spelling[:length]
    yield trace_id, "head", spelling[:MIN_DISTINCTIVE_LENGTH]
    for piece in _pieces_of_head(spelling):
        yield trace_id, "piece", piece
