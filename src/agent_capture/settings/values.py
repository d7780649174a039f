"""Read one setting's value: as people type it in a variable, a flag or YAML, or as code passes it.

The functions read what is typed, and each `Kind` at the end adds what code may pass. They raise `ValueError` or
`TypeError` with the end of a sentence that starts with the setting's name.
"""

from __future__ import annotations

import dataclasses
import functools
import importlib
import math
import os
import re
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, NamedTuple, cast
from urllib.parse import unquote, urlsplit

from agent_capture.core.limits import Limits
from agent_capture.core.store import CaptureStore

Headers = tuple[tuple[str, str], ...]

_BOOLEANS = {
    **dict.fromkeys(("true", "1", "on", "yes"), True),
    **dict.fromkeys(("false", "0", "off", "no"), False),
}
_BRACKETS = re.compile(r"\A\[([^][]*)\]\Z")
_HEADER_NAME = r"[0-9a-z!#$%&'*+.^_`|~-]+"
_MIN_KEY_BYTES = 16
_SECONDS_IN = {
    **dict.fromkeys(("s", "sec", "second"), 1),
    **dict.fromkeys(("m", "min", "minute"), 60),
    **dict.fromkeys(("h", "hr", "hour"), 3600),
    **dict.fromkeys(("d", "day"), 86_400),
    **dict.fromkeys(("w", "week"), 604_800),
}
# No "ms": it would read as the plural of "m".
_TIME_SPAN = rf"(\d+(?:\.\d+)?) ?(?!ms)({'|'.join(sorted(_SECONDS_IN, key=len, reverse=True))})s? ?"
# One word of a key, in camelCase or between any punctuation.
_KEY_WORD = r"[A-Z]+(?![a-z])|[A-Z]?[^\W_A-Z]+"
# These two are matched against a key's words in lower case, joined by dots.
_IDENTITY_KEY = (
    r"(?:^|\.)(?:(?:end)?user|session|conversation|thread)\.?(?:id|uuid|hash|email|(?:\w+\.)?name)?$|(?:^|\.)e?mail$"
)
_CONTENT_KEY = (
    r"(?:^|\.)(?:(?:input|output|prompt|completion|message|argument|instruction)s?"
    r"|transcript|content|text|body|query|statement|stacktrace)$"
)


class Quota(NamedTuple):
    """At most `records` records in `seconds` seconds."""

    records: int
    seconds: float

    def __str__(self) -> str:
        return f"{self.records}/{self.seconds:g}s"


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
    """Read a list, or one text with commas or line breaks. Templates also write a list as `["a", "b"]`."""
    if not isinstance(value, (list, tuple)):
        value = re.split("[,\n]", _BRACKETS.sub(r"\1", text(value)))
    if not all(isinstance(item, str) for item in value):
        raise ValueError("must be a list of texts")
    return tuple(filter(None, map(unquoted, value)))


def one_of(*choices: str, **aliases: str) -> Callable[[object], str]:
    """Make a parser that takes one of `choices`, or an alias of one, in any case."""

    def read(value: object) -> str:
        word = text(value).lower()
        if word not in choices and word not in aliases:
            raise ValueError(f"must be one of {', '.join(choices)}, not {value!r}")
        return aliases.get(word, word)

    return read


protocol = one_of("http/protobuf", "grpc", http="http/protobuf")


def directory(value: object) -> str:
    """Read a directory as an absolute path, so that a later `chdir` does not move it."""
    path = os.path.abspath(os.path.expanduser(text(value)))
    if os.path.exists(path) and not os.path.isdir(path):
        raise ValueError(f"must be a directory, and {path!r} is a file")
    return path


def url(value: object) -> str:
    address = text(value)
    if not _is_http_url(address):
        # The value is not quoted: a URL can hold a password.
        raise ValueError("must be a URL that starts with http:// or https://, such as http://localhost:4318")
    return address


def _is_http_url(address: str) -> bool:
    try:
        parts = urlsplit(address)
        port = parts.port
    except ValueError:
        return False
    has_space = len(address.split()) != 1
    return parts.scheme in ("http", "https") and bool(parts.hostname) and port != 0 and not has_space


def headers(value: object) -> Headers:
    """Read `name=value` pairs with commas, a mapping, or the declarative file's list of `name` and `value`."""
    # The SDK's parser logs a malformed header whole, with its secret, and goes on without it.
    problem = ValueError("must be name=value pairs in printable ASCII, separated by commas")
    try:
        cleaned = tuple((text(name).lower(), text(secret)) for name, secret in _header_pairs(value))
    except (KeyError, TypeError, ValueError):
        raise problem from None
    if not all(re.fullmatch(_HEADER_NAME, name) and re.fullmatch("[ -~]*", secret) for name, secret in cleaned):
        raise problem
    return cleaned


def _header_pairs(value: object) -> list[Any]:
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, list):
        return [(item["name"], item["value"]) for item in value]
    return [[unquote(part) for part in item.split("=", 1)] for item in names(value)]


