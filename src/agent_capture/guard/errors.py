"""Error text quotes prompts. This recognises an AI error wherever it turns up next, and cuts its quotes out."""

import re
import time
import traceback
from collections import OrderedDict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice, pairwise
from typing import Any

import msgspec

from agent_capture.model.values import clean_text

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

_HEAD = 40
# A shorter text ("not found") is too common to look for in records that do not carry its exception.
_MIN_SOUGHT = 12
_MAX_KNOWN = 4096
_MAX_SOUGHT = 64
_SOUGHT_SECONDS = 120.0
# Every log record is searched, so the search must not cost by its size.
_SEARCHED = 2048
_MAX_FAMILY = 32
_MAX_FRAMES = 128
_MAX_DEPTH = 8
# How much of a text is checked word by word. What follows is cut unchecked.
_CHECKED = 1024
_LONG_WORD = 10
_WORD = re.compile(r"\w+")
_CLASS_PREFIX = re.compile(r"[\w.]+(?:: |\(['\"])")
# An escape shows a repr or JSON dump, whose words no longer match the message's.
_UNCHECKABLE = re.compile(r"\S*\\[nrtux'\"]|Traceback \(most recent call last\)")


class KnownErrors:
    """The beginnings of recent AI errors' messages."""

    def __init__(self) -> None:
        self._heads: OrderedDict[str, None] = OrderedDict()
        self._sought: tuple[str, ...] = ()
        self._sought_until = 0.0

    def remember(self, texts: Iterable[str]) -> None:
        for text in filter(None, texts):
            head = text[:_HEAD]
            self._heads[head] = None
            if len(self._heads) > _MAX_KNOWN:
                self._heads.popitem(last=False)
            if len(head) >= _MIN_SOUGHT:
                spellings = (head, repr(head)[1:-1], msgspec.json.encode(clean_text(head)).decode()[1:-1])
                self._sought = tuple(dict.fromkeys((*spellings, *self.sought())))[:_MAX_SOUGHT]
                self._sought_until = time.monotonic() + _SOUGHT_SECONDS

    def includes_any(self, texts: Iterable[str]) -> bool:
        return any(text[:_HEAD] in self._heads for text in texts)

    def sought(self) -> tuple[str, ...]:
        """What to look for in text that comes without its exception."""
        return self._sought if self._sought and time.monotonic() < self._sought_until else ()


def exception_texts(exception: BaseException | None) -> list[str]:
    """The messages of an exception, its causes and its group's members."""
    if exception is None:
        return []
    texts: list[str] = []
    for each in _family(exception):
        with suppress(Exception):
            texts.append(str(each))
        # Logging bridges report the first argument, which is not always the whole message.
        texts += [argument for argument in each.args[:1] if isinstance(argument, str)]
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


def _family(exception: BaseException) -> list[BaseException]:
    family = [exception]
    for each in family:
        members = each.args[1] if type(each).__name__.endswith("ExceptionGroup") and each.args[1:] else ()
        for relative in (each.__cause__, each.__context__, *members):
            if relative is not None and len(family) < _MAX_FAMILY and not any(relative is known for known in family):
                family.append(relative)
    return family


def description_texts(description: str | None) -> list[str]:
    """A status description, and the message in it where it is `Class: message` or a repr."""
    if not description:
        return []
    prefix = _CLASS_PREFIX.match(description)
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


def shows_any(value: Any, heads: Sequence[str], depth: int = _MAX_DEPTH) -> bool:
    """Whether a string in `value` holds one of `heads` near its start."""
    if isinstance(value, str):
        return len(value) >= _MIN_SOUGHT and any(map(value[:_SEARCHED].__contains__, heads))
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, (list, tuple)) else ()
    return depth > 0 and any(shows_any(part, heads, depth - 1) for part in parts)


def without_quotes(value: Any, texts: Sequence[str], heads: Sequence[str], depth: int = _MAX_DEPTH) -> Any:
    """Cut each string in `value` where it starts to quote one of `texts`, or shows one of `heads`.

    A quote can be partial or reformatted, so its end is unknown and the rest of the string goes with it.
    """
    if value is None or isinstance(value, (int, float)):
        return value
    if isinstance(value, str):
        start = _quote_start(value, texts, heads)
        return value if start is None else value[:start] + OMITTED
    if depth == 0:
        return OMITTED if texts else value
    if isinstance(value, Mapping):
        return {key: without_quotes(item, texts, heads, depth - 1) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        items = [without_quotes(item, texts, heads, depth - 1) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return OMITTED if texts else value


def _quote_start(value: str, texts: Sequence[str], heads: Sequence[str]) -> int | None:
    starts = [start for head in heads if (start := value.find(head)) >= 0]
    if texts:
        starts += [start for text in texts if (start := value.find(text)) >= 0]
        checked = value[: min([_CHECKED, *starts])]
        if len(checked) < len(value):
            starts.append(len(checked))
        if uncheckable := _UNCHECKABLE.search(checked):
            starts.append(uncheckable.start())
        words = list(_WORD.finditer(checked))
        pieces = [(first.start(), checked[first.start() : second.end()]) for first, second in pairwise(words)]
        pieces += [(word.start(), word[0]) for word in words if len(word[0]) >= _LONG_WORD]
        starts += [start for start, piece in pieces if any(piece in text for text in texts)]
    return min(starts, default=None)
