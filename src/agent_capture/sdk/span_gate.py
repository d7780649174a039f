"""The gate between a TracerProvider's spans and all of its processors.

The SDK cannot remove anything from a span, so the gate replaces the hooks of the provider's multi-processor. It gives
the original content to the tracker, and an edited span to the processors. All of it runs on the application's thread.
"""

from __future__ import annotations

import copy
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from opentelemetry.context import Context
from opentelemetry.sdk.trace import SpanProcessor
from opentelemetry.trace import StatusCode

from agent_capture.guard.edits import SpanEdit
from agent_capture.guard.keys import AI, INSIDE_AI, NEAR_AI, OTHER, PERHAPS_AI, Row
from agent_capture.guard.run_errors import described_messages
from agent_capture.sdk import spans
from agent_capture.sdk.positions import POSITIONS, Position
from agent_capture.sdk.spans import GATE_ATTRIBUTE
from agent_capture.sdk.trusted import HOOKS, recipients_of

if TYPE_CHECKING:
    from agent_capture.sdk.engine import Engine

# A flattened conversation passes the SDK's 128 attributes, which would cost the span its kind or its answer.
# Any span may yet get one, so the team's limit is applied only at the end.
_LIFTED_ATTRIBUTE_LIMIT = 20_000
# An open span keeps its latest exceptions under this name, as it may turn out to be AI telemetry only at its end.
_EXCEPTIONS_ATTRIBUTE = "_agent_capture_exceptions"
_MAX_EXCEPTIONS = 8
_ERROR = StatusCode.ERROR


class EngineProcessor(SpanProcessor):
    """A span processor that stands for an engine. A gate takes it out of the provider's list, and serves the engine."""

    engine: Engine


def gate_of(multi: Any) -> SpanGate | None:
    """Return the gate on a multi-processor. One is put there now if an engine was added as an ordinary processor."""
    gate: SpanGate | None = getattr(multi, GATE_ATTRIBUTE, None)
    if gate is not None:
        gate.refresh()
        return gate
    for processor in getattr(multi, "_span_processors", ()):
        if isinstance(processor, EngineProcessor):
            return SpanGate(multi, processor.engine)
    return None


def open_gate(multi: Any, engine: Engine) -> SpanGate:
    """Make this multi-processor's gate serve `engine`."""
    gate = gate_of(multi) or SpanGate(multi, engine)
    gate.serve(engine)
    return gate


