"""Read one setting's value, as people type it in a variable or in YAML.

Each reader raises `ValueError` with the end of a sentence that starts with the setting's name.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import unquote, urlsplit

_BOOLEANS = {
    **dict.fromkeys(("true", "1", "on", "yes"), True),
    **dict.fromkeys(("false", "0", "off", "no"), False),
}
_BRACKETS = re.compile(r"\A\[([^][]*)\]\Z")
_HEADER_NAME = r"[0-9a-z!#$%&'*+.^_`|~-]+"


def unquoted(value: str) -> str:
    """Strip spaces, and the quotes that `docker --env-file` and its like leave around a value."""
    value = value.strip()
    if len(value) > 1 and value[0] == value[-1] and value[0] in "\"'" and value[0] not in value[1:-1]:
        return value[1:-1].strip()
    return value


def text(value: object) -> str:
    if not isinstance(value, (str, int, float)):
        raise ValueError(f"must be a single value, not a {type(value).__name__}")
    return unquoted(str(value))


def boolean(value: object) -> bool:
    try:
        return _BOOLEANS[text(value).lower()]
    except KeyError:
        raise ValueError(f"must be true or false, not {value!r}") from None


def number(value: object) -> float:
    try:
        return float(text(value))
    except ValueError:
        raise ValueError(f"must be a number, not {value!r}") from None


def rate(value: object) -> float:
    parsed = number(value)
    if not 0 <= parsed <= 1:
        raise ValueError(f"must be from 0 to 1, not {value!r}")
    return parsed


def count(value: object) -> int:
    parsed = number(value)
    if not parsed.is_integer() or parsed < 1:
        raise ValueError(f"must be a whole number of at least 1, not {value!r}")
    return int(parsed)


def names(value: object) -> tuple[str, ...]:
    """A list, or one text with commas or line breaks. Templates also write a list as `["a", "b"]`."""
    items = value if isinstance(value, (list, tuple)) else re.split("[,\n]", _BRACKETS.sub(r"\1", text(value)))
    if not all(isinstance(item, str) for item in items):
        raise ValueError("must be a list of texts")
    return tuple(filter(None, map(unquoted, items)))


def one_of(*choices: str, **aliases: str) -> Callable[[object], str]:
    def read(value: object) -> str:
        word = text(value).lower()
        if word not in choices and word not in aliases:
            raise ValueError(f"must be one of {', '.join(choices)}, not {value!r}")
        return aliases.get(word, word)

    return read


protocol = one_of("http/protobuf", "grpc", http="http/protobuf")


def directory(value: object) -> str:
    """An absolute path, so that a later `chdir` does not move it."""
    path = os.path.abspath(os.path.expanduser(text(value)))
    if os.path.exists(path) and not os.path.isdir(path):
        raise ValueError(f"must be a directory, and {path!r} is a file")
    return path


def url(value: object) -> str:
    address = text(value)
    try:
        parts = urlsplit(address)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and len(address.split()) == 1
    except ValueError:
        valid = False
    if not valid:
        # The value is not quoted: a URL can hold a password.
        raise ValueError("must be a URL that starts with http:// or https://, such as http://localhost:4318")
    return address


def headers(value: object) -> tuple[tuple[str, str], ...]:
    """`name=value` pairs with commas, a mapping, or the declarative file's list of `name` and `value`."""
    # The SDK's parser logs a malformed header whole, with its secret, and goes on without it.
    problem = ValueError("must be name=value pairs in printable ASCII, separated by commas")
    pairs: list[Any]
    try:
        if isinstance(value, Mapping):
            pairs = list(value.items())
        elif isinstance(value, list):
            pairs = [(item["name"], item["value"]) for item in value]
        else:
            pairs = [[unquote(part) for part in item.split("=", 1)] for item in names(value)]
        cleaned = tuple((text(name).lower(), text(secret)) for name, secret in pairs)
    except (KeyError, TypeError, ValueError):
        raise problem from None
    if not all(re.fullmatch(_HEADER_NAME, name) and re.fullmatch("[ -~]*", secret) for name, secret in cleaned):
        raise problem
    return cleaned
