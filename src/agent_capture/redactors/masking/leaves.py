"""A record's content as one text, what its keys say about their values, and the way back."""

import io
import re
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import Any

from agent_capture.redactors.basic import distinct_keys
from agent_capture.redactors.masking import (
    MAYBE_LOCATION,
    MAYBE_PERSON,
    MAYBE_SECRET,
    NEAR_SECRET,
    SECRET_KINDS,
    Find,
    Finder,
    KindOf,
    words,
)
from agent_capture.redactors.masking.context import AUTH_SCHEME
from agent_capture.redactors.masking.numbers import only_digits

PLACEHOLDER = re.compile(r"<[A-Z][A-Z0-9_]{0,63}_[0-9]{1,9}>")

# In `{"name": "password", "value": ...}` the name is the real key.
_NAME_KEYS = ("name", "key", "Name", "Key", "header", "field")
_VALUE_KEYS = ("value", "Value")
# An object with one of these describes a person.
_PERSON_KEYS = {"email", "Email", "email_address", "emailAddress", "dob", "date_of_birth", "dateOfBirth", "birthday"}
_NAME_PARTS = ("first", "middle", "last", "given", "family", "full")
_LONGEST_KEY = 100
_JUST_A_NUMBER = re.compile(r"[\d\s()+./-]*")
_FIELD_NAME = re.compile(r"[\w.$@-]+", re.ASCII)
_ENDS_A_KEY = re.compile(r"""\\*["']\s{0,8}:""")