class SpanGate:
    """Stands in for the hooks of one multi-processor. It raises nothing, and what it cannot guard is exported bare."""

    def __init__(self, multi: Any, engine: Engine) -> None:
        self.engine = engine
        self._multi = multi
        self._hooks = {hook: getattr(multi, hook, None) for hook in HOOKS}
        self._flush, self._shutdown = multi.force_flush, multi.shutdown
        self._lifted_limits: Any = None
        self._attribute_limit: int | None = None
        self._max_edited_in_place = 0
        """The fast path takes spans with fewer attributes than this. With 0 it takes none."""
        if not hasattr(multi, "_span_processors"):
            # A team's own multi-processor does not list its members. One unknown member stands for them.
            multi._span_processors = (object(),)
        engine.gate_opened(self)
        self.refresh()
        multi.on_start, multi.on_end = self.on_start, self.on_end
        multi.force_flush, multi.shutdown = self.force_flush, self.shutdown
        setattr(multi, GATE_ATTRIBUTE, self)

    def serve(self, engine: Engine) -> None:
        """Hand this provider over to another set-up."""
        if engine is not self.engine:
            previous, self.engine = self.engine, engine
            engine.gate_opened(self)
            previous.gate_left(self)
            self.refresh()

    def refresh(self) -> None:
        """Work out who is to see what. Called when the provider's processors or the settings have changed."""
        processors = self._multi._span_processors
        engines = [each.engine for each in processors if isinstance(each, EngineProcessor)]
        if engines:
            processors = tuple(each for each in processors if not isinstance(each, EngineProcessor))
            self._multi._span_processors = processors
            self.serve(engines[-1])
        self._recipients = recipients_of(processors, self._hooks, self.engine.settings.trusted_processors)
        self._processors = processors
        has_trusted = self._recipients.trusted is not None
        self._max_edited_in_place = 0 if has_trusted else self._max_without_drops()
        self._has_start_listeners = has_trusted or self._recipients.on_start is not None
        has_listeners = has_trusted or self._recipients.on_ending is not None
        # Otherwise a built-in function stands in, which does nothing at a tenth of the cost of ours.
        self._multi._on_ending = self.on_ending if has_listeners else id

    def trusts(self, class_name: str) -> bool:
        """Return whether a processor of this class gets the original spans."""
        trusted = getattr(self._recipients.trusted, "_span_processors", ())
        return any(type(processor).__name__ == class_name for processor in trusted)

    def lift(self, limits: Any) -> Any:
        """Return what a tracer is to use in place of the provider's `SpanLimits`."""
        if self._lifted_limits is None:
            limit = self._attribute_limit = limits.max_span_attributes
            self._lifted_limits = copy.copy(limits)
            self._lifted_limits.max_span_attributes = limit and max(limit, _LIFTED_ATTRIBUTE_LIMIT)
            self.refresh()
        return self._lifted_limits

    def _max_without_drops(self) -> int:
        """Return below how many attributes a span that shows no event or link is sure to have lost nothing."""
        limits = self._lifted_limits
        if limits is None or 0 in (limits.max_events, limits.max_links):
            return 0
        return sys.maxsize if self._attribute_limit is None else self._attribute_limit

    # The multi-processor's hooks

    def on_start(self, span: Any, parent_context: Context | None = None) -> None:
        if self._multi._span_processors is not self._processors:
            self.refresh()
        try:
            is_done = self.engine.fast_path.start(span, parent_context)
        except Exception as error:
            self.engine.fault("internal_error", error)
            is_done = False
        if not is_done:
            self._start(span, parent_context)
        if self._has_start_listeners:
            self._show_start(span, parent_context)

    def on_ending(self, span: Any) -> None:
        recipients = self._recipients
        if recipients.trusted is not None:
            recipients.trusted._on_ending(span)
        if recipients.on_ending is not None:
            self._show_open(span, partial(recipients.on_ending, span))

    def on_end(self, span: Any) -> None:
        if self._multi._span_processors is not self._processors:
            self.refresh()
        fault = None
        try:
            is_edited = self.engine.fast_path.end(span, self._max_edited_in_place)
        except Exception as error:
            is_edited, fault = False, error
        if is_edited:
            self._recipients.on_end(span)
        else:
            self._show_end(span)
        # Last, as it raises a signal handler's exception again, and the span has to be through by then.
        if fault is not None:
            self.engine.fault("internal_error", fault)

    def force_flush(self, timeout_millis: float = 30_000) -> bool:
        # Ours runs meanwhile, so that a slow rule takes no time from the other processors.
        deadline = time.monotonic() + timeout_millis / 1000
        wait = self.engine.begin_flush()
        others_flushed = self._flush(timeout_millis) is not False
        return wait(deadline - time.monotonic()) and others_flushed

    def shutdown(self, *args: Any, **kwargs: Any) -> None:
        self.engine.gate_closed(self)
        self._shutdown(*args, **kwargs)

    # Open spans

    def on_exception(self, span: Any, exception: BaseException) -> None:
        """Take note of an exception that a span records. It may be logged before the span ends."""
        engine = self.engine
        try:
            position = POSITIONS.of(span, engine)
            if position.current_row() <= PERHAPS_AI:
                engine.guard.errors.note_exception(exception, span._context.trace_id, position.handling_before_run())
            elif span.is_recording():
                earlier = getattr(span, _EXCEPTIONS_ATTRIBUTE, ())[1 - _MAX_EXCEPTIONS :]
                setattr(span, _EXCEPTIONS_ATTRIBUTE, (*earlier, exception))
            engine.tracker.note_exception(span, exception)
        except Exception as error:
            engine.fault("guard_error", error)

    def on_status_text(self, span: Any) -> None:
        """Take note of a span's status description. That too may be logged before the span ends."""
        try:
            if POSITIONS.of(span, self.engine).current_row() <= PERHAPS_AI:
                self.engine.guard.errors.note_messages(
                    described_messages(span._status.description), span._context.trace_id
                )
        except Exception as error:
            self.engine.fault("guard_error", error)

    def guarded_copy(self, span: Any, at_least: Row = OTHER) -> Any:
        """Return a live span as it may be seen now: itself or a copy. It is guarded at least as that row is."""
        try:
            position = POSITIONS.of(span, self.engine)
            edit = self._edit(span, position, min(position.current_row(), at_least))
            return span if edit is None else spans.edited(span, edit)
        except Exception as error:
            self.engine.fault("guard_error", error)
            return spans.bare(span)

    def _show_start(self, span: Any, parent_context: Context | None) -> None:
        """Tell the processors that a span has started: the trusted ones of the original, and the rest of it guarded."""
        recipients = self._recipients
        if recipients.trusted is not None:
            recipients.trusted.on_start(span, parent_context=parent_context)
        if recipients.on_start is not None:
            self._show_open(span, partial(recipients.on_start, span, parent_context=parent_context))

    def _show_end(self, span: Any) -> None:
        """Track and guard an ended span the general way, and hand it to the processors."""
        recipients = self._recipients
        recipients.on_end(self._end(span))
        if recipients.trusted is not None:
            recipients.trusted.on_end(span)

    def _show_open(self, span: Any, hook: Callable[[], None]) -> None:
        """Call a hook that gets the live span, to which it may write."""
        guarded = self.guarded_copy(span)
        if guarded is span:
            hook()
            return
        with spans.disguised(span, guarded):
            hook()

    # The guard

    def _start(self, span: Any, parent_context: Context | None) -> None:
        """Give a span its position, and give it to the tracker."""
        engine = self.engine
        try:
            engine.tracker.start(span, parent_context, POSITIONS.start(span, parent_context, engine))
        except Exception as error:
            engine.fault("guard_error", error)

    def _end(self, span: Any) -> Any:
        """Give an ended span to the tracker, and return it as it may be exported."""
        engine, row = self.engine, OTHER
        try:
            position, row = POSITIONS.end(span, engine)
            exported = self._exported(span, position, row)
        except Exception as error:
            engine.fault("guard_error", error)
            exported = spans.bare(span)
        finally:
            # Also if the guard was interrupted, or the run would stay open until its time-out.
            try:
                engine.tracker.end(span, row is AI)
            except Exception as error:
                engine.fault("internal_error", error)
        return exported

    def _exported(self, span: Any, position: Position, row: Row) -> Any:
        """Return an ended span with the guard's changes, and within the team's own limit on attributes."""
        guard, attributes, limit = self.engine.guard, span._attributes._dict, self._attribute_limit
        # Most spans have no event, link or error. Deciding those from their keys takes 3 µs, not 15.
        has_error = span._status._status_code is _ERROR or sys.exc_info()[0] is not None
        if not (has_error or span._events._dq or span._links._dq):
            if row is AI:
                precedent = guard.ai_spans.precedent(span._instrumentation_scope._name, span._name, attributes)
                if precedent is not None:
                    return spans.edited(span, precedent.edit, limit)
            elif row >= NEAR_AI and guard.passes_whole(attributes, span._context[0]):
                return spans.within_limit(span, limit)
        edit = self._edit(span, position, row)
        # An exception refers to its frames, and those to the span.
        getattr(position.span(), "__dict__", {}).pop(_EXCEPTIONS_ATTRIBUTE, None)
        return spans.within_limit(span, limit) if edit is None else spans.edited(span, edit, limit)

    def _edit(self, span: Any, position: Position, row: Row) -> SpanEdit | None:
        """Return the guard's changes to a span, if any. The exceptions of an AI span are noted as a run's."""
        guard = self.engine.guard
        exceptions: Sequence[BaseException] = getattr(position.span(), _EXCEPTIONS_ATTRIBUTE, ())
        passing = sys.exc_info()[1]
        if passing is not None and id(passing) != position.handling and (row <= PERHAPS_AI or not span.status.is_ok):
            exceptions = (*exceptions, passing)
        if row <= PERHAPS_AI:
            for exception in exceptions:
                guard.errors.note_exception(exception, span._context.trace_id, position.handling_before_run())
        enclosing = position.enclosing_attributes() if row is INSIDE_AI else ()
        return guard.edit_span(spans.step_of(span), row, enclosing, exceptions)
