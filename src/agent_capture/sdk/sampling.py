"""Records the spans of unsampled runs, so that head sampling hides no failure. They are still not exported."""

import copy
from typing import Any

from opentelemetry.sdk.trace.sampling import ALWAYS_ON, Decision, ParentBased, Sampler, SamplingResult
from opentelemetry.trace import get_current_span

from agent_capture.guard.keys import Row
from agent_capture.sdk.positions import POSITIONS
from agent_capture.sdk.span_gate import SpanGate
from agent_capture.sdk.spans import RUN_NAMES

_AI_NAMES = (*RUN_NAMES, "chat ", "generate_content ", "text_completion ")


def recording(sampler: Sampler, scope: str, gate: SpanGate) -> Sampler:
    """Return a sampler like this one, which records AI spans. Only branches that can drop a span are wrapped."""
    if sampler is ALWAYS_ON:
        return sampler
    if type(sampler).should_sample is not ParentBased.should_sample:
        return RecordingSampler(sampler, scope, gate)
    wrapped = copy.copy(sampler)
    for name, branch in vars(sampler).items():
        if isinstance(branch, Sampler):
            setattr(wrapped, name, recording(branch, scope, gate))
    return wrapped


class RecordingSampler(Sampler):
    """Turns DROP into RECORD_ONLY for AI spans and what runs inside them.

    It does so with capture off too, because a run's error is kept out of the logs only if its span was seen.
    """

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
        try:
            if result.decision is Decision.DROP and self._is_needed(parent_context, name, attributes):
                # Up to SDK 1.45 a span starts with the result's attributes alone.
                return SamplingResult(Decision.RECORD_ONLY, attributes, result.trace_state)
        except Exception as error:
            self._gate.engine.fault("sampler_error", error)
        return result

    def get_description(self) -> str:
        return self._sampler.get_description()

    def _is_needed(self, parent_context: Any, name: str, attributes: Any) -> bool:
        """Return whether a span that is about to start may be AI telemetry, or is inside some."""
        engine = self._gate.engine
        # With `bare_calls`, any span may turn out to be the outermost one around a model call.
        if engine.settings.bare_calls or engine.guard.is_ai_scope(self._scope) or name.startswith(_AI_NAMES):
            return True
        if attributes and engine.guard.row_by_attributes(attributes) is not Row.OTHER:
            return True
        parent = get_current_span(parent_context).get_span_context()
        if not parent.is_valid:
            return False
        position = POSITIONS.find(parent[:2], parent_context, engine)
        return position is not None and position.is_in_ai()
