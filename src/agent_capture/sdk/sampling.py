"""Record the spans of unsampled runs, so that head sampling hides no failure. They are still not exported.

Each tracer keeps the sampler that it was made with, and old SDKs list their tracers nowhere. So `Tracer.sampler`
becomes a property, which wraps the sampler of a tracer whose provider has a gate and leaves all others as they are.
"""

from operator import attrgetter
from typing import Any

from opentelemetry.sdk.trace import Tracer
from opentelemetry.sdk.trace.sampling import Decision, Sampler, SamplingResult
from opentelemetry.trace import get_current_span

from agent_capture.sdk.span_gate import SpanGate, gate_of, overflow
from agent_capture.sdk.spans import RUN_NAMES

_IN_EFFECT = "_agent_capture_sampler"
_AI_NAMES = (*RUN_NAMES, "chat ", "generate_content ", "text_completion ")
_DROP = Decision.DROP


class RecordingSampler(Sampler):
    """Turns DROP into RECORD_ONLY for AI spans and what runs inside them."""

    def __init__(self, tracer: Any, sampler: Sampler, gate: SpanGate) -> None:
        self.sampler = sampler
        self._gate = gate
        self._scope = tracer._instrumentation_scope.name
        self._attribute_limit = tracer._span_limits.max_span_attributes or float("inf")

    def should_sample(  # type: ignore[override,unused-ignore]
        self, parent_context: Any, trace_id: int, name: str, kind: Any = None, attributes: Any = None, *more: Any
    ) -> SamplingResult:
        result = self.sampler.should_sample(parent_context, trace_id, name, kind, attributes, *more)
        if result.decision is _DROP:
            if not self._is_part_of_run(parent_context, name, attributes):
                return result
            # Up to 1.45 a span starts with the result's attributes alone.
            result = SamplingResult(Decision.RECORD_ONLY, attributes, result.trace_state)
        if attributes and len(attributes) > self._attribute_limit:
            overflow.attributes = attributes
        return result

    def get_description(self) -> str:
        return self.sampler.get_description()

    def _is_part_of_run(self, parent_context: Any, name: str, attributes: Any) -> bool:
        host = self._gate.host
        try:
            policy, tracker = host.policy, host.tracker
            # Also with capture off: an error's text is guarded only if its span was seen.
            if policy.scopes[self._scope].is_ai or name.startswith(_AI_NAMES):
                return True
            if attributes and policy.shapes[tuple(attributes)].is_ai:
                return True
            return bool(tracker.steps) and tracker.is_inside_ai(
                get_current_span(parent_context).get_span_context().span_id, policy
            )
        except Exception as error:
            host.fault("sampler_error", error)
            return False


class _FirstUse:
    """Consulted until a tracer has a wrapped sampler of its own."""

    def __get__(self, tracer: Any, owner: type) -> Any:
        if tracer is None:
            return self
        sampler = vars(tracer)["sampler"]
        gate = gate_of(tracer.span_processor)
        if gate is not None:
            gate.learn_limits(tracer._span_limits)
            sampler = vars(tracer)[_IN_EFFECT] = RecordingSampler(tracer, sampler, gate)
        return sampler


def _set_sampler(tracer: Any, sampler: Sampler) -> None:
    vars(tracer)["sampler"] = sampler.sampler if isinstance(sampler, RecordingSampler) else sampler
    vars(tracer).pop(_IN_EFFECT, None)


def watch_tracers() -> None:
    if _IN_EFFECT not in vars(Tracer):
        setattr(Tracer, _IN_EFFECT, _FirstUse())
        Tracer.sampler = property(attrgetter(_IN_EFFECT), _set_sampler)  # type: ignore[assignment]
