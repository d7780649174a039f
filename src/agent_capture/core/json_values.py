"""Make any Python value safe for strict JSON and OTLP."""

import base64
import dataclasses
import json
import math
import reprlib
from collections.abc import Callable, Mapping
from datetime import date, time
from enum import Enum
from typing import Any

import msgspec

from agent_capture.interrupts import reraise_interrupt

MAX_DEPTH = 64
# Python refuses to write or read an integer of more than 4,300 decimal digits.
_MAX_INT_BITS = 14_000
# Ends the walk through a cyclic value.
_MAX_MEASURED_PARTS = 100_000
_PART_BYTES = 32
_CONTAINERS = (dict, list, tuple, set, frozenset, Mapping)


def clean_text(text: str) -> str:
    """Replace lone surrogates, which UTF-8 cannot hold, with U+FFFD."""
    if text.isascii():
        return text
    try:
        text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text


def utf8_size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def memory_size(value: Any) -> int:
    """Roughly the bytes that `value` keeps alive. It takes time by the number of parts, not by their length."""
    size = 0
    waiting = [value]
    for part in waiting:
        if isinstance(part, (str, bytes)):
            size += part.__sizeof__()
        elif len(waiting) < _MAX_MEASURED_PARTS:
            kind = type(part)
            if kind is list or kind is tuple:
                waiting += part
            elif isinstance(part, dict):
                waiting += part.values()
    return size + len(waiting) * _PART_BYTES


def json_safe(value: Any, max_depth: int = MAX_DEPTH) -> Any:
    """Copy `value` into JSON's types. What JSON has no type for, and what is nested too deeply, becomes text."""
    if value is None or (type(value) is str and value.isascii()):
        return value
    return _convert(value, max_depth, set())


def load_json(data: bytes | str, max_depth: int = MAX_DEPTH) -> Any:
    """Parse JSON, or raise a `ValueError` whose message names the cause and quotes no content.

    It also takes NaN, lone surrogates and raw line breaks, which JSON has not, but Python and JavaScript write.
    A text with those is passed through `json_safe` with `max_depth`.
    """
    try:
        return msgspec.json.decode(data)
    except (ValueError, RecursionError):
        pass
    return json_safe(parse_loose_json(data), max_depth)


def parse_loose_json(data: bytes | str, read_float: Callable[[str], Any] = float) -> Any:
    """Parse what `load_json` takes, with the same errors, but leave NaN and lone surrogates in the value."""
    try:
        return json.loads(data, strict=False, parse_float=read_float, parse_constant=read_float)
    except json.JSONDecodeError as error:
        place = f"on its line {error.lineno}" if error.lineno > 1 else f"at column {error.colno}"
        cause = f"not valid JSON {place}: {error.msg.removesuffix(' at')}"
    except UnicodeDecodeError:
        cause = "not UTF-8 text"
    except RecursionError:
        cause = "nested too deeply"
    raise ValueError(cause)


def json_text(value: Any) -> str:
    """Encode a value that is already JSON-safe."""
    return msgspec.json.encode(value).decode()


def as_text(value: Any) -> str:
    """Return any value as a text, for a field that must be one: None as an empty text, and the rest as JSON."""
    if type(value) is str and value.isascii():
        return value
    safe = json_safe(value)
    if safe is None:
        return ""
    return safe if isinstance(safe, str) else json_text(safe)


def _convert(value: Any, depth: int, enclosing: set[int]) -> Any:
    """Do as `json_safe` does. `enclosing` has the ids of the containers around `value`, to find a cycle."""
    kind = type(value)
    if kind is str:
        return value if value.isascii() else clean_text(value)
    if value is None or kind is bool:
        return value
    if kind is int and value.bit_length() <= _MAX_INT_BITS:
        return value
    if kind is float or not isinstance(value, _CONTAINERS):
        return _convert_single(value, depth, enclosing)
    if id(value) in enclosing:
        return "<cycle>"
    if depth <= 0:
        return _deep_text(value)
    enclosing.add(id(value))
    converted: Any
    if kind is not list and isinstance(value, (dict, Mapping)):
        converted = {}
        for key, item in value.items():
            if type(key) is not str or not key.isascii():
                key = _key(key)
            converted[key] = _convert(item, depth - 1, enclosing)
    else:
        converted = [_convert(item, depth - 1, enclosing) for item in value]
    enclosing.remove(id(value))
    return converted


def _convert_single(value: Any, depth: int, enclosing: set[int]) -> Any:
    """Convert a value that is no container. What has no nearer form in JSON becomes its `str`."""
    if isinstance(value, Enum):
        return _convert(value.value, depth, enclosing)
    if isinstance(value, int):
        return int(value) if value.bit_length() <= _MAX_INT_BITS else hex(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(float(value))
    if isinstance(value, (bytes, bytearray, memoryview)):
        return base64.b64encode(bytes(value)).decode()
    if isinstance(value, (date, time)):
        return value.isoformat()
    if dataclasses.is_dataclass(value) and not isinstance(value, type) and id(value) not in enclosing:
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.repr}
        return _convert(fields, depth, enclosing | {id(value)})
    try:
        # `__str__` may return a subclass of `str`, and joining makes a plain one of that.
        return clean_text("".join([str(value)]))
    except Exception as error:
        reraise_interrupt(error)
        return f"<{type(value).__name__}>"


def _key(key: Any) -> str:
    converted = json_safe(key)
    return converted if isinstance(converted, str) else json_text(converted)


def _deep_text(value: Any) -> str:
    """Return the text that stands for a container that is nested too deeply."""
    try:
        return json_text(value)
    except (RecursionError, TypeError, ValueError):
        return clean_text(reprlib.repr(value))
