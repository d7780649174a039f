"""Finds where a text quotes an error's message."""

import errno
import functools
import json
import os
import re
import time
from collections.abc import Iterator
from http import HTTPStatus

MIN_TELLING_LENGTH = 12
"""A shorter message, such as `'id'`, turns up by chance."""

_START_LENGTH = 40
_SEARCHED_LENGTH = 4096
_REMEMBERED_SECONDS = 600.0
_STARTS_PER_GENERATION = 8192
# Wherever a start stands in a text, its first 12 characters cover one of the text's consecutive pieces of this length.
_PIECE_LENGTH = MIN_TELLING_LENGTH // 2
_PIECES = re.compile(f"(?s).{{{_PIECE_LENGTH}}}")

_CODE_PREFIX = r"^(?:\[(?:errno|winerror) -?\d+\] |(?:http (?:error )?)?\d{3}:? )"
_TIME_OUT_WORD = (
    r"the|a|an|request|operation|read|write|connect|connection|socket|handshake|ssl|pool|gateway|context|call|has|was"
    r"|timed|out|timeout|time-out|deadline|exceeded|expired|reached|error|after|of|in|ms|s|seconds?|[\d.]+m?s?"
)
_COMMON_MESSAGES = (
    "connection error",
    "all connection attempts failed",
    "name or service not known",
    "temporary failure in name resolution",
    "division by zero",
    "list index out of range",
)


def is_everyday(message: str) -> bool:
    """Return whether this is a message of the operating system, of HTTP or of a time-out, which says nothing more."""
    if len(message) > 2 * _START_LENGTH:
        return False
    phrase = re.sub(_CODE_PREFIX, "", message.strip().lower()).rstrip(".!")
    if not phrase or phrase in _everyday_phrases():
        return True
    is_time_out = re.search("time|deadline", phrase) is not None
    return is_time_out and all(re.fullmatch(_TIME_OUT_WORD, word) for word in phrase.split())


@functools.cache
def _everyday_phrases() -> frozenset[str]:
    phrases = [*map(os.strerror, errno.errorcode), *(status.phrase for status in HTTPStatus), *_COMMON_MESSAGES]
    return frozenset(phrase.lower() for phrase in phrases)


def start_of(message: str) -> str:
    """Return the beginning of a message, by which its quotes are known."""
    start = message.lstrip()[:_START_LENGTH]
    first_line = start.partition("\n")[0].rstrip()
    return first_line if len(first_line) >= MIN_TELLING_LENGTH else start.rstrip()


def spellings(text: str) -> set[str]:
    """Return `text` as it stands inside `str`, `repr` and JSON, and inside the JSON of a `repr`."""
    # `repr` escapes a single quote only if the whole message, which this may be the start of, has both kinds.
    escaped = repr(f'"{text}')[2:-1]
    plain = {text, escaped, escaped.replace("\\'", "'")}
    in_json = {json.dumps(each, ensure_ascii=only_ascii)[1:-1] for each in plain for only_ascii in (True, False)}
    return plain | in_json


def position_of(spelling: str, text: str) -> int | None:
    """Return where `text` shows `spelling`. A short one inside a longer word, as `id` is in `video`, is no quote."""
    position = text.find(spelling)
    while position >= 0 and len(spelling) < MIN_TELLING_LENGTH:
        if not (is_inside_word(text, position) or is_inside_word(text, position + len(spelling))):
            break
        position = text.find(spelling, position + 1)
    return position if position >= 0 else None


def is_inside_word(text: str, position: int) -> bool:
    """Return whether there is a Latin letter or a digit on both sides of this position."""
    pair = text[max(0, position - 1) : position + 1]
    return len(pair) == 2 and pair.isascii() and pair.isalnum()


class _Generation:
    """Starts of messages, indexed so that a search takes no longer when there are many."""

    def __init__(self) -> None:
        self.expiries: dict[str, float] = {}
        self.lengths: dict[str, tuple[int, ...]] = {}
        """The lengths of the starts that begin with these 12 characters."""
        self.pieces: set[str] = set()

    def add(self, start: str, expiry: float) -> None:
        self.expiries[start] = expiry
        key = start[:MIN_TELLING_LENGTH]
        self.lengths[key] = tuple({len(start), *self.lengths.get(key, ())})
        self.pieces.update(key[offset : offset + _PIECE_LENGTH] for offset in range(_PIECE_LENGTH))

    def find(self, text: str, pieces: list[str]) -> Iterator[tuple[int, str]]:
        now = time.monotonic()
        for index, piece in enumerate(pieces):
            if piece not in self.pieces:
                continue
            piece_position = index * _PIECE_LENGTH
            for position in range(max(0, piece_position - _PIECE_LENGTH + 1), piece_position + 1):
                for length in self.lengths.get(text[position : position + MIN_TELLING_LENGTH], ()):
                    start = text[position : position + length]
                    if self.expiries.get(start, 0) > now:
                        yield position, start


class RecentStarts:
    """The starts of the last ten minutes' messages, or of the last 8,192 at least. It needs no lock."""

    def __init__(self) -> None:
        self._generations = [_Generation()]
        self.expiry = 0.0
        """When the latest is forgotten, by `time.monotonic`."""

    def add(self, start: str) -> None:
        """Remember one spelling of a message's start. It has at least `MIN_TELLING_LENGTH` characters."""
        newest = self._generations[0]
        if len(newest.expiries) >= _STARTS_PER_GENERATION:
            self._generations = [_Generation(), newest]
        self.expiry = time.monotonic() + _REMEMBERED_SECONDS
        self._generations[0].add(start, self.expiry)

    def find(self, text: str) -> Iterator[tuple[int, str]]:
        """Yield each start that begins in the first 4 KiB of `text`, with its position."""
        pieces = _PIECES.findall(text, 0, _SEARCHED_LENGTH + MIN_TELLING_LENGTH)
        for generation in self._generations:
            if not generation.pieces.isdisjoint(pieces):
                yield from generation.find(text, pieces)