def limit(field: dataclasses.Field[Any], value: object) -> float:
    """Read one field of `Limits`, and check it as `Limits` does."""
    parsed: Any = count(value) if field.type is int else number(value)
    try:
        Limits(**{field.name: parsed})
    except ValueError as error:
        raise ValueError(str(error).removeprefix(f"{field.name} ")) from None
    return cast("float", parsed)


def duration(value: object) -> float | None:
    """The seconds in a text such as `2h` or `1h30m`, or None for `off`."""
    written = text(value).lower()
    if _BOOLEANS.get(written) is False:
        return None
    if not re.fullmatch(f"(?:{_TIME_SPAN})+", written):
        raise ValueError(f"must be a time with its unit, such as 90s, 30m, 2h or 1d, not {value!r}")
    seconds = sum(float(amount) * _SECONDS_IN[unit] for amount, unit in re.findall(_TIME_SPAN, written))
    return seconds or None


def quota(value: object) -> Quota | None:
    """Read a text such as `20/h` or `5/10m`. None for `off`."""
    written = text(value).lower()
    if written in ("off", "false", "no"):
        return None
    amount, _, period = (part.strip() for part in written.partition("/"))
    if not period[:1].isdigit():
        period = f"1{period}"
    try:
        seconds = duration(period)
    except ValueError:
        seconds = None
    if seconds is None or not amount.isdecimal():
        raise ValueError(f"must be a number of records in a time, such as 20/h or 5/10m, not {value!r}")
    return Quota(int(amount), seconds)


def key(value: object) -> bytes:
    """Read a secret key as bytes. No error message quotes it."""
    if not isinstance(value, (str, bytes)):
        # YAML reads some keys as numbers, and loses their leading zeros.
        raise ValueError("must be a text: put it in quotes")
    secret = value if isinstance(value, bytes) else value.encode(errors="surrogateescape")
    if len(secret) < _MIN_KEY_BYTES:
        raise ValueError(f"must have at least {_MIN_KEY_BYTES} bytes")
    return secret


def label_keys(value: object) -> tuple[str, ...]:
    """Read the keys of labels. These bypass the redactor, so one that names content, a user or a session is refused."""
    from agent_capture.readers.registry import registered

    readers = registered()
    keys = tuple(dict.fromkeys(names(value)))
    for name in keys:
        words = ".".join(re.findall(_KEY_WORD, name)).lower()
        if "*" in name:
            raise ValueError(f"must be exact keys, and {name!r} is a pattern")
        if name in readers.user_keys or name in readers.session_keys or re.search(_IDENTITY_KEY, words):
            raise ValueError(f"cannot have {name!r}, which identifies a user or a session: see pseudonym_key")
        is_content = name in readers.content_keys or name.startswith(readers.content_prefixes)
        if name not in readers.safe_keys and (is_content or re.search(_CONTENT_KEY, words)):
            raise ValueError(f"cannot have {name!r}, which holds content")
    return keys


def rule(value: object) -> object:
    """The rule that keeps a run when any of the named rules does."""
    from agent_capture.rules import BUILT_IN, any_of

    return _functions(value, BUILT_IN, any_of)


def redactor(value: object) -> object:
    """The redactor that applies the named ones in order."""
    from agent_capture.redactors import BUILT_IN, chain

    return _functions(value, BUILT_IN, chain)


def _functions(value: object, built_in: Mapping[str, object], combine: Callable[..., object]) -> object:
    """Return the one function that `value` names, or what `combine` makes of several."""
    functions = [_function(name, built_in) for name in names(value) or ("",)]
    return functions[0] if len(functions) == 1 else combine(*functions)


def _function(name: str, built_in: Mapping[str, object]) -> object:
    """Return the built-in function of this name, or import a `package.module:name`."""
    if ":" not in name:
        try:
            return built_in[name.lower().replace("-", "_")]
        except KeyError:
            known = ", ".join(built_in)
            raise ValueError(f"{name!r} is neither a built-in name ({known}) nor package.module:name") from None
    found = _import(name)
    if isinstance(found, type) or not callable(found):
        raise ValueError(f"{name!r} is not a function or a callable instance")
    return found


def _import(name: str) -> object:
    """Import `package.module:name`. Any failure becomes a `ValueError`."""
    module_name, _, path = (part.strip() for part in name.partition(":"))
    try:
        with _working_directory_on_path():
            module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        raise ValueError(f"{name!r} cannot be imported: there is no module {error.name!r}") from error
    except (Exception, SystemExit) as error:
        raise ValueError(f"{name!r} cannot be imported: it raised {type(error).__name__}") from error
    try:
        return functools.reduce(getattr, path.split("."), module)
    except Exception as error:
        raise ValueError(f"{name!r} cannot be found: {module_name} has no {path!r}") from error


