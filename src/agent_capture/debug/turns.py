"""Turns each successful model call into one pair of events: from the wire where the tap saw it, else from its span."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, cast

from opentelemetry import trace

from agent_capture import lifecycle
from agent_capture.assembly.turns import has_completed, turn_content
from agent_capture.background import inside_capture
from agent_capture.core.debug import DebugCapture, DebugRequest, DebugResponse
from agent_capture.core.span import SpanKey
from agent_capture.core.step import Step, invocation_id
from agent_capture.debug import tap
from agent_capture.debug.bodies import bounded, is_cut, recorded_reply
from agent_capture.debug.exchange import Exchange, ExchangePool, Origin, Outcome
from agent_capture.debug.sinks import QueuedSink
from agent_capture.debug.span_links import SpanLinks, TurnKey, is_agent, is_model_call
from agent_capture.interrupts import reraise_interrupt
from agent_capture.pipeline.counters import Counters, logger
from agent_capture.readers.base import tokens_of
from agent_capture.readers.registry import registered
from agent_capture.sdk.groups import TrackedStep
from agent_capture.terminal import one_line

# Shorter response ids are counters, which local model servers repeat.
_MIN_UNIQUE_ID_LENGTH = 16


class TurnTracker:
    """Gives a sink each turn: as its reply ends if the current span says whose it is, and else as its span ends."""

    def __init__(self, sink: DebugCapture, counters: Counters, nearest_step: Callable[[SpanKey], Step | None]) -> None:
        self._sink = sink
        self._counters = counters
        self._nearest_step = nearest_step
        self._is_closed = False
        self._reset()
        lifecycle.on_fork(self._reset)
        destination = f"the sink {type(sink).__name__}"
        if isinstance(sink, QueuedSink):
            sink.attach(counters)
            destination = sink.destination
        tap.listen(self._request_sent)
        logger.warning(
            "agent_capture: debug capture is on: raw, unredacted prompts and answers go to %s", one_line(destination)
        )

    def step_started(self, step: TrackedStep) -> None:
        self._links.started(step)

    def step_ended(self, step: TrackedStep) -> None:
        self._links.ended(step)
        if is_model_call(step) and not inside_capture.get():
            self._model_span_ended(step)

    def open_step(self, key: SpanKey) -> TrackedStep | None:
        """Return the step of a span that is still open, also after its run has ended."""
        return self._links.open_steps.get(key)

    def force_flush(self, timeout_seconds: float) -> bool:
        """Wait for a built-in sink to write what it has. Return whether it did so in time."""
        if isinstance(self._sink, QueuedSink):
            return self._sink.force_flush(timeout_seconds * 1000)
        return True

    def close(self) -> None:
        self._is_closed = True
        tap.stop_listening(self._request_sent)
        self._pool.clear()
        if isinstance(self._sink, QueuedSink):
            self._sink.detach(self._counters)

    def _reset(self) -> None:
        self._links = SpanLinks(self._nearest_step)
        self._pool = ExchangePool(self._counters)

    def _request_sent(self, body: bytes) -> Exchange | None:
        """Return the exchange for the tap to write to, or None if this request can belong to none of our spans."""
        span = trace.get_current_span()
        if inside_capture.get() or not (self._links.open_steps or span.is_recording()):
            return None
        context, owner = span.get_span_context(), self._links.around(span)
        origin = Origin(context.trace_id, context.span_id, _id_of(owner), _id_of(self._links.latest()))
        exchange = self._pool.admit(body, origin)
        if owner is not None and self._calls_model_itself(owner):
            exchange.when_ended(partial(self._reply_ended, exchange, owner))
        return exchange

    def _calls_model_itself(self, step: Step) -> bool:
        """Return whether a request sent under this span is the span's own model call."""
        # An agent with nothing open below it makes its own, through a client that no instrumentation traces.
        return is_model_call(step) or (is_agent(step) and not self._links.notes(step).open_children)

    def _reply_ended(self, exchange: Exchange, owner: Step) -> None:
        """Deliver an exchange if its reply is complete. This runs inside the application's HTTP client."""
        try:
            if exchange.read().outcome is Outcome.COMPLETE:
                self._deliver_wire(exchange, owner)
        except Exception as error:
            reraise_interrupt(error)
            self._counters.problem("debug_error", type(error).__name__)

    def _model_span_ended(self, step: Step) -> None:
        """Deliver a model span's turn: from its exchanges, or else from the span itself."""
        notes = self._links.notes(step)
        exchanges = self._pool.sent_under(step)
        if not exchanges and not notes.is_served:
            exchanges = self._sent_beside(step)
        outcomes = {exchange.read().outcome for exchange in exchanges}
        for exchange in exchanges:
            self._settle(exchange, step)
        if outcomes & {Outcome.PARTIAL, Outcome.UNREAD}:
            self._links.mark_served(step)
        if not notes.is_served and _succeeded(step):
            self._deliver_span(step, after_failure=Outcome.FAILED in outcomes)

    def _sent_beside(self, step: Step) -> list[Exchange]:
        """Return the exchanges of a model span that was not current when its request went out, if they are certain.

        They are if it was the last span started in the request's context, or if it has the reply's id.
        """
        origins = self._pool.sent_during(step)
        in_its_context = [exchange for exchange, origin in origins.items() if origin.latest_id == step.span_id]
        answered = [exchange for exchange in in_its_context if exchange.read().outcome is not Outcome.FAILED]
        if in_its_context and len(answered) <= 1 and not self._links.notes(step).has_open_sibling:
            return in_its_context
        with_its_id = [exchange for exchange in origins if _has_reply_id(step, exchange)]
        return with_its_id if len(with_its_id) == 1 else []

    def _settle(self, exchange: Exchange, step: Step) -> None:
        """Deliver or discard an exchange whose span has ended, or wait for its end."""
        outcome = exchange.read().outcome
        # A span that ended well and has a finish reason shows that the application read the reply's end.
        was_read = outcome is Outcome.UNREAD and _succeeded(step) and turn_content(step, registered()).finish_reason
        if outcome is Outcome.COMPLETE or was_read:
            self._deliver_wire(exchange, step)
        elif exchange.ended is None:
            # The span covered only the stream's opening, and the application may yet read it all.
            exchange.when_ended(partial(self._reply_ended, exchange, step))
            return
        self._pool.discard(exchange)

    def _deliver_wire(self, exchange: Exchange, step: Step) -> None:
        """Deliver the turn in an exchange, unless its request is not JSON or another thread was first."""
        request = exchange.request()
        _, response, reply = exchange.read()
        if request is None or not self._pool.discard(exchange):
            return
        turn = TurnKey.of(step, request, reply.message(), exchange)
        self._links.notes(step).wire_turns.append(turn)
        answer = DebugResponse(response, reply.finish_reason, reply.reasoning, "wire")
        self._deliver(step, turn, DebugRequest(request, "wire"), answer)

    def _deliver_span(self, step: Step, after_failure: bool) -> None:
        """Deliver the turn that a span has recorded, unless it came from the wire or shows no sign of an answer."""
        request, response, finish_reason, reasoning = turn_content(step, registered())
        turn = TurnKey.of(step, request, recorded_reply(response))
        if self._claim_wire_turn(step, turn):
            self._links.mark_served(step)
            return
        if response is None:
            # A cancelled span can end without an error, and a bare one may sit in one that has the content.
            _, output_tokens = tokens_of(registered().reader_for(step), step)
            is_wrapped = request is None and self._is_inside_model_call(step)
            shows_answer = finish_reason or output_tokens
            if after_failure or is_wrapped or not shows_answer:
                return
        answer = DebugResponse(bounded(response), finish_reason, reasoning)
        self._deliver(step, turn, DebugRequest(bounded(request)), answer)

    def _is_inside_model_call(self, step: Step) -> bool:
        has_model_parent = step.parent is not None and is_model_call(step.parent)
        return has_model_parent or self._links.notes(step).started_in_model_call

    def _claim_wire_turn(self, step: Step, turn: TurnKey) -> bool:
        """Return whether this span's turn has come from the wire already, under a span around it."""
        for ancestor in step.ancestors():
            wire_turns = self._links.notes(ancestor).wire_turns
            for wire_turn in list(wire_turns):
                if wire_turn.is_described_by(turn):
                    wire_turns.remove(wire_turn)
                    return True
        return False

    def _deliver(self, step: Step, turn: TurnKey, request: DebugRequest, response: DebugResponse) -> None:
        """Number a turn within its run and give it to the sink, unless another instrumentation has reported it."""
        self._links.mark_served(step)
        root, section = self._links.place(step)
        run = self._links.notes(root)
        if isinstance(self._sink, QueuedSink):
            self._sink.resource = cast(Any, root.span.resource)
        # The turns of one run may end on several threads at once.
        with run.lock:
            for earlier in run.run_turns:
                if earlier.is_twin_of(turn):
                    earlier.scopes.add(step.scope)
                    return
            run.run_turns.append(turn)
            run.turn_count += 1
            turn_index = run.turn_count
            for event in (request, response):
                self._tell_sink(invocation_id(root), section, turn_index, event)

    def _tell_sink(self, execution: str, section: str, turn_index: int, event: DebugRequest | DebugResponse) -> None:
        """Call the sink. Its errors are counted, and only `KeyboardInterrupt` reaches the application."""
        if self._is_closed:
            return
        if is_cut(event.body):
            self._counters.problem("debug_body_cut")
        # A sink that calls a model must not be told of that call.
        token = inside_capture.set(True)
        try:
            on_event: Callable[..., object] = self._sink.on_event
            result = on_event(execution, section, turn_index, event)
            if inspect.iscoroutine(result):
                result.close()
                self._counters.problem("debug_sink_error", "on_event must not be async")
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            self._counters.problem("debug_sink_error", type(error).__name__)
        finally:
            inside_capture.reset(token)


def _id_of(step: Step | None) -> int:
    return 0 if step is None else step.span_id


def _has_reply_id(step: Step, exchange: Exchange) -> bool:
    """Return whether the id that the provider gave this reply stands anywhere in the span's attributes."""
    reply_id = exchange.read().reply.id or ""
    if len(reply_id) < _MIN_UNIQUE_ID_LENGTH:
        return False
    return any(reply_id in value for value in step.attributes.values() if isinstance(value, str))


def _succeeded(step: Step) -> bool:
    # Wrappers of a stream end their span while they handle the end of the iteration.
    raised = step.raised is not None and not issubclass(step.raised, (StopIteration, StopAsyncIteration))
    return not raised and has_completed(step, registered())
