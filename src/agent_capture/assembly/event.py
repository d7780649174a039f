"""A finished run as a `CaptureEvent` whose fields are worked out when they are first read."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import fields
from operator import attrgetter
from typing import Any, Generic, TypeVar

from agent_capture.assembly import conversation, errors, input_output, metadata, signals, status
from agent_capture.assembly.call_tree import CallTree, ReadStep
from agent_capture.assembly.conversation import Context
from agent_capture.assembly.error_site import error_site
from agent_capture.assembly.metadata import Usage
from agent_capture.assembly.tools import ToolCalls
from agent_capture.core.conversation import Conversation
from agent_capture.core.event import UNSUCCESSFUL, CaptureEvent, ToolActivity
from agent_capture.core.limits import Limits
from agent_capture.core.step import Run, Step, invocation_id
from agent_capture.readers.parts import Message
from agent_capture.readers.payloads import Decoder
from agent_capture.readers.registry import Registry

T = TypeVar("T")

logger = logging.getLogger("agent_capture")
_warned: set[tuple[str, type]] = set()
_RAISE: Any = object()
_ERROR = attrgetter("error")

# What `read_together` is worth asking for, in the order in which a record needs it.
SIGNAL_FIELDS = ("_tree", "_replies", "_tools", "_tool_failures", "signals")
STRUCTURE_FIELDS = (*SIGNAL_FIELDS, "usage", "agent_name", "tool_outline", "invocation_id", "service", "release")
CONTENT_FIELDS = (*STRUCTURE_FIELDS, "input_text", "_context", "history_length", "output_text", "tool_calls")


class _Field(Generic[T]):
    """A cached property that survives a reader's exception.

    The value is then `fallback`, or what that returns for the event, and the run is marked as truncated.
    """

    def __init__(self, read: Callable[[RunEvent], T], fallback: Any, is_content: bool) -> None:
        self._read = read
        self._name = read.__name__
        self._fallback = fallback
        self._is_content = is_content

    def __get__(self, event: RunEvent, owner: type | None = None) -> T:
        if event is None:
            return self
        try:
            value = self._read(event)
        except Exception as error:
            if self._fallback is _RAISE:
                raise
            value = self._fallback(event) if callable(self._fallback) else self._fallback
            event._run.truncated = True
            self._warn_once(type(error))
        if self._is_content and event._decode.cuts:
            event._run.truncated = True
        event.__dict__[self._name] = value
        return value

    def _warn_once(self, error: type) -> None:
        if (self._name, error) not in _warned:
            _warned.add((self._name, error))
            message = "agent_capture: a run's %s could not be read (%s), so its record is incomplete"
            logger.warning(message, self._name.lstrip("_"), error.__name__)


def _lazy(fallback: Any = _RAISE, is_content: bool = False) -> Callable[[Callable[[RunEvent], T]], T]:
    """Make a method a `_Field`. To a type checker it is a plain attribute, like the field that it overrides."""

    def decorate(read: Callable[[RunEvent], T]) -> Any:
        return _Field(read, fallback, is_content)

    return decorate


class RunEvent(CaptureEvent):
    """An event that reads each field from its run when that is first asked for.

    It is made by `read_event`. A copy from `dataclasses.replace` has the plain fields only.
    """

    _run: Run
    _registry: Registry
    _decode: Decoder

    # What several fields are read from. Each field that needs one of these falls back by itself.

    @_lazy()
    def _tree(self) -> CallTree:
        return CallTree(self._run, self._registry, self._decode)

    @_lazy()
    def _replies(self) -> list[Message]:
        """What the model said in each turn. It is a field only so that `read_together` can ask for it."""
        return [turn.reply(self._decode) for turn in self._tree.turns]

    @_lazy()
    def _tools(self) -> ToolCalls:
        return ToolCalls(self._tree, has_completed=self._ending == "completed")

    @_lazy(())
    def _tool_failures(self) -> tuple[bool, ...]:
        """For each tool call, whether it has failed."""
        return tuple(map(self._tools.has_failed, self._tools.calls))

    @_lazy()
    def _context(self) -> Context:
        return conversation.read_context(self._tree, self.input_text)

    @_lazy(lambda event: "completed" if event._run.root.span.status.is_ok else "failed")
    def _ending(self) -> str:
        """The status, short of a pause deep inside the run. Most rules ask no more than this."""
        if status.is_plainly_completed(self._run, self._registry):
            return "completed"
        return status.run_ending(self._tree)

    # Structure.

    @_lazy(metadata.UNNAMED_AGENT)
    def agent_name(self) -> str:
        return metadata.agent_name(self._tree)

    @_lazy("")
    def invocation_id(self) -> str:
        return invocation_id(self._run.root)

    @_lazy(None)
    def service(self) -> str | None:
        return metadata.resource_text(self._run, "service.name")

    @_lazy(None)
    def release(self) -> str | None:
        return metadata.resource_text(self._run, "service.version")

    @_lazy(None)
    def transport(self) -> str | None:
        return metadata.transport(self._run)

    @_lazy(lambda event: event._ending)
    def status(self) -> str:
        if self._ending == "completed" and status.is_paused(self._tree):
            return "interrupted"
        return self._ending

    @_lazy(None)
    def error_type(self) -> str | None:
        for reader, step in self._failed_spans():
            name = errors.error_type(reader, step)
            if name:
                return name
        return None

    @_lazy(None)
    def error_site(self) -> str | None:
        """Where the run's own error was raised, or in a run that has none, that of its first failed tool call."""
        spans = self._failed_spans()
        if not spans and self._tree.stopped:
            failed = (self._tree.failed_span(tool) for tool in self._tree.tools)
            spans = list(filter(None, failed))[:1]
        for _, step in spans:
            site = error_site(step, self._registry)
            if site:
                return site
        return None

    @_lazy(None)
    def finish_reason(self) -> str | None:
        return status.last_finish_reason(self._tree)

    @_lazy(())
    def tool_outline(self) -> tuple[ToolActivity, ...]:
        """The tool calls without their arguments and results."""
        return tuple(map(self._tools.outline, self._tools.calls, self._tool_failures))

    @_lazy(())
    def signals(self) -> tuple[str, ...]:
        found = []
        if self.tool_error:
            found.append("tool_error")
        # Naming the calls is left out where there are too few for a loop.
        call_count = len(self._tool_failures)
        if call_count >= signals.LOOP_LENGTH and signals.has_tool_loop(self._tools, self.tool_outline):
            found.append("tool_loop")
        if self.finish_reason == "length":
            found.append("cut_answer")
        if self.status == "completed" and signals.has_empty_answer(self._tree, self._tools):
            found.append("empty_answer")
        if self.finish_reason == "content_filter" or signals.is_refused(self._tree):
            found.append("refusal")
        return tuple(found)

    @_lazy(Usage(0, 0, None, None))
    def usage(self) -> Usage:
        return metadata.usage(self._tree)

    @property
    def steps(self) -> Sequence[Step]:
        """The run's spans, unguarded and in start order, for a record field that is read from them."""
        return self._tree.steps

    def labels(self, keys: Iterable[str]) -> dict[str, Any]:
        """Return the run's scalar values for these attribute or metadata keys."""
        return metadata.labels(self._tree, keys)

    # What only a rule or a redactor sees.

    @_lazy("")
    def user_id(self) -> str:
        return metadata.find_id(self._tree, self._registry.user_keys)

    @_lazy("")
    def session_id(self) -> str:
        return metadata.find_id(self._tree, self._registry.session_keys)

    @_lazy(lambda event: {})
    def metadata(self) -> dict[str, Any]:
        return metadata.metadata(self._tree, self.usage, self.error_message)

    @_lazy("")
    def error_message(self) -> str:
        messages = (errors.error_message(step) for _, step in self._failed_spans())
        return next(filter(None, messages), "")

    @_lazy("", is_content=True)
    def input_text(self) -> str:
        return input_output.input_text(self._tree)

    @_lazy("", is_content=True)
    def output_text(self) -> str:
        if self.status != "completed":
            return ""
        return input_output.output_text(self._tree, self._tools)

    @_lazy(lambda event: event.tool_outline, is_content=True)
    def tool_calls(self) -> tuple[ToolActivity, ...]:
        return tuple(map(self._tools.whole, self._tools.calls))

    @_lazy(None)
    def history_length(self) -> int | None:
        return conversation.history_length(self._tree, self._context)

    @_lazy(None, is_content=True)
    def conversation(self) -> Conversation | None:
        return conversation.read_conversation(self._tree, self._context, self._tools)

    @_lazy(True)
    def has_content(self) -> bool:
        """Whether the instrumentation has recorded any content at all."""
        if self.input_text or self.output_text:
            return True
        return any(call.arguments or call.result for call in self.tool_calls if not call.error)

    # These use `status` and `tool_calls` where those are at hand, and otherwise read less than they would.

    @property
    def failed(self) -> bool:
        return (self.__dict__.get("status") or self._ending) == "failed"

    @property
    def unsuccessful(self) -> bool:
        return (self.__dict__.get("status") or self._ending) in UNSUCCESSFUL

    @property
    def tool_error(self) -> bool:
        calls = self.__dict__.get("tool_calls")
        if calls is None:
            return any(self._tool_failures)
        return any(map(_ERROR, calls))

    def _failed_spans(self) -> list[ReadStep]:
        if self._ending not in ("failed", "abandoned"):
            return []
        return list(status.failed_spans(self._tree))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, CaptureEvent):
            return NotImplemented
        return _values(self) == _values(other)

    def __repr__(self) -> str:
        return repr(CaptureEvent(*_values(self)))

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies and pickles are plain events, which hold no spans."""
        return CaptureEvent, _values(self)


def _values(event: CaptureEvent) -> tuple[Any, ...]:
    return tuple(getattr(event, field.name) for field in fields(CaptureEvent))


def read_event(run: Run, limits: Limits, registry: Registry) -> RunEvent:
    """Return the event of a finished run. Nothing is read yet."""
    event = object.__new__(RunEvent)
    event.__dict__.update(_run=run, _registry=registry, _decode=Decoder(limits, run.root.length_limit))
    return event


def read_together(events: Sequence[RunEvent], names: Iterable[str]) -> None:
    """Work out these fields of several events, one field at a time.

    That keeps the CPU's caches warm, and takes a quarter less than doing all of them for one event after another.
    """
    for name in names:
        # Whatever needs a field that could not be read meets the fault again, and falls back.
        with suppress(Exception):
            for event in events:
                getattr(event, name)
