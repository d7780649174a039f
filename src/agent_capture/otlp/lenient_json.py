"""Reads what Python and JavaScript write as JSON: it may have NaN, lone surrogates, and values of any depth."""

import json
import math
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from agent_capture.core.json_values import clean_text, json_text, parse_loose_json

T = TypeVar("T")

# The guard and the readers recurse through a value, so it must end well within Python's limit.
_MAX_VALUE_DEPTH = 100
_CONTAINERS = (dict, list)


def load_leniently(text: bytes | str) -> Any:
    """Parse JSON. NaN and the infinities stay numbers, and a lone surrogate becomes U+FFFD."""
    try:
        return msgspec.json.decode(text)
    except ValueError:
        return json.loads(_rewritten(text, float))


def decode_leniently(decode: Callable[[bytes], T], text: bytes) -> T:
    """Call a strict decoder. If the text is not strict JSON, it gets a second try with `strict_json` of it."""
    try:
        return decode(text)
    except msgspec.DecodeError as error:
        if isinstance(error, msgspec.ValidationError):
            raise
    return decode(strict_json(text))


def strict_json(text: bytes | str) -> bytes:
    """Rewrite JSON so that a strict parser takes it. NaN and the infinities become the texts that `float` reads."""
    return _rewritten(text, _finite_or_text).encode()


def limit_depth(value: Any) -> Any:
    """Put JSON text in place of what is nested too deeply in a value. The value is changed, and returned."""
    if not isinstance(value, _CONTAINERS):
        return value
    # Recursion would use up the stack that is needed to write the text.
    waiting = [(value, 1)]
    for container, depth in waiting:
        entries = container.items() if isinstance(container, dict) else enumerate(container)
        for key, item in entries:
            if not isinstance(item, _CONTAINERS):
                continue
            if depth < _MAX_VALUE_DEPTH:
                waiting.append((item, depth + 1))
            else:
                container[key] = json_text(item)
    return value


def cause_of(error: Exception) -> str:
    """Say why some JSON could not be read, in words that quote no content."""
    return "nested too deeply" if isinstance(error, RecursionError) else str(error)


def _rewritten(text: bytes | str, read_float: Callable[[str], Any]) -> str:
    """Parse loose JSON, with `read_float` for its floats, and write it again without lone surrogates."""
    value = parse_loose_json(text, read_float)
    return clean_text(json.dumps(value, ensure_ascii=False, separators=(",", ":")))


def _finite_or_text(written: str) -> float | str:
    number = float(written)
    return number if math.isfinite(number) else str(number)
