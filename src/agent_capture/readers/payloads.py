"""Turning recorded payloads into values, whatever state they are in."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import msgspec

from agent_capture.core.json_values import MAX_DEPTH, clean_text, json_safe

# What instrumentations write in place of content that is switched off.
HIDDEN = ("__REDACTED__", "[REDACTED]", "<elided>")
_MAX_REPR_LENGTH = 100_000
_MAX_KEY_DEPTH = 10
_decode_json = msgspec.json.Decoder().decode


class Decoder:
    """Parses one run's payloads. It never raises: what cannot be parsed stays text."""

    __slots__ = ("cuts", "length_limit", "max_depth")

    def __init__(self, max_depth: int = MAX_DEPTH, length_limit: int | None = None) -> None:
        self.max_depth = max_depth
        self.length_limit = length_limit
        self.cuts = 0
        """How many of the payloads read so far had been cut short."""

    def __call__(self, payload: Any) -> Any:
        """The object or array in a JSON text, or in a Python repr. Anything else as it is."""
        if not isinstance(payload, str):
            return payload
        head = payload[:1]
        if head == "{" or head == "[" or (head.isspace() and payload[:64].lstrip().startswith(("{", "["))):
            try:
                # msgspec takes no subclass of str. This copies only those.
                return _decode_json(str.__str__(payload))
            except (ValueError, RecursionError):
                return None if payload in HIDDEN else self._salvage(payload)
        return self.text(payload)

    def text(self, payload: Any) -> Any:
        """A payload that is plain text, even if it looks like JSON."""
        if not isinstance(payload, str):
            return payload
        if len(payload) == self.length_limit:
            self.cuts += 1
        return None if payload in HIDDEN else clean_text(payload)

    def unquoted(self, payload: Any) -> Any:
        """As a call, for a payload in which a text may be a JSON string."""
        return self._scalar(payload) if isinstance(payload, str) and payload[:1] == '"' else self(payload)

    def value(self, payload: Any) -> Any:
        """Any JSON value, scalars too, as a record may hold it. What is nested too deeply stays text."""
        if not isinstance(payload, str):
            return payload if payload is None else json_safe(payload, self.max_depth)
        if payload[:1] == '"' or (len(payload) < 20 and payload[:1] in "-0123456789tfn"):
            return self._scalar(payload)
        value = self(payload)
        if len(payload) > 2 * self.max_depth and _is_deeper(value, self.max_depth):
            return clean_text(payload)
        return value

    def _scalar(self, payload: str) -> Any:
        quoted = payload[:1] == '"'
        try:
            value = json.loads(payload)
        except ValueError:
            return self._salvage(payload) if quoted and len(payload) == self.length_limit else self.text(payload)
        if quoted:
            return self.text(value)
        # "1.10" and "1e5" are more likely a version and a code than numbers.
        return value if json.dumps(json_safe(value)) == payload else payload

    def _salvage(self, payload: str) -> Any:
        try:
            # NaN and lone surrogates, which Python's encoder writes although JSON has neither.
            return json_safe(json.loads(payload, strict=False), 2 * MAX_DEPTH)
        except (ValueError, RecursionError):
            pass
        import jiter

        encoded = clean_text(payload).encode()
        try:
            jiter.from_json(encoded)
        except ValueError as error:
            # Partial mode alone would also take prose that merely starts like JSON.
            if str(error).startswith("EOF"):
                try:
                    value = jiter.from_json(encoded, partial_mode="trailing-strings")
                except ValueError:
                    value = None
                self.cuts += 1
                return json_safe(value, 2 * MAX_DEPTH) if value else clean_text(payload)
        value = from_repr(payload) if payload.endswith(("}", "]")) else None
        return value if isinstance(value, (dict, list)) else self.text(payload)


def from_repr(text: str) -> Any:
    """The value of a Python literal, in JSON's types. None if it is not one."""
    if len(text) > _MAX_REPR_LENGTH:
        return None
    import ast

    try:
        return json_safe(ast.literal_eval(text), 2 * MAX_DEPTH)
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError, OverflowError):
        return None


def as_object(payload: Any) -> Mapping[str, Any]:
    """The object in a small JSON text that is not content. Empty if there is none."""
    value = Decoder()(payload)
    return value if isinstance(value, dict) else {}


def member(value: Any, key: str) -> Any:
    """What an envelope holds under `key`. None if it is no such envelope."""
    return value.get(key) if isinstance(value, dict) else None


def call_arguments(value: Any) -> Any:
    """The arguments in a recorded `{"args": [...], "kwargs": {...}}`: a list, if some have no name."""
    named, positional = member(value, "kwargs"), member(value, "args")
    if not isinstance(named, dict) and not (isinstance(positional, list) and len(value) == 1):
        return value
    if not positional or not isinstance(positional, list):
        return named or {}
    return [*positional, named] if named else positional


def unflatten(attributes: Mapping[str, Any], prefix: str, wrappers: tuple[str, ...] = ()) -> list[Any] | None:
    """The list that was spread over keys like `<prefix>0.role`. Path segments among `wrappers` are skipped."""
    tree: dict[str, Any] = {}
    for key, value in attributes.items():
        if not key.startswith(prefix) or value in HIDDEN:
            continue
        path = [part for part in key[len(prefix) :].split(".", _MAX_KEY_DEPTH) if part not in wrappers]
        if len(path) > 1 and path[0].isdecimal():
            node = tree
            for part in path[:-1]:
                if type(node.get(part)) is not _Branch:
                    node[part] = _Branch()
                node = node[part]
            node[path[-1]] = value
    return _with_lists(tree) if tree else None


class _Branch(dict[str, Any]):
    """A level that `unflatten` made, as opposed to an attribute's own value."""


def _with_lists(node: dict[str, Any]) -> Any:
    items = {key: _with_lists(item) if type(item) is _Branch else item for key, item in node.items()}
    if not all(map(str.isdecimal, items)):
        return items
    return [items[key] for key in sorted(items, key=lambda index: (len(index), index))]


def _is_deeper(value: Any, depth: int) -> bool:
    level = [value] if isinstance(value, (dict, list)) else []
    while level and depth:
        members = (each.values() if type(each) is dict else each for each in level)
        level = [item for items in members for item in items if type(item) is dict or type(item) is list]
        depth -= 1
    return bool(level)