class Leaves:
    """The keys, strings and whole numbers of some JSON values, in reading order.

    They are joined into one `text`, so that each search is started only once. All positions are in that.
    """

    def __init__(self, pieces: list[Any], kind_of: KindOf) -> None:
        self._texts: list[str] = []
        self._keyed: list[tuple[int, int, str]] = []
        """Leaves that their key gives away: the leaf's index, where the value starts in it, and its kind."""
        self._containers: list[Any] = []
        self._places: list[str | int | None] = []
        """Each leaf's key or index in its container. None for a leaf that is itself a key."""
        self._kind_of = kind_of
        for index, piece in enumerate(pieces):
            self._add(pieces, index, piece, None, "")
            # An empty leaf keeps the end of one piece from being read as the label of the next.
            self._append_leaf("", None, 0)
        self.text = "\0".join(self._texts)
        self._starts = array("q", accumulate((len(leaf) + 1 for leaf in self._texts), initial=0))

    def found_by_keys(self) -> list[Find]:
        """Return the values that their keys give away."""
        return [
            (self._starts[index] + offset, self._starts[index + 1] - 1, kind) for index, offset, kind in self._keyed
        ]

    def found_by(self, finder: Finder, in_field_names: bool) -> Iterator[Find]:
        """Run a finder once on each distinct string."""
        known: dict[str, list[Find]] = {"": []}
        for text, place, offset in zip(self._texts, self._places, self._starts, strict=False):
            if not in_field_names and place is None and _FIELD_NAME.fullmatch(text):
                continue
            if text not in known:
                known[text] = _outside_placeholders(text, finder(text))
            for start, end, kind in known[text]:
                is_key_in_text = _ENDS_A_KEY.match(text, end) and _FIELD_NAME.fullmatch(text, start, end)
                if in_field_names or not is_key_in_text:
                    yield offset + start, offset + end, kind

    def is_key_at(self, position: int) -> bool:
        return self._places[self._index_at(position)] is None

    def replace(self, replacements: Iterable[tuple[int, int, str]]) -> None:
        """Write one or more texts into the values, in order. Each comes with the start and end of what it replaces."""
        renamed: dict[int, tuple[dict[str, Any], dict[str, str]]] = {}
        for index, text in self._rewritten(replacements):
            container, place = self._containers[index], self._places[index]
            if place is None:
                _, new_keys = renamed.setdefault(id(container), (container, {}))
                new_keys[self._texts[index]] = text
            else:
                container[place] = text
        for mapping, new_keys in renamed.values():
            items = [(new_keys.get(key, key), value) for key, value in mapping.items()]
            mapping.clear()
            mapping.update(distinct_keys(items))

    def _index_at(self, position: int) -> int:
        return bisect_right(self._starts, position) - 1

    def _rewritten(self, replacements: Iterable[tuple[int, int, str]]) -> Iterator[tuple[int, str]]:
        """Yield the index and the new text of each leaf that has a replacement."""
        written = io.StringIO()
        index = done = leaf_end = -1
        for start, end, text in replacements:
            if start >= leaf_end:
                if index >= 0:
                    yield index, written.getvalue() + self.text[done:leaf_end]
                    written = io.StringIO()
                index = self._index_at(start)
                done, leaf_end = self._starts[index], self._starts[index + 1] - 1
            assert end <= leaf_end  # No search reads past a NUL.
            written.write(self.text[done:start] + text)
            done = end
        yield index, written.getvalue() + self.text[done:leaf_end]

    def _append_leaf(self, text: str, container: Any, place: str | int | None) -> None:
        self._texts.append(text)
        self._containers.append(container)
        self._places.append(place)

    def _add(self, container: Any, place: str | int, value: Any, kind: str | None, key: str) -> None:
        """Add the leaves of `value`, which stands under `key`. `kind` is what the keys above it say."""
        if type(value) is dict:
            for inner_key, item in value.items():
                self._append_leaf(inner_key, value, None)
                self._add(value, inner_key, item, self._kind_in(value, inner_key, kind, key), inner_key)
        elif type(value) is list:
            # Headers come as a list of pairs, where the first item is the key of the second.
            is_pair = len(value) == 2 and kind is None and type(container) is list and type(value[0]) is str
            for index, item in enumerate(value):
                item_kind = kind
                if is_pair and index == 1:
                    item_kind = self._kind_of(value[0][-_LONGEST_KEY:])
                self._add(value, index, item, item_kind, key)
        else:
            text = value if type(value) is str else _number_text(value, kind)
            if text is None:
                return
            if kind is not None:
                self._mark_if_keyed(text, kind)
            self._append_leaf(text, container, place)

    def _kind_in(self, mapping: dict[str, Any], key: str, outer_kind: str | None, outer_key: str) -> str | None:
        """Return the kind of value that a key, the keys beside it and those above it point to."""
        kind = self._kind_of(key[-_LONGEST_KEY:])
        if key in _VALUE_KEYS:
            names = [name for name in map(mapping.get, _NAME_KEYS) if type(name) is str]
            kind = next(filter(None, (self._kind_of(name[-_LONGEST_KEY:]) for name in names)), kind)
        elif key in ("name", "Name") and kind is None:
            is_of_person = not _PERSON_KEYS.isdisjoint(mapping) or words.names_a_person(outer_key)
            kind = MAYBE_PERSON if is_of_person else None
        # What is nested under a secret's key is a secret or a status, whatever its own key says.
        if outer_kind in SECRET_KINDS:
            return "SECRET" if kind == "SECRET" else NEAR_SECRET
        if outer_kind is None or kind is not None:
            return kind
        if outer_kind in ("LOCATION", MAYBE_LOCATION):
            return "LOCATION" if words.is_address_part(key) else None
        if outer_kind in ("PERSON", MAYBE_PERSON):
            return "PERSON" if key in _NAME_PARTS else None
        return outer_kind

    def _mark_if_keyed(self, text: str, key_kind: str) -> None:
        """Mark the leaf that is appended next as a find, if it can be what its key says."""
        start, kind = 0, None
        if key_kind in ("SECRET", NEAR_SECRET, MAYBE_SECRET):
            scheme = AUTH_SCHEME.match(text)
            start = scheme.end() if scheme else 0
            kind = _secret_kind(text, key_kind)
        elif key_kind not in words.DIGIT_COUNTS:
            kind = words.personal_kind(text, key_kind)
        elif _JUST_A_NUMBER.fullmatch(text) and len(only_digits(text)) in words.DIGIT_COUNTS[key_kind]:
            kind = key_kind
        if kind and start < len(text) and not PLACEHOLDER.fullmatch(text, start):
            self._keyed.append((len(self._texts), start, kind))


def _outside_placeholders(text: str, finds: Iterable[Find]) -> list[Find]:
    """Return the finds that are neither empty nor within an earlier redactor's placeholders."""
    inside = {position for match in PLACEHOLDER.finditer(text) for position in range(*match.span())}
    return [(start, end, kind) for start, end, kind in finds if start < end and not {start, end - 1} <= inside]


def _secret_kind(text: str, key_kind: str) -> str | None:
    """Return the kind of a value under a secret's key, or None if the key leaves doubt and the value is harmless."""
    if key_kind == MAYBE_SECRET:
        return "SECRET" if words.looks_like_a_token(text) else None
    if key_kind == NEAR_SECRET and words.is_status_word(text):
        return None
    return key_kind


def _number_text(value: object, kind: str | None) -> str | None:
    """Return a number as the text to search, or None if it is not searched.

    A whole number may be a card or a phone number. A fraction is searched only under a secret's key.
    """
    if type(value) is int:
        return str(value)
    if type(value) is float and (value.is_integer() or kind in SECRET_KINDS):
        return str(value).removesuffix(".0")
    return None
