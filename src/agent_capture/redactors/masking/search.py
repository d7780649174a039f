"""Runs all the built-in searches over a text, with its escapes decoded."""

from __future__ import annotations

import heapq
import html
import re
import unicodedata
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import chain
from string import ascii_letters, digits

from agent_capture.redactors.masking import SECRET_KINDS, Find, KindOf, context, numbers, shapes

# A long text is searched a window at a time. The searches make several copies of what they read, and no other thread
# runs during one. Each window is read with a margin on both sides.
_WINDOW = 128 * 1024
_MARGIN = 4 * 1024
_SHAPE = bytes.maketrans((digits + ascii_letters).encode(), b"0" * 10 + b"a" * 52)

_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_INVISIBLE = "\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff"
_DASHES = "\u2010\u2011\u2012\u2013\u2212"
_SPACES = "\u00a0\u2002-\u200a\u202f\u3000"
_FULL_WIDTH = "\uff08\uff09\uff0b\uff0d-\uff1a\uff1d\uff20-\uff3a\uff3f\uff41-\uff5a"
_DIGITS = "\u0660-\u0669\u06f0-\u06f9\u0966-\u096f\u09e6-\u09ef\u0e50-\u0e59"

_LOOK_ALIKE = re.compile(f"[{_INVISIBLE}{_DASHES}{_SPACES}{_FULL_WIDTH}{_DIGITS}]")
# One pattern for each first character: `re` skips quickly to a literal, and slowly to one of several.
_ENCODINGS = (
    ("\\", re.compile(r"\\\\{0,3}(?:[nrt]|u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2})")),
    ("%", re.compile(r"%(?:25)?(?:[0-7][0-9a-fA-F]|[c-fC-F][0-9a-fA-F](?:%[89abAB][0-9a-fA-F]){1,3})")),
    ("&", re.compile(r"&(?:#[0-9]{2,5}|#x[0-9a-fA-F]{2,4}|nbsp|quot|apos|amp|lt|gt|commat);")),
)


def search(text: str, kind_of: KindOf) -> Iterator[Find]:
    """Run the built-in searches, window by window. Finds may overlap."""
    if len(text) <= _WINDOW:
        # The loop would give the same, but takes 5% longer on a text with many finds.
        yield from _search_decoded(text, kind_of)
        return
    start, size = 0, _WINDOW
    while start < len(text):
        offset, end = max(0, start - _MARGIN), start + size
        if len(text) - end <= size // 2:  # The rest is not worth a window of its own.
            end = len(text)
        window = text[offset : end + _MARGIN]
        finds = [(first + offset, last + offset, kind) for first, last, kind in _search_decoded(window, kind_of)]
        # Only secrets can be longer than the margin: a private key, or all that is nested under one key.
        may_go_on = any(last > end + _MARGIN // 2 and kind in SECRET_KINDS for _, last, kind in finds)
        if may_go_on:
            size *= 4
            continue
        for first, last, kind in finds:
            is_later_secret = first >= end and kind in SECRET_KINDS
            if start <= first < end or is_later_secret:
                yield first, last, kind
        start, size = end, _WINDOW


def _search_decoded(text: str, kind_of: KindOf) -> list[Find]:
    """Search the decoded text, so that escapes hide nothing. The finds have positions in the original."""
    decoded = decode(text)
    if decoded is None:
        return _search_plain(text, kind_of)
    finds = [
        (decoded.original(start), decoded.original(end), kind)
        for start, end, kind in _search_plain(decoded.text, kind_of)
    ]
    # Decoding can end a secret early, as in `password=a%26b=c`.
    if any(kind in SECRET_KINDS for _, _, kind in finds):
        as_written = (*context.assignments(text, kind_of), *context.phrases(text, kind_of))
        finds += [find for find in as_written if find[2] in SECRET_KINDS]
    finds += shapes.url_passwords(text)
    return finds


def _search_plain(text: str, kind_of: KindOf) -> list[Find]:
    """Run each search whose mark is in the text. Leaving out the others saves two fifths of the time on prose."""
    # One byte for each character, so positions hold.
    ascii_text = text.encode("ascii", "replace")
    shape = ascii_text.translate(_SHAPE)
    finds: list[Find] = []
    if "@" in text:
        passwords = list(shapes.url_passwords(text)) if ":" in text else []
        finds += passwords
        finds += shapes.emails(text, passwords)
    if b"0" in shape:
        finds += numbers.ibans(text, shape)
        finds += shapes.ipv4_addresses(text, shape)
        finds += numbers.numbers(text, shape)
    if ":" in text or "=" in text:
        finds += shapes.ipv6_addresses(text)
        finds += context.assignments(text, kind_of)
    if "[" in text or "(" in text:
        finds += context.pairs(text, kind_of)
    if "<" in text:
        finds += context.personal_elements(text, kind_of)
    if "PRIVATE KEY" in text:
        finds += shapes.private_keys(text)
    finds += shapes.tokens(text, ascii_text)
    finds += context.phrases(text, kind_of)
    return finds


class DecodedText:
    """A `text` with escapes decoded, look-alike digits and separators folded, and invisible marks gone."""

    def __init__(self, original: str, matches: Iterable[re.Match[str]]) -> None:
        pieces: list[str] = []
        done = length = 0
        self._positions, self._shifts = array("q", [0]), array("q", [0])
        plain: dict[str, str] = {}
        for match in matches:
            start, end = match.span()
            written = match[0]
            if written not in plain:
                plain[written] = _folded(_unescaped(written))
            pieces += (original[done:start], plain[written])
            length += start - done + len(pieces[-1])
            self._positions.append(length)
            self._shifts.append(end - length)
            done = end
        self.text = "".join(pieces) + original[done:]

    def original(self, position: int) -> int:
        """Return where a position of the decoded text is in the original."""
        return position + self._shifts[bisect_right(self._positions, position) - 1]


def decode(text: str) -> DecodedText | None:
    """Return the text decoded, or None if it has no escape or look-alike character."""
    if text.isascii() and "\\" not in text and "%" not in text and "&" not in text:
        # This is asked of each value that is masked. Returning here saves a fifth of the time on prose.
        return None
    searches = [pattern.finditer(text) for lead, pattern in _ENCODINGS if lead in text]
    if not text.isascii():
        searches.append(_LOOK_ALIKE.finditer(text))
    matches = heapq.merge(*searches, key=re.Match.start)
    first = next(matches, None)
    return None if first is None else DecodedText(text, chain([first], matches))


def _unescaped(written: str) -> str:
    """Return the character that a backslash escape, a percent escape or an HTML entity stands for."""
    if written[0] == "\\":
        code = written.lstrip("\\")
        return _ESCAPES.get(code) or chr(int(code[1:], 16))
    if written[0] == "%":
        code = written.replace("%", "")
        return bytes.fromhex(code.removeprefix("25") or code).decode(errors="replace")[0]
    return html.unescape(written) or " "


def _folded(character: str) -> str:
    """Return the ASCII form of a look-alike character, nothing for an invisible one, and any other as it is."""
    if not _LOOK_ALIKE.match(character):
        return character
    if character.isdecimal():
        return str(int(character))
    if character in _DASHES:
        return "-"
    return "" if unicodedata.category(character) == "Cf" else unicodedata.normalize("NFKC", character)
