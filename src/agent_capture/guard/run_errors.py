"""Knows which errors are a run's, and cuts their text wherever it turns up, since their messages quote prompts."""

from __future__ import annotations

import functools
import os
import re
import time
import traceback
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any, NamedTuple, TypeVar

from agent_capture.core.step import Step
from agent_capture.guard import quotes, values
from agent_capture.guard.remembered import ANY_TRACE, REMEMBERED_SECONDS, RecentStarts
from agent_capture.guard.values import OMITTED
from agent_capture.interrupts import suppress_faults
from agent_capture.readers.vocabularies import standard

# Built-in exceptions take no weak reference, so a run's exception has a number under this key in its `__dict__`.
_MARK = "_agent_capture_run_error"
_MAX_REMEMBERED = 1024
_MAX_RELATIVES = 128
_MAX_FRAMES = 256
_MAX_MESSAGES = 128
_MAX_SPELLINGS_PER_TRACE = 128
_MAX_DEPTH = 8
# How many characters are searched from the start of each message in a stack trace.
_SEARCHED_IN_STACK = 512
# An exception that is met again is read again after this long, so that its ten minutes start afresh.
_REREAD_SECONDS = 60.0
_CLASS_PREFIX = r"(?:\w+\.)*(?P<name>[A-Z]\w*)(?:: |\(['\"])"
_CLASS_ENDINGS = ("Error", "Exception", "Timeout")

K = TypeVar("K")
V = TypeVar("V")


class _TraceErrors(NamedTuple):
    """The spellings that count in one trace alone."""

    spellings: frozenset[str] = frozenset()
    expiry: float = 0.0
    """Until then they are kept, in the overflow if need be."""


_NO_ERRORS = _TraceErrors()


class _ReadException(NamedTuple):
    """When a marked exception's messages were last read, and their spellings."""

    read_at: float
    spellings: set[str]


class RunErrors:
    """What is known of recent runs' errors. One serves a whole process, from any thread, and needs no lock."""

    def __init__(self) -> None:
        self._starts = RecentStarts()
        self._overflow = self._starts.overflow
        self._by_trace: OrderedDict[int, _TraceErrors] = OrderedDict()
        self._read_by_mark: OrderedDict[int, _ReadException] = OrderedDict()
        self._signatures: OrderedDict[int, None] = OrderedDict()

    def may_show_in(self, trace_id: int) -> bool:
        """Return whether any text of this trace could quote a known error."""
        now = time.monotonic()
        return trace_id in self._by_trace or now < self._starts.expiry or now < self._overflow.expiry

    def note_messages(self, messages: Iterable[str], trace_id: int) -> None:
        """Remember the messages of a run's error."""
        nearby: set[str] = set()
        for quotable in map(quotes.quotable, messages):
            nearby |= quotable.nearby
            for spelling in quotable.anywhere:
                self._starts.add(spelling)
        if nearby and trace_id:
            self._note_in_trace(nearby, trace_id)

    def note_exception(self, exception: BaseException, trace_id: int, outside: int = 0) -> None:
        """Mark an exception as a run's, with its causes and members.

        `outside` is the `id` of an exception that was already being handled when the run began, and is not the run's.
        """
        for each in _relatives(exception, outside):
            self._mark(each, trace_id)
            earlier = each.__context__
            if earlier is not None and id(earlier) == outside:
                # Its message will be learnt from the run's stack traces, but it is independent.
                _remember(self._signatures, _signature(earlier, _messages_of(earlier)), None)

    def is_from_run(self, exception: BaseException, trace_id: int, is_ai_module: Callable[[str], bool]) -> bool:
        """Return whether it, a cause or a member is marked or has been in an AI library. Remember it if so."""
        found = False
        for each in _relatives(exception):
            if _MARK in vars(each) or any(map(is_ai_module, _modules_behind(each))):
                self._mark(each, trace_id)
                found = True
        if found:
            self._mark(exception, trace_id)
        return found

    def search(self, trace_id: int, messages: Sequence[str], exceptions: Sequence[BaseException]) -> QuoteSearch:
        """Prepare to search one span or log record, given its exceptions and the messages that it is to lose."""
        nearby = _all_spellings(messages).union(self._by_trace.get(trace_id, _NO_ERRORS).spellings)
        others = []
        for exception in chain.from_iterable(map(_relatives, exceptions)):
            read = self._read_by_mark.get(vars(exception).get(_MARK, 0))
            if read is None:
                others.append(exception)
            else:
                nearby |= read.spellings
        return QuoteSearch(self._starts, trace_id, nearby, lambda: self._independent_spellings(others))

    def _note_in_trace(self, spellings: set[str], trace_id: int) -> None:
        """Remember spellings for one trace. Those for which there is no more room go to the overflow."""
        now = time.monotonic()
        earlier = self._by_trace.get(trace_id, _NO_ERRORS).spellings
        if len(earlier) >= _MAX_SPELLINGS_PER_TRACE:
            self._overflow.add(earlier, trace_id)
            earlier = frozenset()
        errors = _TraceErrors(earlier | spellings, now + REMEMBERED_SECONDS)
        evicted = _remember(self._by_trace, trace_id, errors)
        if evicted is None:
            return
        oldest_trace, its_errors = evicted
        if its_errors.expiry > now:
            self._overflow.add(its_errors.spellings, oldest_trace)

    def _mark(self, exception: BaseException, trace_id: int) -> None:
        """Mark one exception as a run's, and remember its messages."""
        # The number is random because a mark survives pickling into another process.
        mark = vars(exception).setdefault(_MARK, int.from_bytes(os.urandom(6), "big"))
        read = self._read_by_mark.get(mark)
        now = time.monotonic()
        if read is None or now - read.read_at > _REREAD_SECONDS:
            messages = _messages_of(exception)
            self.note_messages(messages, trace_id)
            _remember(self._signatures, _signature(exception, messages), None)
            _remember(self._read_by_mark, mark, _ReadException(now, _all_spellings(messages)))

    def _independent_spellings(self, exceptions: Iterable[BaseException]) -> set[str]:
        """Return the spellings of those unmarked exceptions that only share their class and message with a run's."""
        found: set[str] = set()
        for exception in exceptions:
            messages = _messages_of(exception)
            if _signature(exception, messages) in self._signatures:
                found |= _all_spellings(messages)
        return found


