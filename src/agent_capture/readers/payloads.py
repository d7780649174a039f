"""Turning recorded payloads into values, whatever state they are in."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Mapping
from typing import Any

import jiter

from agent_capture.core.json_values import MAX_DEPTH, clean_text, json_safe, load_json
from agent_capture.core.limits import Limits

HIDDEN = ("__REDACTED__", "[REDACTED]", "<elided>")
"""What instrumentations write in place of content that is switched off."""

_DEFAULT_LIMITS = Limits()
# Messages put some levels of their own around a value.
_MAX_PAYLOAD_DEPTH = 2 * MAX_DEPTH
_MAX_SCALAR_LENGTH = 19
_MAX_KEY_DEPTH = 10
# What Python needs for one parsed value or key, besides its text.
_BYTES_PER_PART = 64


class Decoder:
    """Parses one run's payloads. It never raises: what cannot be parsed stays text.

    Dense JSON takes ten times its size once parsed. So a payload whose parts would need over half of the memory limit
    is read as if it had been cut there. The values that a record keeps, from `value`, share a quarter of the limit.
    """

    __slots__ = ("_length_limit", "_max_depth", "_max_parts", "_parts_left", "_uncounted_left", "cuts")

    def __init__(self, limits: Limits = _DEFAULT_LIMITS, length_limit: int | None = None) -> None:
        """`length_limit` is the SDK's limit on an attribute. A text of exactly that length was probably cut."""
        self._length_limit = length_limit
        self._max_depth = limits.max_json_depth
        self._max_parts = limits.max_memory_bytes // (2 * _BYTES_PER_PART)
        self._parts_left = self._uncounted_left = self._max_parts // 2
        self.cuts = 0
        """How many of the payloads read so far had been cut short."""

    def __call__(self, payload: Any) -> Any:
        """Return the object or array in a JSON text or a Python repr. Anything else is returned as it is."""
        if not isinstance(payload, str):
            return payload
        if not payload.startswith(("{", "[")) and not _is_bracketed(payload):
            return self.text(payload)
        if len(payload) > self._max_parts and _count_parts(payload) > self._max_parts:
            return self._head(payload, self._max_parts)
        value = self._parse(payload)
        if isinstance(value, str) and "Message(" in value:
            return from_repr(value) or value
        return value

    def text(self, payload: Any) -> Any:
        """Return a payload that is plain text, even if it looks like JSON."""
        if not isinstance(payload, str):
            return payload
        if len(payload) == self._length_limit:
            self.cuts += 1
        if payload in HIDDEN:
            return None
        return clean_text(payload)

    def unquoted(self, payload: Any) -> Any:
        """Decode a payload as `__call__` does, and a JSON string too, which becomes its text."""
        if isinstance(payload, str) and payload.startswith('"'):
            return self._string(payload)
        return self(payload)

    def value(self, payload: Any) -> Any:
        """Return any JSON value, scalars too, as a record may hold it. What is nested too deeply stays text."""
        if not isinstance(payload, str):
            return json_safe(payload, self._max_depth)
        if payload.startswith('"'):
            return self._string(payload)
        if not _is_bracketed(payload):
            return self._scalar(payload)
        value = self._parse_to_keep(payload)
        # Each level takes two brackets, so a shorter text cannot be too deep.
        if len(payload) > 2 * self._max_depth and _is_deeper(value, self._max_depth):
            return clean_text(payload)
        return value

    def _parse_to_keep(self, payload: str) -> Any:
        """Parse a value for the record, or only its start if the run's budget of parts does not cover it."""
        # Counting takes longer than parsing, and a short text cannot have many parts.
        if len(payload) <= self._uncounted_left:
            self._uncounted_left -= len(payload)
            return self._parse(payload)
        parts = _count_parts(payload)
        if parts <= self._parts_left:
            self._parts_left -= parts
            return self._parse(payload)
        # Half is left for the values still to come.
        self._parts_left //= 2
        return self._head(payload, self._parts_left)

    def _parse(self, payload: str) -> Any:
        try:
            # msgspec takes no subclass of str. This copies only those.
            return load_json(str.__str__(payload), _MAX_PAYLOAD_DEPTH)
        except ValueError:
            return self._salvage(payload)

    def _salvage(self, payload: str) -> Any:
        """Return what can be read of a text that starts like JSON and is not: JSON that was cut, a repr, or prose."""
        encoded = clean_text(payload).encode()
        if _is_cut_json(encoded):
            self.cuts += 1
            return _partial_json(encoded, keep_last_string=True) or clean_text(payload)
        if payload.endswith(("}", "]")):
            value = from_literal(payload)
            if isinstance(value, (dict, list)):
                return value
        return self.text(payload)

    def _head(self, payload: str, max_parts: int) -> Any:
        """Return the first parts of a large payload. It ends with a whole value, so that a mask can still know each."""
        head = payload
        while _count_parts(head) > max_parts:
            head = head[: len(head) // 2]
        head = clean_text(head.rpartition(",")[0])
        self.cuts += 1
        return _partial_json(head.encode(), keep_last_string=False) or head

    def _string(self, payload: str) -> Any:
        """Return the text in a JSON string, or the payload itself if it is none."""
        try:
            return self.text(json.loads(payload))
        except ValueError:
            if len(payload) == self._length_limit:
                return self._salvage(payload)
            return self.text(payload)

    def _scalar(self, payload: str) -> Any:
        """Return a number, a boolean or None if the payload is just how JSON writes one, or else the text."""
        if len(payload) > _MAX_SCALAR_LENGTH or payload[:1] not in "-0123456789tfn":
            return self.text(payload)
        try:
            value = load_json(str.__str__(payload))
        except ValueError:
            return self.text(payload)
        # "1.10" and "1e5" are more likely a version and a code than numbers.
        return value if json.dumps(value) == payload else payload


def _is_bracketed(payload: str) -> bool:
    return payload[:64].lstrip()[:1] in ("{", "[")


def _count_parts(payload: str) -> int:
    """Return an upper bound on the values and keys in a JSON text."""
    return sum(payload.count(mark) for mark in ",:[{")


def _is_cut_json(encoded: bytes) -> bool:
    """Return whether the text is JSON as far as it goes. Partial parsing would also take prose that starts like it."""
    try:
        jiter.from_json(encoded)
    except ValueError as error:
        return str(error).startswith("EOF")
    return False


def _partial_json(encoded: bytes, keep_last_string: bool) -> Any:
    """Return the value of JSON that was cut short, as far as it goes, or None."""
    try:
        value = jiter.from_json(encoded, partial_mode="trailing-strings" if keep_last_string else "on")
    except ValueError:
        return None
    return json_safe(value, _MAX_PAYLOAD_DEPTH)


def _is_deeper(value: Any, depth: int) -> bool:
    """Return whether parsed JSON has containers more than `depth` levels down."""
    level = [value] if isinstance(value, (dict, list)) else []
    while level and depth:
        below = []
        for each in level:
            items = each.values() if type(each) is dict else each
            for item in items:
                if type(item) is dict or type(item) is list:
                    below.append(item)
        level = below
        depth -= 1
    return bool(level)


def as_object(payload: Any) -> Mapping[str, Any]:
    """Return the object in a small JSON text that is not content, or an empty one."""
    value = Decoder()(payload)
    return value if isinstance(value, dict) else {}


def member(value: Any, key: str) -> Any:
    """Return what an envelope holds under `key`, or None if it is no such envelope."""
    return value.get(key) if isinstance(value, dict) else None


def call_arguments(value: Any) -> Any:
    """Return the arguments in a recorded `{"args": [...], "kwargs": {...}}`: a list, if some have no name."""
    named, positional = member(value, "kwargs"), member(value, "args")
    has_only_positional = isinstance(positional, list) and len(value) == 1
    if not isinstance(named, dict) and not has_only_positional:
        return value
    if not positional or not isinstance(positional, list):
        return named or {}
    return [*positional, named] if named else positional


def unflatten(attributes: Mapping[str, Any], prefix: str, wrappers: tuple[str, ...] = ()) -> list[Any] | None:
    """Return the list that was spread over keys like `<prefix>0.role`. Path segments among `wrappers` are skipped."""
    tree = _Level()
    for key, value in attributes.items():
        if not key.startswith(prefix) or value in HIDDEN:
            continue
        path = [part for part in key[len(prefix) :].split(".", _MAX_KEY_DEPTH) if part not in wrappers]
        if len(path) > 1 and path[0].isdecimal():
            tree.put(path, value)
    return tree.as_value() if tree else None


class _Level(dict[str, Any]):
    """A level of nesting that `unflatten` made, as opposed to an attribute's own value."""

    def put(self, path: list[str], value: Any) -> None:
        level = self
        for part in path[:-1]:
            if type(level.get(part)) is not _Level:
                level[part] = _Level()
            level = level[part]
        level[path[-1]] = value

    def as_value(self) -> Any:
        """Return plain dicts, and lists for the levels whose keys are all numbers."""
        items = {key: item.as_value() if type(item) is _Level else item for key, item in self.items()}
        if not all(map(str.isdecimal, items)):
            return items
        return [items[key] for key in sorted(items, key=lambda index: (len(index), index))]


# Some instrumentations record Python reprs in place of JSON. Nothing in them is ever run.

# A syntax tree takes some hundred bytes for each character.
_MAX_REPR_LENGTH = 100_000
_PARSE_ERRORS = (ValueError, TypeError, SyntaxError, MemoryError, RecursionError, OverflowError)
_FIELD_START = re.compile(r"\w+=")
# Strings are matched so that what is inside them is left alone. One that is never closed runs to the end.
_NOT_PYTHON = re.compile(
    r"""
    (?P<string> \"\"\".*?(?:\"\"\"|\Z) | '(?:[^'\\]|\\.)*'? | "(?:[^"\\]|\\.)*"? )
    | <[\w.]+:\ (?P<enum_value>'\w*'|\d+)>
    | (?P<opaque> <(?:[^<>]|<locals>|<lambda>)*> )
    | (?P<field_gap> (?<=[^\s,(])\ (?=\w+=) )
    """,
    re.VERBOSE | re.DOTALL,
)


def from_literal(text: str) -> Any:
    """Return the value of a Python literal, in JSON's types, or None if it is not one."""
    if len(text) > _MAX_REPR_LENGTH:
        return None
    try:
        return json_safe(ast.literal_eval(text), _MAX_PAYLOAD_DEPTH)
    except _PARSE_ERRORS:
        return None


def from_repr(text: str) -> Any:
    """Return the value of a literal that may hold objects, or None if it cannot be read.

    An object, as `Part(text='x')` or as Pydantic prints one, `text='x' id=1`, becomes a dict of its fields. A message
    that has no `type` gets the name of its class there, since that is where LangChain keeps the role.
    """
    if len(text) > _MAX_REPR_LENGTH:
        return None
    source = _NOT_PYTHON.sub(_as_python, text.strip())
    if _FIELD_START.match(source):
        source = f"dict({source})"
    try:
        return json_safe(_value_of(ast.parse(source, mode="eval").body), _MAX_PAYLOAD_DEPTH)
    except _PARSE_ERRORS:
        return None


def _as_python(match: re.Match[str]) -> str:
    """Return the Python source to put in place of a match of `_NOT_PYTHON`."""
    if match["field_gap"]:
        return ", "
    return match["string"] or match["enum_value"] or "None"


def _value_of(node: ast.expr | None) -> Any:
    """Return the value of a literal's syntax tree, in which a call stands for the dict of its keywords."""
    if isinstance(node, (ast.List, ast.Tuple, ast.Set)):
        return [_value_of(item) for item in node.elts]
    if isinstance(node, ast.Dict):
        return {_value_of(key): _value_of(value) for key, value in zip(node.keys, node.values, strict=True)}
    if isinstance(node, ast.Call):
        fields = {keyword.arg: _value_of(keyword.value) for keyword in node.keywords}
        if isinstance(node.func, ast.Name) and node.func.id.endswith(("Message", "MessageChunk")):
            fields.setdefault("type", node.func.id)
        return fields
    if node is None or isinstance(node, ast.Attribute):
        return None  # Such as `datetime.timezone.utc`.
    return ast.literal_eval(node)
