"""A record's content as a flat list of strings, and the way back."""

import re
from typing import Any

from agent_capture.redactors.content import distinct_keys
from agent_capture.redactors.masking.assignments import SCHEME, KindOf
from agent_capture.redactors.masking.keys import MAYBE_SECRET, NAME_KEYS, can_be_secret, looks_like_a_token
from agent_capture.redactors.masking.numbers import DIGITS, only_digits

_scheme = re.compile(SCHEME)
_just_a_number = re.compile(r"[\d\s()+./-]*")


class Leaves:
    """The keys, strings and whole numbers of `content`, in reading order."""

    def __init__(self, content: list[Any], kind_of: KindOf) -> None:
        self.texts: list[str] = []
        self.keyed: list[tuple[int, int, str]] = []
        """Leaves that their key gives away: the index in `texts`, where the value starts in it, and its kind."""
        self._places: list[tuple[Any, Any]] = []
        self._kind_of = kind_of
        for index, value in enumerate(content):
            self._add(content, index, value, None)
            # An empty leaf keeps the end of one part from being read as the label of the next.
            self.texts.append("")
            self._places.append((None, None))

    def replace(self, changes: dict[int, str]) -> None:
        """Write new texts into the content, in place."""
        renamed: dict[int, tuple[dict[str, Any], dict[str, str]]] = {}
        for index, text in changes.items():
            container, place = self._places[index]
            if place is None:
                renamed.setdefault(id(container), (container, {}))[1][self.texts[index]] = text
            else:
                container[place] = text
        for mapping, names in renamed.values():
            items = [(names.get(key, key), value) for key, value in mapping.items()]
            mapping.clear()
            mapping.update(distinct_keys(items))

    def _add(self, container: Any, place: Any, value: Any, kind: str | None) -> None:
        form = type(value)
        if form is dict:
            self._add_mapping(value, kind)
        elif form is list:
            pair = len(value) == 2 and type(value[0]) is str and kind is None and " " not in value[0]
            for index, item in enumerate(value):
                self._add(value, index, item, self._key_kind(value[0]) if pair and index else kind)
        elif form is str or form is int or (form is float and (kind == "SECRET" or value.is_integer())):
            text = value if form is str else str(value).removesuffix(".0")
            if kind is not None:
                self._judge(text, kind)
            self.texts.append(text)
            self._places.append((container, place))

    def _add_mapping(self, mapping: dict[str, Any], outer: str | None) -> None:
        for key, value in mapping.items():
            self.texts.append(key)
            self._places.append((mapping, None))
            kind = self._key_kind(key)
            if key in ("value", "Value"):
                names = (mapping.get(name) for name in NAME_KEYS)
                kind = next(filter(None, (self._key_kind(name) for name in names if type(name) is str)), kind)
            self._add(mapping, key, value, outer if outer == "SECRET" else kind or outer)

    def _key_kind(self, key: str) -> str | None:
        return self._kind_of(key[-100:])

    def _judge(self, text: str, kind: str) -> None:
        if kind == "SECRET" or (kind == MAYBE_SECRET and looks_like_a_token(text)):
            start = scheme.end() if (scheme := _scheme.match(text)) else 0
            if can_be_secret(text[start:]):
                self.keyed.append((len(self.texts), start, "SECRET"))
        elif kind in DIGITS and _just_a_number.fullmatch(text) and len(only_digits(text)) in DIGITS[kind]:
            self.keyed.append((len(self.texts), 0, kind))
