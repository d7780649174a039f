"""A record's content as a flat list of strings, and the way back."""

import re
from typing import Any

from agent_capture.redactors.content import distinct_keys
from agent_capture.redactors.masking.keys import MAYBE_SECRET, KindOf, looks_like_a_token
from agent_capture.redactors.masking.labels import DIGITS
from agent_capture.redactors.masking.patterns import only_digits
from agent_capture.redactors.masking.placeholders import PLACEHOLDER
from agent_capture.redactors.masking.values import SCHEME

# In `{"name": "password", "value": ...}` the name is the real key.
_NAME_KEYS = ("name", "key", "Name", "Key", "header", "field")
_VALUE_KEYS = ("value", "Value")
_LONGEST_KEY = 100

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
        if form is str or form is int or (form is float and (kind == "SECRET" or value.is_integer())):
            text = value if form is str else str(value).removesuffix(".0")
            if kind is not None:
                self._judge(text, kind)
            self.texts.append(text)
            self._places.append((container, place))
        elif form is dict:
            for key, item in value.items():
                self.texts.append(key)
                self._places.append((value, None))
                own = self._named_by(value) if key in _VALUE_KEYS else self._kind_of(key[-_LONGEST_KEY:])
                self._add(value, key, item, kind if kind == "SECRET" else own or kind)
        elif form is list:
            # Headers come as a list of pairs.
            is_pair = len(value) == 2 and kind is None and type(container) is list and type(value[0]) is str
            for index, item in enumerate(value):
                self._add(value, index, item, self._kind_of(value[0][-_LONGEST_KEY:]) if is_pair and index else kind)

    def _named_by(self, mapping: dict[str, Any]) -> str | None:
        names = (name for name in map(mapping.get, _NAME_KEYS) if type(name) is str)
        return next(filter(None, (self._kind_of(name[-_LONGEST_KEY:]) for name in names)), self._kind_of("value"))

    def _judge(self, text: str, kind: str) -> None:
        if kind == "SECRET" or (kind == MAYBE_SECRET and looks_like_a_token(text)):
            start = scheme.end() if (scheme := SCHEME.match(text)) else 0
            if start < len(text) and not PLACEHOLDER.fullmatch(text, start):
                self.keyed.append((len(self.texts), start, "SECRET"))
        elif kind in DIGITS and _just_a_number.fullmatch(text) and len(only_digits(text)) in DIGITS[kind]:
            self.keyed.append((len(self.texts), 0, kind))
