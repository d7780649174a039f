"""The gate between a TracerProvider's spans and all of its processors.

The SDK cannot remove anything from a span, so this replaces the hooks of the provider's multi-processor. It runs on
the application's thread for every span: the common cases are written out flat.
"""

from __future__ import annotations

import copy
import math
import time
from collections.abc import Callable
from functools import partial
from sys import exc_info
from typing import TYPE_CHECKING, Any

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor
from opentelemetry.trace import SpanKind, StatusCode

from agent_capture.core.step import Step
from agent_capture.guard import errors
from agent_capture.sdk import spans
from agent_capture.sdk.audience import HOOKS, audience_of
from agent_capture.sdk.spans import GATE_ATTRIBUTE, RUN_NAMES

if TYPE_CHECKING:
    from agent_capture.sdk.engine import Engine

# A flattened conversation passes the SDK's 128 attributes, which would cost the span its kind or its answer.
# Any span may yet get one, so the team's limit is applied only at the end.
_LIFTED_ATTRIBUTE_LIMIT = 20_000
_ERROR = StatusCode.ERROR


class EngineProcessor(SpanProcessor):
    """A span processor that stands for an engine. A gate takes it out of the provider's list, and serves the engine."""

    engine: Engine


def gate_of(multi: Any) -> SpanGate | None:
    """The gate on a multi-processor. One is put there now if a host was added as an ordinary processor."""
    gate: SpanGate | None = getattr(multi, GATE_ATTRIBUTE, None)
    if gate is not None:
        gate.refresh()
        return gate
    for processor in getattr(multi, "_span_processors", ()):
        if isinstance(processor, EngineProcessor):
            return SpanGate(multi, processor.engine)
    return None


def open_gate(multi: Any, host: Engine) -> SpanGate:
    gate = gate_of(multi) or SpanGate(multi, host)
    gate.serve(host)
    return gate


