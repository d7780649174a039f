"""Run every search over a record's content, and put a placeholder in the place of each value that was found."""

import io
import re
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import accumulate
from string import ascii_letters, digits
from typing import Any

from agent_capture.redactors.masking import NEAR_SECRET, Find, Finder, addresses, context, escapes, numbers, tokens
from agent_capture.redactors.masking.leaves import PLACEHOLDER, Leaves
from agent_capture.redactors.masking.repeats import repeats
from agent_capture.redactors.masking.words import kind_of_key, words_of

_CACHED_KEYS = 2048
# A long text is searched a window at a time. The searches make several copies of what they read, and no other thread
# runs during one. Each window is read with a margin on both sides.
_WINDOW = 128 * 1024
_MARGIN = 4 * 1024
_SHAPE = bytes.maketrans((digits + ascii_letters).encode(), b"0" * 10 + b"a" * 52)
_SECRET_KINDS = ("SECRET", NEAR_SECRET)
_JSON_NUMBER = re.compile(r'(?:(?<=":)|(?<=": ))[0-9]+(?:\.0)?(?=\s{0,80}[,}])')
_FIELD_NAME = re.compile(r"[\w.$@-]+", re.ASCII)
_ENDS_A_KEY = re.compile(r"""\\*["']\s{0,8}:""")


