"""Turns each successful model call into one pair of events: from the wire where the tap saw it, else from its span."""

from __future__ import annotations

import inspect
import os
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, cast

from opentelemetry import trace

from agent_capture.assembly.turns import has_completed, is_model_turn, turn_content
from agent_capture.background import inside_capture
from agent_capture.core.debug import DebugCapture, DebugRequest, DebugResponse
from agent_capture.core.span import SpanKey
from agent_capture.core.step import Step
from agent_capture.debug import tap
from agent_capture.debug.bodies import bounded, is_cut
from agent_capture.debug.conversation import recorded_reply
from agent_capture.debug.exchange import Exchange, Outcome
from agent_capture.debug.family import Family, is_agent, lineage, trace_id
from agent_capture.debug.matching import Delivered, Told, described_by, told
from agent_capture.debug.pool import ExchangePool, Origin
from agent_capture.debug.queued import QueuedSink
from agent_capture.pipeline.counters import Counters, logger
from agent_capture.readers.registry import reader_for
from agent_capture.terminal import one_line

_trackers: weakref.WeakSet[TurnTracker] = weakref.WeakSet()


class TurnTracker:
    """A turn is delivered as its reply ends if the context says whose it is, and otherwise as its span ends."""

    def __init__(
        self,
        sink: DebugCapture,
        ledger: Counters,
        find_step: Callable[[SpanKey], Step | None],
    ) -> None:
        self._sink = sink
        self._ledger = ledger
        self._new_family = partial(Family, find_step)
        self._closed = False
        self._reset()
        _trackers.add(self)
        destination = f"the sink {type(sink).__name__}"
        if isinstance(sink, QueuedSink):
            sink.attach(ledger)
            destination = sink.destination
        tap.listen(self._request_sent)
        logger.warning(
            "agent_capture: debug capture is on: raw, unredacted prompts and answers go to %s", one_line(destination)
        )

    def step_started(self, step: Step) -> None:
        self._family.started(step)

    def step_ended(self, step: Step) -> None:
        self._family.ended(step)
        if is_model_turn(step) and not inside_capture.get():
            self._model_span_ended(step)

    def open_step(self, key: SpanKey) -> Step | None:
        """The step of a span that is still open, also after its run has ended."""
        return self._family.open_steps.get(key[1])

    def force_flush(self, timeout_seconds: float) -> bool:
        return self._sink.force_flush(timeout_seconds * 1000) if isinstance(self._sink, QueuedSink) else True

    def close(self) -> None:
        self._closed = True
        tap.stop_listening(self._request_sent)
        self._pool.clear()
        if isinstance(self._sink, QueuedSink):
            self._sink.detach(self._ledger)

    def _reset(self) -> None:
        self._family = self._new_family()
        self._pool = ExchangePool(self._ledger)

    def _request_sent(self, body: bytes) -> Exchange | None:
        span = trace.get_current_span()
        if inside_capture.get() or not (self._family.open_steps or span.is_recording()):
            return None
        latest, owner, context = self._family.latest(), self._family.around(span), span.get_span_context()
        origin = Origin(
            context.trace_id, context.span_id, owner.span_id if owner else 0, latest.span_id if latest else 0
        )
        exchange = self._pool.admit(body, origin)
        # With nothing open below it, an agent is itself calling a model, which no instrumentation traces.
        if owner and (is_model_turn(owner) or (is_agent(owner) and not self._family.notes(owner).open_children)):
            exchange.when_ended(partial(self._reply_ended, exchange, owner))
        return exchange

    def _reply_ended(self, exchange: Exchange, owner: Step) -> None:
        """Called inside the application's HTTP client."""
        try:
            if exchange.read().outcome is Outcome.COMPLETE:
                self._deliver_wire(exchange, owner)
        except Exception as error:
            self._ledger.problem("debug_error", type(error).__name__)

    def _model_span_ended(self, step: Step) -> None:
        notes = self._family.notes(step)
        exchanges = self._pool.sent_under(step.span_id)
        if not exchanges and not notes.served:
            exchanges = self._sent_beside(step)
        outcomes = {exchange.read().outcome for exchange in exchanges}
        for exchange in exchanges:
            self._settle(exchange, step)
        if outcomes & {Outcome.PARTIAL, Outcome.UNREAD}:
            self._family.mark_served(step)
        if not notes.served and _succeeded(step):
            self._deliver_span(step, after_failure=Outcome.FAILED in outcomes)

    def _sent_beside(self, step: Step) -> list[Exchange]:
        """The exchange of a model span that was not current when its request went out."""
        origins = self._pool.sent_during(step, {each.span_id for each in lineage(step)})
        likely = [exchange for exchange, origin in origins.items() if origin.latest_id == step.span_id]
        attempts = [exchange for exchange in likely if exchange.read().outcome is not Outcome.FAILED]
        if len(attempts) <= 1 and likely and not self._family.notes(step).crowded:
            return likely
        for candidates in (likely, list(origins)):
            described = described_by(step, candidates, likely) if candidates else []
            if described and all(each.has_same_bodies(described[0]) for each in described[1:]):
                return described[:1]
        return []

    def _settle(self, exchange: Exchange, step: Step) -> None:
        outcome = exchange.read().outcome
        if outcome is Outcome.COMPLETE or (
            outcome is Outcome.UNREAD and _succeeded(step) and turn_content(step).finish_reason
        ):
            self._deliver_wire(exchange, step)
        elif exchange.ended is None:
            # The span covered only the stream's opening, and the application may yet read it all.
            exchange.when_ended(partial(self._reply_ended, exchange, step))
            return
        self._pool.discard([exchange])

    def _deliver_wire(self, exchange: Exchange, step: Step) -> None:
        request, (_, response, reply) = exchange.request(), exchange.read()
        if request is None or not self._pool.take(exchange):
            return
        self._family.notes(step).delivered.append(Delivered(exchange.started, exchange.ended, reply))
        exchange.release()
        events = DebugRequest(request, "wire"), DebugResponse(response, reply.finish_reason, reply.reasoning, "wire")
        self._deliver(step, told(step, request, reply, exchange), *events)

    def _deliver_span(self, step: Step, after_failure: bool) -> None:
        request, response, finish_reason, reasoning = turn_content(step)
        for each in lineage(step.parent):
            delivered = self._family.notes(each).delivered
            if same := next((turn for turn in list(delivered) if turn.is_described_by(step, response)), None):
                delivered.remove(same)
                self._family.mark_served(step)
                return
        if response is None:
            # A cancelled span can end without an error, and a bare one may sit in one that has the content.
            answered = finish_reason or reader_for(step).tokens(step)[1]
            wrapped = request is None and step.parent is not None and is_model_turn(step.parent)
            if after_failure or wrapped or not answered:
                return
        events = DebugRequest(bounded(request)), DebugResponse(bounded(response), finish_reason, reasoning)
        self._deliver(step, told(step, request, recorded_reply(response)), *events)

    def _deliver(self, step: Step, turn: Told, *events: DebugRequest | DebugResponse) -> None:
        self._family.mark_served(step)
        root, section = self._family.place(step)
        execution, run = f"{trace_id(root):032x}-{root.span_id:016x}", self._family.notes(root)
        if isinstance(self._sink, QueuedSink):
            self._sink.resource = cast(Any, root.span.resource)
        # The turns of one run may end on several threads at once.
        with run.lock:
            if same := next((each for each in list(run.told) if each.is_same_call(turn)), None):
                same.scopes.add(step.scope)
                return
            run.told.append(turn)
            run.turns = turn_index = run.turns + 1
            for event in () if self._closed else events:
                if is_cut(event.body):
                    self._ledger.problem("debug_body_cut")
                self._tell_sink(execution, section, turn_index, event)

    def _tell_sink(self, *arguments: Any) -> None:
        # A sink that calls a model must not be told of that call.
        token = inside_capture.set(True)
        try:
            on_event: Callable[..., object] = self._sink.on_event
            if inspect.iscoroutine(result := on_event(*arguments)):
                result.close()
                self._ledger.problem("debug_sink_error", "on_event must not be async")
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            self._ledger.problem("debug_sink_error", type(error).__name__)
        finally:
            inside_capture.reset(token)


def _succeeded(step: Step) -> bool:
    # Wrappers of a stream end their span while they handle the end of the iteration.
    raised = step.raised is not None and not issubclass(step.raised, (StopIteration, StopAsyncIteration))
    return not raised and has_completed(step)


def _forget_parents_turns() -> None:
    for tracker in _trackers:
        tracker._reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parents_turns)