class SpanGate:
    def __init__(self, multi: Any, host: Engine) -> None:
        self.host = host
        self._multi = multi
        self._hooks = {hook: getattr(multi, hook, None) for hook in HOOKS}
        self._flush, self._shutdown = multi.force_flush, multi.shutdown
        self._lifted: Any = None
        self._attribute_limit: int | None = None
        self._plain_attributes: float = 0
        if not hasattr(multi, "_span_processors"):
            # A team's own multi-processor does not list its members. One unknown member stands for them.
            multi._span_processors = (object(),)
        host.gate_opened(self)
        self.refresh()
        multi.on_start = self.on_start
        multi.force_flush, multi.shutdown = self.force_flush, self.shutdown
        setattr(multi, GATE_ATTRIBUTE, self)

    def serve(self, host: Engine) -> None:
        if host is not self.host:
            previous, self.host = self.host, host
            host.gate_opened(self)
            previous.gate_left(self)
            self.refresh()

    def refresh(self) -> None:
        """Work out who is to see what. Called when the provider's processors or the settings have changed."""
        processors = self._multi._span_processors
        if hosts := [processor.engine for processor in processors if isinstance(processor, EngineProcessor)]:
            processors = self._multi._span_processors = tuple(
                p for p in processors if not isinstance(p, EngineProcessor)
            )
            self.serve(hosts[-1])
        self._start, self._ending, self._end, self._trusted = audience_of(processors, self._hooks, self.host.trusted)
        self._multi.on_end = self.on_end_with_trusted if self._trusted else self.on_end
        # `id` is a no-op that costs no Python call.
        self._multi._on_ending = self.on_ending if self._trusted or self._ending else id
        self._processors = processors

    def lifted(self, limits: Any) -> Any:
        """What a tracer is to use in place of the provider's `SpanLimits`."""
        if limits is self._lifted:
            return limits
        limit = self._attribute_limit = limits.max_span_attributes
        # How many attributes a span can have and still have no drop to report.
        self._plain_attributes = -1 if 0 in (limits.max_events, limits.max_links) else limit or math.inf
        if self._lifted is None:
            self._lifted = copy.copy(limits)
            self._lifted.max_span_attributes = limit and max(limit, _LIFTED_ATTRIBUTE_LIMIT)
        return self._lifted

    def on_start(self, span: Any, parent_context: Context | None = None) -> None:
        if self._multi._span_processors is not self._processors:
            self.refresh()
        host = self.host
        try:
            store, scope = span._attributes, span._instrumentation_scope._name
            is_ai = host.policy.shapes[tuple(store._dict)].is_ai or host.policy.scopes[scope].is_ai
            guarded = is_ai or span._name.startswith(RUN_NAMES)
            host.tracker.start(span, parent_context, is_ai)
        except Exception as error:
            guarded = True
            host.fault("guard_error", error)
        if self._start is not None:
            self._show_start(span, parent_context, guarded)

    def _show_start(self, span: Any, parent_context: Context | None, guarded: bool) -> None:
        if self._trusted is not None:
            self._trusted.on_start(span, parent_context=parent_context)
        start = partial(self._start, span, parent_context=parent_context)
        if guarded:
            self._show_guarded(span, start)
        else:
            start()

    def on_ending(self, span: Any) -> None:
        if self._trusted is not None:
            self._trusted._on_ending(span)
        if self._ending is not None:
            self._show_guarded(span, lambda: self._ending(span))

    def on_end_with_trusted(self, span: Any) -> None:
        trusted = self._trusted
        self.on_end(spans.snapshot(span))
        trusted.on_end(span)

    def on_end(self, span: Any) -> None:
        if self._multi._span_processors is not self._processors:
            self.refresh()
        host = self.host
        try:
            # The SDK makes a new ReadableSpan for this call, so it can be rewritten in place.
            if type(span) is not ReadableSpan:
                span = spans.snapshot(span)
            original, span = span, spans.snapshot(span)
            self._finish(original, span)
        except Exception as error:
            host.fault("guard_error", error)
            span = spans.bare(span)
            self._finish_bare(span)
        self._end(span)

    def on_error(self, span: Any, exception: BaseException | None) -> None:
        """An open span records an error, which may be logged before the span ends."""
        try:
            if exception is not None:
                self.host.tracker.note_exception(span, exception)
            if spans.is_ai(span, self.host.policy):
                texts = errors.exception_texts(exception) or errors.description_texts(span._status.description)
                self.host.known_errors.remember(texts)
        except Exception as error:
            self.host.fault("guard_error", error)

    def force_flush(self, timeout_millis: float = 30_000) -> bool:
        # Ours runs meanwhile, so that a slow rule takes no time from the other processors.
        deadline = time.monotonic() + timeout_millis / 1000
        wait = self.host.begin_flush()
        others_flushed = self._flush(timeout_millis) is not False
        return wait(deadline - time.monotonic()) and others_flushed

    def shutdown(self, *args: Any, **kwargs: Any) -> None:
        self.host.gate_closed(self)
        self._shutdown(*args, **kwargs)

    def _finish(self, original: Any, span: Any) -> None:
        tracker, key = self.host.tracker, span._context[:2]
        step = tracker.find(key)
        is_ai = (step is not None and step.is_ai) or spans.is_ai(span, self.host.policy)
        raised = exc_info()[1]
        if step is not None and id(raised) == step.handling:
            raised = None
        self._guard(span, step, is_ai, tracker.is_ordinary(key), raised)
        if not is_ai and self._attribute_limit is not None and len(span._attributes or ()) > self._attribute_limit:
            attributes = spans.attribute_dict(span._attributes)
            span._attributes = spans.bounded(attributes, span.dropped_attributes, self._attribute_limit)
        tracker.end(original, is_ai)

    def _guard(
        self, span: Any, step: Step | None, is_ai: bool, known_ordinary: bool, raised: BaseException | None
    ) -> int:
        """Rewrite a span for export. Returns the bytes of content that were taken out."""
        known = self.host.known_errors
        texts = spans.error_texts(span)
        errored = bool(texts) or span._status.status_code is _ERROR
        if errored or is_ai:
            texts += errors.exception_texts(raised)
        if is_ai:
            if texts:
                known.remember(texts)
            return spans.strip(span, step or spans.new_step(span, True), self.host.policy, self._attribute_limit)
        if not known_ordinary:
            # It encloses an AI span, or we have lost sight of it and it may.
            if errored or known:
                known.remember(texts)
                spans.strip_error(span, texts, [known])
        elif errored and span.kind is not SpanKind.CLIENT and any(map(known.begins, texts)):
            spans.strip_error(span, texts, [known])
        return 0

    def _finish_bare(self, span: Any) -> None:
        """Let the run go on without this span's content."""
        try:
            self.host.tracker.end(span, False)
        except Exception as error:
            self.host.fault("guard_error", error)

    def _show_guarded(self, span: Any, hook: Callable[[], None]) -> None:
        """Call a hook that gets the live span: Logfire, for one, exports from `on_start`."""
        try:
            key, tracker = span._context[:2], self.host.tracker
            step = tracker.find(key)
            is_ai = span._name.startswith(RUN_NAMES) or spans.is_ai(span, self.host.policy)
            known_ordinary = tracker.is_ordinary(key)
            untouched = known_ordinary and not is_ai and span._status.status_code is not _ERROR
            if not untouched:
                guarded = spans.snapshot(span)
                self._guard(guarded, step, is_ai, known_ordinary, None)
        except Exception as error:
            self.host.fault("guard_error", error)
            untouched, guarded = False, spans.bare(span)
        if untouched:
            hook()
        else:
            with spans.disguised(span, guarded):
                hook()