class Engine:
    """The searches of one `Mask`."""

    def __init__(self, own_keys: Iterable[str], allow: frozenset[str], skip: frozenset[str]) -> None:
        self.finders: list[Finder] = []
        """The user's own patterns. Each is given every string."""
        self.language_finders: list[Finder] = []
        """Models of language. They take a field's name for a person's or a place's, so they are given none."""
        self._kind_of = lru_cache(_CACHED_KEYS)(partial(kind_of_key, own_keys=tuple(map(words_of, own_keys))))
        self._allow = allow
        self._allowed: dict[str, set[str]] = {}
        self._skip = skip

    def mask(self, pieces: list[Any]) -> None:
        """Mask JSON values in place. Their strings are joined, so that each search is started only once."""
        leaves = Leaves(pieces, self._kind_of)
        text = "\0".join(leaves.texts)
        starts = array("q", accumulate((len(leaf) + 1 for leaf in leaves.texts), initial=0))
        finds = list(self._search(text))
        finds += [(starts[index] + offset, starts[index + 1] - 1, kind) for index, offset, kind in leaves.keyed]
        for finder in self.finders:
            finds += _found_by(finder, leaves, starts, in_field_names=True)
        for finder in self.language_finders:
            finds += _found_by(finder, leaves, starts, in_field_names=False)
        finds = self._wanted(text, finds)
        if not finds:
            return
        again = repeats(text, finds, lambda position: leaves.is_key(bisect_right(starts, position) - 1))
        finds += self._wanted(text, list(again))
        leaves.replace(_rewritten(text, starts, _merged(finds)))

    def _wanted(self, text: str, finds: list[Find]) -> list[Find]:
        """The finds that are neither of a skipped kind nor an allowed value."""
        if not self._allow and not self._skip:
            return finds
        wanted = []
        for start, end, found_as in finds:
            kind = _placeholder_name(found_as)
            if kind not in self._allowed:
                self._allowed[kind] = {_identity(value, kind) for value in self._allow}
            if kind not in self._skip and _identity(text[start:end], kind) not in self._allowed[kind]:
                wanted.append((start, end, found_as))
        return wanted

    def _search(self, text: str) -> Iterator[Find]:
        """The built-in searches, window by window. Finds may overlap."""
        if len(text) <= _WINDOW:
            yield from self._search_decoded(text)
            return
        start, size = 0, _WINDOW
        while start < len(text):
            offset, end = max(0, start - _MARGIN), start + size
            if len(text) - end <= size // 2:  # The rest is not worth a window of its own.
                end = len(text)
            window = text[offset : end + _MARGIN]
            finds = [(first + offset, last + offset, kind) for first, last, kind in self._search_decoded(window)]
            # Only secrets can be longer than the margin: a private key, or all that is nested under one key.
            may_go_on = any(last > end + _MARGIN // 2 and kind in _SECRET_KINDS for _, last, kind in finds)
            if may_go_on:
                size *= 4
                continue
            for first, last, kind in finds:
                if start <= first < end or (first >= end and kind in _SECRET_KINDS):
                    yield first, last, kind
            start, size = end, _WINDOW

    def _search_decoded(self, text: str) -> list[Find]:
        """Search the text as a reader would see it, so that escapes hide nothing."""
        decoded = escapes.decode(text)
        if decoded is None:
            return self._search_plain(text)
        finds = [
            (decoded.original(start), decoded.original(end), kind)
            for start, end, kind in self._search_plain(decoded.text)
        ]
        # Decoding can end a secret early, as in `password=a%26b=c`.
        if any(kind in _SECRET_KINDS for _, _, kind in finds):
            as_written = (*context.assignments(text, self._kind_of), *context.phrases(text, self._kind_of))
            finds += [find for find in as_written if find[2] in _SECRET_KINDS]
        finds += addresses.url_passwords(text)
        return finds

    def _search_plain(self, text: str) -> list[Find]:
        # One byte for each character, so positions hold.
        ascii_text = text.encode("ascii", "replace")
        shape = ascii_text.translate(_SHAPE)
        finds: list[Find] = []
        if "@" in text:
            passwords = list(addresses.url_passwords(text)) if ":" in text else []
            finds += passwords
            finds += addresses.emails(text, passwords)
        if b"0" in shape:
            finds += numbers.ibans(text, shape)
            finds += addresses.ipv4_addresses(text, shape)
            finds += numbers.numbers(text, shape)
        if ":" in text or "=" in text:
            finds += addresses.ipv6_addresses(text)
            finds += context.assignments(text, self._kind_of)
        if "[" in text or "(" in text:
            finds += context.pairs(text, self._kind_of)
        if "<" in text:
            finds += context.personal_elements(text, self._kind_of)
        if "PRIVATE KEY" in text:
            finds += tokens.private_keys(text)
        finds += tokens.tokens(text, ascii_text)
        finds += context.phrases(text, self._kind_of)
        return finds


def _found_by(finder: Finder, leaves: Leaves, starts: Sequence[int], in_field_names: bool) -> Iterator[Find]:
    """Run a finder once on each distinct string."""
    known: dict[str, list[Find]] = {"": []}
    for index, text in enumerate(leaves.texts):
        if not in_field_names and leaves.is_key(index) and _FIELD_NAME.fullmatch(text):
            continue
        if text not in known:
            known[text] = _outside_placeholders(text, finder(text))
        for start, end, kind in known[text]:
            is_key_in_text = _ENDS_A_KEY.match(text, end) and _FIELD_NAME.fullmatch(text, start, end)
            if in_field_names or not is_key_in_text:
                yield starts[index] + start, starts[index] + end, kind


def _outside_placeholders(text: str, finds: Iterable[Find]) -> list[Find]:
    """An earlier redactor's placeholders stay as they are."""
    inside = {position for match in PLACEHOLDER.finditer(text) for position in range(*match.span())}
    return [(start, end, kind) for start, end, kind in finds if start < end and not {start, end - 1} <= inside]


def _merged(finds: list[Find]) -> Iterator[Find]:
    """Overlapping finds become one, of the kind that starts first or, from one start, reaches furthest."""
    finds.sort()
    first, last, first_kind = finds[0]
    for start, end, kind in finds:
        if start >= last:
            yield first, last, first_kind
            first, last, first_kind = start, end, kind
        elif end > last:
            last = end
            if start == first:
                first_kind = kind
    yield first, last, first_kind


def _rewritten(text: str, starts: Sequence[int], finds: Iterable[Find]) -> dict[int, str]:
    """The new text of each leaf that holds a find. No find reaches from one leaf into another."""
    placeholders = _Placeholders(text)
    changes = {}
    written = io.StringIO()
    index = done = leaf_end = -1
    for start, end, kind in finds:
        if start >= leaf_end:
            if index >= 0:
                changes[index] = written.getvalue() + text[done:leaf_end]
                written = io.StringIO()
            index = bisect_right(starts, start) - 1
            done, leaf_end = starts[index], starts[index + 1] - 1
        assert end <= leaf_end
        placeholder = placeholders.of(text[start:end], _placeholder_name(kind))
        number = text[start].isdigit() and _JSON_NUMBER.match(text, start)
        if number and number.end() - end in (0, len(".0")):
            # JSON in a text stays valid.
            end, placeholder = number.end(), f'"{placeholder}"'
        written.write(text[done:start] + placeholder)
        done = end
    changes[index] = written.getvalue() + text[done:leaf_end]
    return changes


class _Placeholders:
    """One placeholder for each value of a record, however it is written."""

    def __init__(self, text: str) -> None:
        # An earlier redactor's placeholders stand for other values.
        self._taken = set(PLACEHOLDER.findall(text)) if "<" in text else set()
        self._counts: dict[str, int] = {}
        self._given: dict[str, str] = {}

    def of(self, value: str, kind: str) -> str:
        identity = _identity(value, kind)
        placeholder = self._given.get(identity)
        while placeholder is None or placeholder in self._taken:
            self._counts[kind] = self._counts.get(kind, 0) + 1
            placeholder = self._given[identity] = f"<{kind}_{self._counts[kind]}>"
        return placeholder


def _placeholder_name(kind: str) -> str:
    return "SECRET" if kind == NEAR_SECRET else kind


def _identity(value: str, kind: str) -> str:
    """What stays the same between two ways to write one value."""
    decoded = escapes.decode(value)
    if decoded is not None:
        value = decoded.text
    if kind in ("EMAIL", "IP", "PERSON", "LOCATION", "ID"):
        return value.lower()
    if kind == "IBAN":
        return value.upper().replace(" ", "").replace("-", "")
    if kind in ("CARD", "SSN"):
        return numbers.only_digits(value.removesuffix(".0")) or value
    if kind == "PHONE":
        return numbers.only_digits(value.replace("(0)", "")).lstrip("0")[-10:] or value
    return value
