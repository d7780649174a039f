"""Error text quotes prompts. This finds an error's texts, and cuts their quotes out of other text."""

import re
import traceback
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice, pairwise
from typing import Any

from agent_capture.guard.known_errors import KnownErrors

OMITTED = "<error text omitted>"
ERROR_TEXT_KEYS = frozenset(
    {
        "error.message",
        "error.msg",
        "error.stack",
        "exception.logfire.data",
        "exception.message",
        "exception.stacktrace",
        "otel.status_description",
    }
)
# These say where an error happened. A message may mention them too, but they are no quote of it.
PLACE_KEYS = frozenset(
    """
    code.file.path code.filepath code.function code.function.name error.type exception.type http.method http.route
    http.request.method server.address url.path url.scheme
    """.split()  # noqa: SIM905
)

_MAX_FAMILY = 32
_MAX_FRAMES = 128
_MAX_DEPTH = 8
# How much of a text is checked word by word. What follows is cut unchecked.
_CHECKED = 1024
# How much of each end of a huge error message the words are looked for in.
_COMPARED = 8192
_LONG_WORD = 10
# `re` compiles these when the first error comes, and not at start-up.
_WORD = r"\w+"
_CLASS_PREFIX = r"[\w.]+(?:: |\(['\"])"
_MESSAGE_IN_STACK = r"(?m)^[ |]{0,40}[\w.<>]{1,200}: "
# An escape shows a repr or JSON dump, whose words no longer match the message's.
_UNCHECKABLE = r"(?<!\S)\S*\\[nrtux'\"]|Traceback \(most recent call last\)"


def exception_texts(exception: BaseException | None) -> list[str]:
    """The messages of an exception, its causes and its group's members."""
    if exception is None:
        return []
    texts: list[str] = []
    # Unrelated groups have the same message: that of the task group that raised them.
    for each in (member for member in _family(exception) if not _is_group(member)):
        with suppress(Exception):
            texts.append(str(each))
        # Logging bridges report the first argument, which is not always the whole message.
        texts += [argument for argument in each.args[:1] if isinstance(argument, str)]
        texts += map(str, getattr(each, "__notes__", ()))
    return [text for text in dict.fromkeys(texts) if text]


def modules_behind(exception: BaseException) -> set[str]:
    """The modules of its class, of the code that it passed through, and of the code that is handling it."""
    modules = set()
    for each in _family(exception):
        modules.add(type(each).__module__)
        if (trace := each.__traceback__) is not None:
            for walk in (traceback.walk_tb(trace), traceback.walk_stack(trace.tb_frame)):
                modules.update(frame.f_globals.get("__name__", "") for frame, _ in islice(walk, _MAX_FRAMES))
    return {module for module in modules if isinstance(module, str)}


def _is_group(exception: BaseException) -> bool:
    # By name, for Python 3.10's backport.
    return any(cls.__name__ == "BaseExceptionGroup" for cls in type(exception).__mro__)


def _family(exception: BaseException) -> list[BaseException]:
    family = [exception]
    for each in family:
        members = getattr(each, "exceptions", ()) if _is_group(each) else ()
        for relative in (each.__cause__, each.__context__, *members):
            if relative is not None and len(family) < _MAX_FAMILY and not any(relative is known for known in family):
                family.append(relative)
    return family


def recorded_texts(attributes: Mapping[str, Any]) -> list[str]:
    """The exception's message among an event's or a log record's attributes, if there is one."""
    message = attributes.get("exception.message")
    return [message] if message and isinstance(message, str) else []


def description_texts(description: str | None) -> list[str]:
    """A status description, and the message in it where it is `Class: message` or a repr."""
    if not description:
        return []
    prefix = re.match(_CLASS_PREFIX, description)
    return [description, description[prefix.end() :]] if prefix else [description]


def frames(exception: BaseException | None, recorded_type: object) -> str | None:
    """A stack trace of places alone, with no message or source line, if `exception` is the recorded one."""
    if exception is None or type(exception).__name__ != str(recorded_type).rpartition(".")[2]:
        return None
    places = (
        f'  File "{frame.f_code.co_filename}", line {line}, in {frame.f_code.co_name}\n'
        for frame, line in islice(traceback.walk_tb(exception.__traceback__), _MAX_FRAMES)
    )
    return f"Traceback (most recent call last):\n{''.join(places)}{recorded_type}"


def stack_texts(stack_trace: object) -> list[str]:
    """The beginnings of the messages in a formatted stack trace, its causes' included."""
    if not isinstance(stack_trace, str):
        return []
    starts = [match.end() for match in islice(re.finditer(_MESSAGE_IN_STACK, stack_trace), _MAX_FAMILY)]
    return [stack_trace[start : start + _CHECKED] for start in starts]


def shows_any(value: Any, known: Sequence[KnownErrors], depth: int = _MAX_DEPTH) -> bool:
    """Whether a string in `value` shows a known error."""
    if isinstance(value, str):
        return any(each.find(value) is not None for each in known)
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, (list, tuple)) else ()
    return depth > 0 and any(shows_any(part, known, depth - 1) for part in parts)


def without_quotes(value: Any, texts: Sequence[str], known: Sequence[KnownErrors], depth: int = _MAX_DEPTH) -> Any:
    """Cut each string in `value` where it starts to quote one of `texts`, or shows a known error.

    A quote can be partial or reformatted, so its end is unknown and the rest of the string goes with it.
    """
    if value is None or isinstance(value, (int, float)):
        return value
    if isinstance(value, str):
        start = _quote_start(value, texts, known)
        return value if start is None else value[:start] + OMITTED
    if depth == 0:
        return OMITTED if texts else value
    if isinstance(value, Mapping):
        return {key: without_quotes(item, texts, known, depth - 1) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        items = [without_quotes(item, texts, known, depth - 1) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return OMITTED if texts else value


def _quote_start(value: str, texts: Sequence[str], known: Sequence[KnownErrors]) -> int | None:
    starts = [start for each in known if (start := each.find(value)) is not None]
    if texts:
        checked = value[: min([_CHECKED, *starts])]
        if len(checked) < len(value):
            starts.append(len(checked))
        starts += [start for text in texts if (start := _whole_quote(value, text)) is not None]
        if uncheckable := re.search(_UNCHECKABLE, checked):
            starts.append(uncheckable.start())
        words = list(re.finditer(_WORD, checked))
        pieces = [(first.start(), checked[first.start() : second.end()]) for first, second in pairwise(words)]
        pieces += [(word.start(), word[0]) for word in words if len(word[0]) >= _LONG_WORD]
        compared = [text if len(text) <= 2 * _COMPARED else text[:_COMPARED] + text[-_COMPARED:] for text in texts]
        starts += [start for start, piece in pieces if any(piece in text for text in compared)]
    return min(starts, default=None)


def _whole_quote(value: str, text: str) -> int | None:
    start = value.find(text, 0, _CHECKED + len(text))
    # A short text inside a longer word, as `KeyError("id")` is in "video", is no quote.
    while start >= 0 and len(text) < _LONG_WORD and _joins(value, start) | _joins(value, start + len(text)):
        start = value.find(text, start + 1, _CHECKED + len(text))
    return start if start >= 0 else None


def _joins(value: str, position: int) -> bool:
    pair = value[max(0, position - 1) : position + 1]
    return len(pair) == 2 and pair.isascii() and pair.isalpha()
