"""A text as a reader would see it: escapes decoded, look-alike digits and separators folded, invisible marks gone."""

import heapq
import html
import re
import unicodedata
from array import array
from bisect import bisect_right
from collections.abc import Iterable
from itertools import chain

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


class DecodedText:
    """The decoded `text`, and the way back to positions in the original."""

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
        """Where a position of the decoded text is in the original."""
        return position + self._shifts[bisect_right(self._positions, position) - 1]


def decode(text: str) -> DecodedText | None:
    """Return None if the text reads as it is written."""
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
    if written[0] == "\\":
        code = written.lstrip("\\")
        return _ESCAPES.get(code) or chr(int(code[1:], 16))
    if written[0] == "%":
        code = written.replace("%", "")
        return bytes.fromhex(code.removeprefix("25") or code).decode(errors="replace")[0]
    return html.unescape(written) or " "


def _folded(character: str) -> str:
    if not _LOOK_ALIKE.match(character):
        return character
    if character.isdecimal():
        return str(int(character))
    if character in _DASHES:
        return "-"
    return "" if unicodedata.category(character) == "Cf" else unicodedata.normalize("NFKC", character)
