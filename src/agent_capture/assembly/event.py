"""A finished run as a `CaptureEvent` whose fields are worked out when they are first read."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import fields
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from agent_capture.assembly import endings, outcomes
from agent_capture.assembly import input_output as texts
from agent_capture.assembly import metadata as facts
from agent_capture.assembly.call_tree import Outline
from agent_capture.assembly.metadata import Usage
from agent_capture.assembly.tools import ToolReader
from agent_capture.core.event import CaptureEvent, ToolActivity
from agent_capture.core.json_values import clean_text
from agent_capture.core.limits import Limits
from agent_capture.core.step import Run
from agent_capture.readers import registry
from agent_capture.readers.base import Reader
from agent_capture.readers.payloads import Decoder

T = TypeVar("T")

_warned: set[tuple[str, type]] = set()


class _Lazy(Generic[T]):
    """A cached property. If a reader raises, the field is `fallback` and the record is marked as truncated."""

    def __init__(self, read: Callable[[RunEvent], T], fallback: Callable[[RunEvent], T] | None = None) -> None:
        self._read = read
        self._fallback = fallback

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, event: RunEvent, owner: type | None = None) -> T:
        if event is None:
            return self
        try:
            value = self._read(event)
        except Exception as error:
            if self._fallback is None:
                raise
            value = self._fallback(event)
            event._run.truncated = True
            _warn_once(self._name, type(error))
        if event._decode.cuts:
            event._run.truncated = True
        event.__dict__[self._name] = value
        return value


def _warn_once(field: str, error: type) -> None:
    if (field, error) not in _warned:
        _warned.add((field, error))
        logging.getLogger("agent_capture").warning(
            "agent_capture: a run's %s could not be read (%s), so its record is incomplete",
            field.lstrip("_"),
            error.__name__,
        )


def _invocation_id(event: RunEvent) -> str:
    root = event._run.root
    return f"{root.span.context.trace_id.to_bytes(16, 'big').hex()}-{root.span_id.to_bytes(8, 'big').hex()}"


def _ending(event: RunEvent) -> str:
    """The status, short of a pause deep inside the run. Most rules ask no more than this."""
    run = event._run
    if run.abandoned:
        return "abandoned"
    reader = event._reader
    ending = outcomes.step_ending(reader, run.root)
    if ending == "completed" and endings.may_hide_ending(reader, run.root):
        return endings.hidden_ending(event._outline, event._decode)
    if ending == "cancelled" and endings.was_closed_after_answer(event._outline, event._decode):
        return "completed"
    return ending


def _status(event: RunEvent) -> str:
    paused = event._ending == "completed" and endings.is_paused(event._outline, event._decode)
    return "interrupted" if paused else event._ending


def _error_type(event: RunEvent) -> str | None:
    if event._ending not in ("failed", "abandoned"):
        return None
    return next(filter(None, map(outcomes.error_type, endings.culprits(event._outline))), None)


def _error_message(event: RunEvent) -> str:
    if event._ending not in ("failed", "abandoned"):
        return ""
    return next(filter(None, map(outcomes.error_message, endings.culprits(event._outline))), "")


def _output_text(event: RunEvent) -> str:
    return texts.output_text(event._outline, event._decode) if event.status == "completed" else ""


def _tool_outline(event: RunEvent) -> tuple[ToolActivity, ...]:
    return ToolReader(event._outline, event._decode, whole=False).calls()


def _has_content(event: RunEvent) -> bool:
    values = (value for call in event.tool_calls if not call.error for value in (call.arguments, call.result))
    return bool(event.input_text or event.output_text or any(values))


def _empty(event: RunEvent) -> str:
    return ""


def _none(event: RunEvent) -> None:
    return None


class RunEvent(CaptureEvent):
    """Made by `read_event`. A copy from `dataclasses.replace` has the plain fields only."""

    _run: Run
    _reader: Reader
    _decode: Decoder

    _outline = _Lazy(lambda event: Outline(event._run, event._reader))
    """There is no stand-in for it, so each field that needs it falls back by itself."""
    _ending = _Lazy(_ending, lambda event: "completed" if event._run.root.span.status.is_ok else "failed")
    tool_outline = _Lazy(_tool_outline, lambda event: ())
    """The tool calls with their names and error flags alone."""
    usage = _Lazy(lambda event: facts.usage(event._run, event._outline), lambda event: Usage(0, 0, None, None))
    error_message = _Lazy(_error_message, _empty)
    has_content = _Lazy(_has_content, lambda event: True)

    if not TYPE_CHECKING:
        agent_name = _Lazy(lambda event: clean_text(facts.agent_name(event._outline)), lambda event: "agent")
        invocation_id = _Lazy(_invocation_id, _empty)
        session_id = _Lazy(lambda e: facts.find_id(e._run, e._outline, registry.registered().session_keys), _empty)
        user_id = _Lazy(lambda e: facts.find_id(e._run, e._outline, registry.registered().user_keys), _empty)
        transport = _Lazy(lambda event: facts.transport(event._run), _none)
        status = _Lazy(_status, lambda event: event._ending)
        input_text = _Lazy(lambda event: texts.input_text(event._outline, event._decode), _empty)
        output_text = _Lazy(_output_text, _empty)
        tool_calls = _Lazy(lambda e: ToolReader(e._outline, e._decode, whole=True).calls(), lambda e: e.tool_outline)
        error_type = _Lazy(_error_type, _none)
        metadata = _Lazy(lambda event: facts.metadata(event._outline, event.usage, event.error_message), lambda e: {})

    @property
    def failed(self) -> bool:
        return (self.__dict__.get("status") or self._ending) == "failed"

    @property
    def tool_error(self) -> bool:
        calls = self.tool_calls if "tool_calls" in self.__dict__ else self.tool_outline
        return any(call.error for call in calls)

    def __eq__(self, other: object) -> bool:
        return _values(self) == _values(other) if isinstance(other, CaptureEvent) else NotImplemented

    def __repr__(self) -> str:
        return repr(CaptureEvent(*_values(self)))

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies and pickles are plain events, which hold no spans."""
        return CaptureEvent, _values(self)


def _values(event: CaptureEvent) -> tuple[Any, ...]:
    return tuple(getattr(event, field.name) for field in fields(CaptureEvent))


def read_event(run: Run, limits: Limits, readers: registry.Registry | None = None) -> RunEvent:
    event = object.__new__(RunEvent)
    state = event.__dict__
    state["_run"] = run
    state["_reader"] = (readers or registry.registered()).reader_for(run.root)
    state["_decode"] = Decoder(limits, run.root.length_limit)
    return event