class QuoteSearch:
    """Finds runs' errors in the texts of one span or log record."""

    def __init__(
        self, recent: RecentStarts, trace_id: int, nearby: set[str], independent: Callable[[], set[str]]
    ) -> None:
        self.cuts_stacks = False
        """Whether any stack trace counts as a quote. Its frames stay."""
        self._recent = recent
        self._nearby = nearby
        self._trace_id = trace_id
        self._find_independent = independent

    def position_in(self, text: str) -> int | None:
        """Return where the first quote in `text` begins."""
        positions = (position for position, spelling in self._quotes(text) if spelling not in self._independent)
        return min(positions, default=None)

    def cut(self, value: Any, depth: int = _MAX_DEPTH) -> Any:
        """Return `value` with each text in it cut at its first quote, or `value` itself if there is none.

        A quote may be shortened or reformatted, so its end is unknown, and the rest of the text goes with it.
        """
        if isinstance(value, BaseException):
            return value if self.position_in(str(value)) is None else OMITTED
        if isinstance(value, str):
            return self._cut_text(value)
        if depth > 0 and isinstance(value, Mapping):
            items = {key: self.cut(item, depth - 1) for key, item in value.items()}
            if any(items[key] is not item for key, item in value.items()):
                return items
        elif depth > 0 and isinstance(value, (list, tuple)):
            parts = [self.cut(item, depth - 1) for item in value]
            if any(part is not item for part, item in zip(parts, value, strict=True)):
                return parts if isinstance(value, list) else tuple(parts)
        return value

    def _cut_text(self, text: str) -> str:
        if self.cuts_stacks and "\n" in text:
            frames = values.frames_only(text)
            if frames:
                start = values.stack_start(text)
                quote = self.position_in(text)
                end = start if quote is None else min(start, quote)
                return f"{text[:end]}{OMITTED}\n{frames}"
        position = self.position_in(text)
        return text if position is None else text[:position] + OMITTED

    @functools.cached_property
    def _independent(self) -> set[str]:
        # Only worked out once there is a quote: an exception's `str` may take as long as its handler logs lines.
        return self._find_independent()

    def _quotes(self, text: str) -> Iterator[tuple[int, str]]:
        """Yield the quotes in `text`, each as its position and its spelling, in no order."""
        for spelling in self._nearby:
            position = quotes.position_of(spelling, text)
            if position is not None:
                yield position, spelling
        if self._trace_id != ANY_TRACE:
            for position, spelling in self._recent.overflow.find(text, self._trace_id):
                if quotes.is_quote_at(text, position, spelling):
                    yield position, spelling
        if time.monotonic() >= self._recent.expiry:
            return
        yield from self._recent.find(text)
        if values.PYTHON_STACK_HEADER in text or "Caused by: " in text:
            # A stack trace has its messages further down than other text is searched.
            for line in values.messages_in_stack(text)[:_MAX_MESSAGES]:
                offset = line.start(1)
                for position, spelling in self._recent.find(text[offset : offset + _SEARCHED_IN_STACK]):
                    yield offset + position, spelling


