"""Record the spans of unsampled runs, so that head sampling hides no failure. They are still not exported.

Each tracer keeps the sampler and limits that it was made with, and old SDKs list their tracers nowhere. So
`Tracer.sampler` becomes a property, which fits out a tracer whose provider has a gate and leaves others as they are.
"""

import copy
from contextlib import suppress
from operator import attrgetter
from typing import Any

from opentelemetry.sdk.trace import Tracer
from opentelemetry.sdk.trace.sampling import ALWAYS_ON, Decision, ParentBased, Sampler, SamplingResult
from opentelemetry.trace import get_current_span

from agent_capture.readers import registry
from agent_capture.sdk.span_gate import SpanGate, gate_of
from agent_capture.sdk.spans import RUN_NAMES, is_ai

_GIVEN, _IN_EFFECT = "_agent_capture_given_sampler", "_agent_capture_sampler"
_AI_NAMES = (*RUN_NAMES, "chat ", "generate_content ", "text_completion ")
_DROP = Decision.DROP


class RecordingSampler(Sampler):
    """Turns DROP into RECORD_ONLY for AI spans and what runs inside them."""

    def __init__(self, sampler: Sampler, scope: str, gate: SpanGate) -> None:
        self._sampler = sampler
        self._scope = scope
        self._gate = gate

    def should_sample(
        self,
        parent_context: Any,
        trace_id: int,
        name: str,
        kind: Any = None,
        attributes: Any = None,
        links: Any = None,
        trace_state: Any = None,
    ) -> SamplingResult:
        # The SDK passes no `trace_state`, and not every sampler takes one.
        result = self._sampler.should_sample(parent_context, trace_id, name, kind, attributes, links)
        if result.decision is not _DROP:
            return result
        host = self._gate.host
        try:
            policy, tracker = host.policy, host.tracker
            # Also with capture off: an error's text is guarded only if its span was seen.
            if (
                policy.scopes[self._scope].is_ai
                or name.startswith(_AI_NAMES)
                or (attributes and policy.shapes[tuple(attributes)].is_ai)
                or (tracker.has_steps and tracker.is_inside_ai(_key(parent_context), lambda s: is_ai(s, policy)))
            ):
                # Up to 1.45 a span starts with the result's attributes alone.
                return SamplingResult(Decision.RECORD_ONLY, attributes, result.trace_state)
        except Exception as error:
            host.fault("sampler_error", error)
        return result

    def get_description(self) -> str:
        return self._sampler.get_description()


def _key(context: Any) -> Any:
    return get_current_span(context).get_span_context()[:2]


def _recording(sampler: Sampler, scope: str, gate: SpanGate) -> Sampler:
    """Only the branches that can drop are wrapped, so that a sampled span pays nothing."""
    if sampler is ALWAYS_ON:
        return sampler
    if type(sampler).should_sample is not ParentBased.should_sample:
        return RecordingSampler(sampler, scope, gate)
    wrapped = copy.copy(sampler)
    for name, branch in vars(sampler).items():
        if isinstance(branch, Sampler):
            setattr(wrapped, name, _recording(branch, scope, gate))
    return wrapped


class _FirstUse:
    """Consulted until a tracer has a wrapped sampler of its own."""

    def __get__(self, tracer: Any, owner: type) -> Any:
        if tracer is None:
            return self
        # A tracer that is older than the property has it in its dict.
        sampler = getattr(tracer, _GIVEN, None) or vars(tracer)["sampler"]
        gate = gate_of(tracer.span_processor)
        if gate is not None:
            tracer._span_limits = gate.lifted(tracer._span_limits)
            sampler = _recording(sampler, tracer._instrumentation_scope.name, gate)
            setattr(tracer, _IN_EFFECT, sampler)
        return sampler


def _set_sampler(tracer: Any, sampler: Sampler) -> None:
    # Each new tracer passes here, and an instrumentation makes its tracer before its framework runs.
    registry.watch_frameworks()
    setattr(tracer, _GIVEN, sampler)
    with suppress(AttributeError):
        delattr(tracer, _IN_EFFECT)


def watch_tracers() -> None:
    if _IN_EFFECT not in vars(Tracer):
        setattr(Tracer, _IN_EFFECT, _FirstUse())
        Tracer.sampler = property(attrgetter(_IN_EFFECT), _set_sampler)  # type: ignore[assignment]