@contextmanager
def _working_directory_on_path() -> Iterator[None]:
    """Add the working directory to `sys.path` for the length of a block.

    A console script, unlike `python -m`, starts without it. It goes last, so that it shadows nothing.
    """
    here = os.getcwd()
    missing = here not in sys.path
    if missing:
        sys.path.append(here)
    try:
        yield
    finally:
        if missing and here in sys.path:
            sys.path.remove(here)


class Kind(NamedTuple):
    """A kind of value that settings can have."""

    parse: Callable[[Any], Any] | None = None
    """Reads a text, or a value from YAML. None if only code can give the value."""
    accepts: Callable[[Any], bool] | None = None
    """Whether an argument has the right type. None if code cannot give the value."""
    expected: str = ""
    """That type, in words."""
    convert: Callable[[Any], Any] | None = None
    """Reads an argument that is no text. Without it the argument is used as it is."""
    is_secret: bool = False
    imports_code: bool = False
    """Parsing it may import a module of the user's."""

    def read_argument(self, value: object) -> Any:
        """Return an argument of `install()` in the form that `Settings` holds."""
        if self.accepts is None or not self.accepts(value):
            raise _wrong_type(value, self.expected)
        read = self.parse if isinstance(value, str) else self.convert
        return value if read is None else read(value)


def text_kind(parse: Callable[[object], Any]) -> Kind:
    """The kind of a value that code also gives as a text."""
    return Kind(parse, _is_a(str), "a str")


def _list_kind(accepts_item: Callable[[object], bool], expected: str) -> Kind:
    """The kind of a list of names, which code gives as a collection of items that pass `accepts_item`."""

    def convert(items: Collection[object]) -> tuple[object, ...]:
        for item in items:
            if not accepts_item(item):
                raise _wrong_type(item, expected)
        return tuple(items)

    return Kind(names, _is_a(Collection), expected, convert)


def _wrong_type(value: object, expected: str) -> TypeError:
    given = f"the class {value.__name__}" if isinstance(value, type) else type(value).__name__
    return TypeError(f"must be {expected}, not {given}")


def _is_a(*types: type) -> Callable[[object], bool]:
    return lambda value: isinstance(value, types)


def _is_number(value: object) -> bool:
    return isinstance(value, (int, float)) and not isinstance(value, bool)


def _is_time(value: object) -> bool:
    return isinstance(value, (str, timedelta)) or _is_number(value)


def _seconds(value: timedelta | float) -> float | None:
    if isinstance(value, timedelta):
        value = value.total_seconds()
    seconds = number(value)
    if not 0 <= seconds < math.inf:
        raise ValueError(f"must be 0 or more and finite, not {value!r}")
    return seconds or None


def _has_method(value: object, name: str) -> bool:
    return not isinstance(value, type) and callable(getattr(value, name, None))


def _names_a_function(value: object) -> bool:
    return isinstance(value, str) or _has_method(value, "__call__")


def _names_a_processor(value: object) -> bool:
    return isinstance(value, str) or hasattr(value, "on_end") or hasattr(value, "on_emit")


def _is_store(value: object) -> bool:
    return isinstance(value, CaptureStore) and _has_method(value, "append")


def _is_log_exporter(value: object) -> bool:
    from opentelemetry.sdk.trace.export import SpanExporter

    return _has_method(value, "export") and not isinstance(value, SpanExporter)


def _is_debug_sink(value: object) -> bool:
    return _has_method(value, "on_event") or _is_log_exporter(value)


_A_FUNCTION = "a function, a built-in name or 'package.module:name'"

SWITCH = Kind(boolean, _is_a(bool), "True or False")
RATE = Kind(rate, _is_number, "a number", rate)
COUNT = Kind(count, _is_number, "a number", count)
DURATION = Kind(duration, _is_time, "a text such as '2h', a timedelta or a number of seconds", _seconds)
KEY = Kind(key, _is_a(str, bytes), "a str or bytes", key, is_secret=True)
RULE = Kind(rule, _names_a_function, _A_FUNCTION, imports_code=True)
REDACTOR = Kind(redactor, _names_a_function, _A_FUNCTION, imports_code=True)
NAMES = _list_kind(_is_a(str), "a list of texts")
LABEL_KEYS = NAMES._replace(parse=label_keys, convert=lambda keys: label_keys(NAMES.read_argument(keys)))
PROCESSORS = _list_kind(_names_a_processor, "a list of processors, their classes or class names")

# Only outside code
DIRECTORY = Kind(directory)
URL = Kind(url, is_secret=True)
PROTOCOL = Kind(protocol)
HEADERS = Kind(headers, is_secret=True)

# Only in code
STORE = Kind(None, _is_store, "a CaptureStore")
LOG_EXPORTER = Kind(None, _is_log_exporter, "a log record exporter")
DEBUG_SINK = Kind(None, _is_debug_sink, "a DebugCapture or a log record exporter")
LIMITS = Kind(None, _is_a(Limits), "a Limits")
