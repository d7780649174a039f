"""Recognises an AI error's text where it turns up without its exception."""

import re
import time
from collections import OrderedDict
from collections.abc import Iterable

from agent_capture.core.json_values import clean_text, json_text

_HEAD = 40
# A shorter text ("not found") is too common to look for in a line of prose.
_KEY = 12
# An exception group's own message says nothing of its members, and unrelated groups share it.
_GROUP_ENDINGS = (" sub-exception)", " sub-exceptions)")
_MAX_KNOWN = 8192
_KNOWN_SECONDS = 600.0
# Every log record is searched, so the search must not cost by its size.
_SEARCHED = 512
_KEYS_AT_WORD_STARTS = rf"(?s)(?<![A-Za-z0-9])(?=(\S.{{{_KEY - 1}}}))"


class KnownErrors:
    """The beginnings of recent AI errors' messages, as they are and as `repr` and JSON spell them."""

    def __init__(self) -> None:
        self._expiries: OrderedDict[str, float] = OrderedDict()
        self._keys: set[str] = set()
        self._until = 0.0

    def __bool__(self) -> bool:
        return self._until > 0 and time.monotonic() < self._until

    def remember(self, texts: Iterable[str]) -> None:
        until = time.monotonic() + _KNOWN_SECONDS
        for text in texts:
            head = text.lstrip()[:_HEAD]
            # An error is reported by each span that it passes through.
            if self._expiries.get(head, 0) > until - 1 or text.endswith(_GROUP_ENDINGS):
                continue
            self._until = until
            is_plain = head.isprintable() and head.isascii() and not any(map(head.__contains__, "\\\"'"))
            for spelling in (head,) if is_plain else (head, repr(head)[1:-1], json_text(clean_text(head))[1:-1]):
                self._expiries.pop(spelling := spelling[:_HEAD], None)
                self._expiries[spelling] = until
                self._keys.add(spelling[:_KEY])
        while len(self._expiries) > _MAX_KNOWN:
            self._expiries.popitem(last=False)
        if len(self._keys) > 2 * _MAX_KNOWN:
            self._keys = {head[:_KEY] for head in list(self._expiries)}

    def begins(self, text: str) -> bool:
        """Whether `text` is a known message, or goes on from one."""
        head, now = text.lstrip()[:_HEAD], time.monotonic()
        lengths = (len(head), head.find("\n"), *range(_KEY, len(head)))
        return any(self._expiries.get(head[:length], 0) > now for length in lengths if length > 0)

    def find(self, text: str) -> int | None:
        """Where a known message begins, if it does so near the start of `text`."""
        if len(text) < _KEY or self._keys.isdisjoint(re.findall(_KEYS_AT_WORD_STARTS, text[:_SEARCHED])):
            return None
        starts = (
            match.start() for match in re.finditer(_KEYS_AT_WORD_STARTS, text[:_SEARCHED]) if match[1] in self._keys
        )
        return next((start for start in starts if self.begins(text[start : start + _HEAD])), None)
