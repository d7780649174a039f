"""A record's content as a flat list of strings, what their keys say about them, and the way back."""

import re
from typing import Any

from agent_capture.redactors.basic import distinct_keys
from agent_capture.redactors.masking import MAYBE_LOCATION, MAYBE_PERSON, MAYBE_SECRET, NEAR_SECRET, KindOf, words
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


class Leaves:
    """The keys, strings and whole numbers of some JSON values, in reading order."""

    def __init__(self, pieces: list[Any], kind_of: KindOf) -> None:
        self.texts: list[str] = []
        self.keyed: list[tuple[int, int, str]] = []
        """Leaves that their key gives away: the index in `texts`, where the value starts in it, and its kind."""
        self._containers: list[Any] = []
        self._places: list[str | int | None] = []
        """Each leaf's key or index in its container. None for a leaf that is itself a key."""
        self._kind_of = kind_of
        for index, piece in enumerate(pieces):
            self._add(pieces, index, piece, None, "")
            # An empty leaf keeps the end of one piece from being read as the label of the next.
            self._note("", None, 0)

    def is_key(self, index: int) -> bool:
        return self._places[index] is None

    def replace(self, changes: dict[int, str]) -> None:
        """Write new texts into the values, in place."""
        renamed: dict[int, tuple[dict[str, Any], dict[str, str]]] = {}
        for index, text in changes.items():
            container, place = self._containers[index], self._places[index]
            if place is None:
                _, new_keys = renamed.setdefault(id(container), (container, {}))
                new_keys[self.texts[index]] = text
            else:
                container[place] = text
        for mapping, new_keys in renamed.values():
            items = [(new_keys.get(key, key), value) for key, value in mapping.items()]
            mapping.clear()
            mapping.update(distinct_keys(items))

    def _note(self, text: str, container: Any, place: str | int | None) -> None:
        self.texts.append(text)
        self._containers.append(container)
        self._places.append(place)

    def _add(self, container: Any, place: str | int, value: Any, kind: str | None, key: str) -> None:
        """Add the leaves of `value`, which stands under `key`. `kind` is what the keys above it say."""
        if type(value) is dict:
            for inner_key, item in value.items():
                self._note(inner_key, value, None)
                self._add(value, inner_key, item, self._kind_in(value, inner_key, kind, key), inner_key)
        elif type(value) is list:
            # Headers come as a list of pairs.
            is_pair = len(value) == 2 and kind is None and type(container) is list and type(value[0]) is str
            for index, item in enumerate(value):
                item_kind = self._kind_of(value[0][-_LONGEST_KEY:]) if is_pair and index == 1 else kind
                self._add(value, index, item, item_kind, key)
        else:
            text = value if type(value) is str else _number_text(value, kind)
            if text is None:
                return
            if kind is not None:
                self._judge(text, kind)
            self._note(text, container, place)

    def _kind_in(self, mapping: dict[str, Any], key: str, outer_kind: str | None, outer_key: str) -> str | None:
        """What a key, the keys beside it and those above it say about its value."""
        kind = self._kind_of(key[-_LONGEST_KEY:])
        if key in _VALUE_KEYS:
            names = [name for name in map(mapping.get, _NAME_KEYS) if type(name) is str]
            kind = next(filter(None, (self._kind_of(name[-_LONGEST_KEY:]) for name in names)), kind)
        elif key in ("name", "Name") and kind is None:
            is_of_person = not _PERSON_KEYS.isdisjoint(mapping) or words.names_a_person(outer_key)
            kind = MAYBE_PERSON if is_of_person else None
        if outer_kind in ("SECRET", NEAR_SECRET):
            return "SECRET" if kind == "SECRET" else NEAR_SECRET
        if outer_kind is None or kind is not None:
            return kind
        if outer_kind in ("LOCATION", MAYBE_LOCATION):
            return "LOCATION" if words.is_address_part(key) else None
        if outer_kind in ("PERSON", MAYBE_PERSON):
            return "PERSON" if key in _NAME_PARTS else None
        return outer_kind

    def _judge(self, text: str, key_kind: str) -> None:
        """Note the leaf that comes next, if it is what its key says."""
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
            self.keyed.append((len(self.texts), start, kind))


def _secret_kind(text: str, key_kind: str) -> str | None:
    if key_kind == MAYBE_SECRET:
        return "SECRET" if words.looks_like_a_token(text) else None
    if key_kind == NEAR_SECRET and words.is_status_word(text):
        return None
    return key_kind


def _number_text(value: object, kind: str | None) -> str | None:
    """A whole number may be a card or a phone number. A fraction is searched only under a secret's key."""
    if type(value) is int:
        return str(value)
    if type(value) is float and (value.is_integer() or kind in ("SECRET", NEAR_SECRET)):
        return str(value).removesuffix(".0")
    return None
