"""The name of a tool that does not exist is the model's text."""

import json

import pytest
from opentelemetry.sdk.trace import SpanProcessor

from tests.readers.spans import Capture, asks, done, said

MADE_UP = "refund_jane_doe"
_GENAI = ("execute_tool {}", "gen_ai.tool.name", {"gen_ai.operation.name": "execute_tool"})
_OPENINFERENCE = ("{}.run", "tool.name", {"openinference.span.kind": "TOOL"})
_OPENLLMETRY = ("BaseWorkflowAgent.task", "tool.name", {"traceloop.span.kind": "task"})
_LLAMAINDEX_RESULT = {"tool_output": {"raw_output": None, "is_error": True}, "return_direct": False}


def names_and_errors(capture):
    return [(call.name, call.error) for call in capture.record().tool_calls]


class Peeker(SpanProcessor):
    """Makes the guard look at each span as it starts, before anything says that its tool is unknown."""

    def on_start(self, span, parent_context=None):
        pass

    def force_flush(self, timeout_millis=0):
        return True


@pytest.mark.parametrize(
    ("scope", "form", "sign", "error"),
    [
        ("gcp.vertex.agent", _GENAI, {"gen_ai.tool.description": "Tool not found"}, KeyError()),
        ("strands.telemetry.tracer", _GENAI, {}, Exception(f"Unknown tool: {MADE_UP}")),
        (
            "openinference.instrumentation.autogen_agentchat",
            _OPENINFERENCE,
            {"output.value": f"Error: tool '{MADE_UP}' not found in any workbench"},
            None,
        ),
        ("openinference.instrumentation.crewai", _OPENINFERENCE, {"output.value": "Tool not found"}, None),
        (
            "opentelemetry.instrumentation.llamaindex",
            _OPENLLMETRY,
            {"traceloop.entity.output": json.dumps(_LLAMAINDEX_RESULT)},
            None,
        ),
    ],
)
def test_it_is_in_no_span_and_no_default_record(scope, form, sign, error):
    span_name, name_key, attributes = form
    capture = Capture(redactor=None)
    capture.tracer_provider.add_span_processor(Peeker())
    with capture.agent():
        for name, late, raised in [("refund", {}, KeyError()), (MADE_UP, sign, error)]:
            with capture.start(span_name.format(name), {name_key: name, **attributes}, scope, raised) as span:
                span.set_attributes(late)
    assert names_and_errors(capture) == [("refund", True), ("tool", True)]
    assert [call.name for call in capture.event().tool_calls] == ["refund", MADE_UP]
    capture.assert_no_leak(MADE_UP)


@pytest.mark.parametrize(
    ("definitions", "names"),
    [('[{"name": "refund"}]', ["refund", "tool"]), ("__REDACTED__", ["refund", MADE_UP]), ("", ["refund", MADE_UP])],
)
def test_without_tool_spans_the_definitions_tell_which_are_real(definitions, names):
    capture = Capture(redactor=None)
    request = said("assistant", asks("1", "refund"), asks("2", MADE_UP))
    with capture.agent():
        done(capture.chat("q", [request], {"gen_ai.tool.definitions": definitions}), capture.chat("q", "Done."))
    assert [call.name for call in capture.record().tool_calls] == names


@pytest.mark.parametrize(
    "failure", [{"error.type": "KeyError"}, {"gen_ai.tool.call.result": '{"isError": true}'}], ids=["type", "flag"]
)
@pytest.mark.parametrize("scope", ["autogen-core", "gcp.vertex.agent", "strands.telemetry.tracer"])
@pytest.mark.parametrize("name", ["refund Jane Doe", "山田さんに返金する"])
def test_prose_is_in_no_record_when_the_call_fails_without_an_error_status(name, scope, failure):
    capture = Capture(scope, redactor=None)
    with capture.agent(), capture.tool(name) as span:
        span.set_attributes(failure)
    assert names_and_errors(capture) == [("tool", True)]
