"""An AI span that is just like an earlier one takes a short path, which must export what the long one does."""

import itertools
import json
from unittest import mock

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import SpanLimits

from agent_capture.guard.ai_spans import AISpans
from tests.support.pipeline import Pipeline
from tests.support.runs import SECRET

SCOPES = [
    "app",
    "pydantic-ai",
    "opentelemetry.instrumentation.langchain",
    "openinference.instrumentation.langchain",
    "openinference.instrumentation.autogen_agentchat",
    "@arizeai/openinference-instrumentation-langchain",
]
VALUES = {
    "gen_ai.operation.name": ["chat", "invoke_agent", "execute_tool"],
    "openinference.span.kind": ["CHAIN", "AGENT", "TOOL", "LLM"],
    "traceloop.span.kind": ["task", "agent"],
    "spring.ai.kind": ["advisor", "chat_client"],
    "metadata": ["{}", '{"lc_agent_name":"step"}', '{"lc_agent_name": "step"}'],
    "gen_ai.tool.name": ["lookup", "查询"],
    "output.value": ["done", "Error: tool 'lookup' not found in any workbench"],
    "gen_ai.usage.input_tokens": ["12", "4111111111111111"],
    "gen_ai.response.finish_reasons": [("stop",), (SECRET,)],
    "acme.stop_reason": ["stop"],
    "error.type": ["ValueError"],
}
ANY_VALUE = [1, 2.5, True, "", SECRET, (1, 2)]
LIMITS = [{}, {"max_events": 0}, {"max_attribute_length": 9}, *({"max_span_attributes": n} for n in (0, 1, 2, 3))]
MAKES_UP_A_TOOL = {
    "gen_ai.operation.name": "chat",
    "gen_ai.tool.definitions": json.dumps([{"name": "other"}]),
    "gen_ai.output.messages": json.dumps([{"parts": [{"type": "tool_call", "name": "查询"}]}]),
}


@st.composite
def alike_spans(draw):
    """The attributes of a few spans that have the same keys. Each differs from the last in one value."""
    keys = draw(st.lists(st.sampled_from(list(VALUES)), min_size=1, max_size=4, unique=True))
    spans = [{key: draw(st.sampled_from(VALUES[key])) for key in keys}]
    for key in draw(st.lists(st.sampled_from(keys), min_size=1, max_size=4)):
        spans.append({**spans[-1], key: draw(st.sampled_from(VALUES[key]) | st.sampled_from(ANY_VALUE))})
    return spans


def exported(scope, spans, limits):
    """Make each span three times, and return them as they go on the wire."""
    with Pipeline(span_limits=SpanLimits(**limits)) as pipeline:
        ids = pipeline.tracer_provider.id_generator
        ids.generate_span_id = ids.generate_trace_id = itertools.count(1).__next__
        tracer = pipeline.tracer(scope)
        for attributes in spans:
            for _ in range(3):
                tracer.start_span("step", attributes=attributes, start_time=1).end(2)
        return list(encode_spans(pipeline.spans()).resource_spans[0].scope_spans)


@settings(max_examples=40)
@given(st.sampled_from(SCOPES), alike_spans(), st.sampled_from(LIMITS))
@example("app", [{"gen_ai.operation.name": kind} for kind in ("invoke_agent", 1)], {})
@example("app", [{"spring.ai.kind": kind} for kind in ("advisor", "chat_client")], {})
@example(SCOPES[-1], [{"openinference.span.kind": "CHAIN", "metadata": each} for each in VALUES["metadata"]], {})
@example("app", [{"gen_ai.tool.name": "查询"}, MAKES_UP_A_TOOL, {"gen_ai.tool.name": "查询"}], {})
def test_the_short_path_exports_what_the_long_path_does(scope, spans, limits):
    with mock.patch.object(AISpans, "precedent", return_value=None):
        by_long_path = exported(scope, spans, limits)
    assert exported(scope, spans, limits) == by_long_path


@pytest.mark.parametrize("operation", VALUES["gen_ai.operation.name"])
def test_a_plain_span_does_take_the_short_path(operation):
    def span(number):
        return {"gen_ai.operation.name": operation, "gen_ai.usage.input_tokens": number, "input.value": f"{number}"}

    with mock.patch.object(AISpans, "edit", autospec=True, side_effect=AISpans.edit) as long_path:
        exported("pydantic-ai", map(span, range(5)), {})
    assert [call.args[1].span.name for call in long_path.mock_calls].count("step") == 2