def span_messages(step: Step) -> list[str]:
    """Return the error messages that a span has recorded, in its status, its attributes and its events."""
    messages = described_messages(step.span.status.description)
    for attributes in (step.attributes, *(event.attributes for event in step.span.events)):
        if attributes and not standard.ERROR_TEXT_KEYS.isdisjoint(attributes):
            messages += recorded_messages(attributes)
    return messages


def recorded_messages(attributes: Mapping[str, Any]) -> list[str]:
    """Return the error messages among a span's, an event's or a log record's attributes, its causes' included."""
    messages = []
    for key in standard.ERROR_MESSAGE_KEYS:
        messages += described_messages(attributes.get(key))
    for key in standard.STACK_KEYS:
        messages += stack_messages(attributes.get(key))
    return messages


def stack_messages(stack: object) -> list[str]:
    """Return the first line of each message in a stack trace."""
    if not isinstance(stack, str):
        return []
    return [line[1] for line in values.messages_in_stack(stack)[:_MAX_MESSAGES]]


def described_messages(description: object) -> list[str]:
    """Return the message in a text that may be `Class: message`, a `repr` or the message alone."""
    if not description or not isinstance(description, str):
        return []
    prefix = re.match(_CLASS_PREFIX, description)
    if prefix is None:
        return [description]
    message = description[prefix.end() :]
    quote_mark = prefix[0][-1]
    if quote_mark in ("'", '"'):
        message = message.removesuffix(f"{quote_mark})")
    if prefix["name"].endswith(_CLASS_ENDINGS):
        return [message]
    # The first word may be no class, but part of the message.
    return [description, message]


def _all_spellings(messages: Iterable[str]) -> set[str]:
    """Return what to look for in the span or log record that has these messages."""
    found: set[str] = set()
    for quotable in map(quotes.quotable, messages):
        found |= quotable.anywhere | quotable.nearby
    return found


def _messages_of(exception: BaseException) -> list[str]:
    """Return the texts by which an exception may be shown, its message first."""
    messages = []
    with suppress_faults():
        # A group's members have messages of their own.
        is_group = bool(_members(exception))
        if not is_group:
            messages.append(str(exception))
        # Logging bridges show the first argument, which is not always the whole message.
        messages += [argument for argument in exception.args[:1] if isinstance(argument, str)]
        messages += map(str, getattr(exception, "__notes__", ()))
        if not is_group:
            # `repr` may show what `str` does not, such as further arguments or the fields of a dataclass.
            arguments = repr(exception).removeprefix(f"{type(exception).__name__}(").removesuffix(")")
            if arguments not in map(repr, messages):
                messages.append(arguments)
    return messages


def _signature(exception: BaseException, messages: list[str]) -> int:
    """Return a hash of an exception's class and its first message."""
    return hash((type(exception), *messages[:1]))


def _members(exception: BaseException) -> Sequence[BaseException]:
    """Return the members of an exception group. Any other exception has none."""
    # The class is known by name, for the sake of Python 3.10's backport.
    is_group = any(cls.__name__ == "BaseExceptionGroup" for cls in type(exception).__mro__)
    return getattr(exception, "exceptions", ()) if is_group else ()


def _relatives(exception: BaseException, outside: int = 0) -> list[BaseException]:
    """Return an exception with its causes, contexts and members, and theirs."""
    found = [exception]
    seen = {id(exception), outside}
    for each in found:
        for relative in (each.__cause__, each.__context__, *_members(each)):
            if relative is not None and id(relative) not in seen and len(found) < _MAX_RELATIVES:
                seen.add(id(relative))
                found.append(relative)
    return found


def _modules_behind(exception: BaseException) -> set[str]:
    """Return the modules of its class, of the code that it passed through, and of the code that is handling it."""
    modules = {type(exception).__module__}
    trace = exception.__traceback__
    if trace is not None:
        # Some instrumentations make no span current, and then only the handler's stack shows that this is a run.
        for frames in (traceback.walk_tb(trace), traceback.walk_stack(trace.tb_frame)):
            modules.update(frame.f_globals.get("__name__", "") for frame, _ in islice(frames, _MAX_FRAMES))
    return {module for module in modules if isinstance(module, str)}


def _remember(recent: OrderedDict[K, V], key: K, value: V) -> tuple[K, V] | None:
    """Make this the newest entry, and return the oldest if that had to go."""
    recent[key] = value
    with suppress(KeyError):  # Another thread has just let go of it.
        recent.move_to_end(key)
    return recent.popitem(last=False) if len(recent) > _MAX_REMEMBERED else None
