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


@pytest.mark.parametrize("name", [MADE_UP, "refund Jane Doe"])
def test_the_tools_on_offer_tell_where_the_telemetry_does_not(name):
    capture, peeked = Capture(redactor=None), []
    peeker = Peeker()
    peeker.on_start = lambda span, parent_context=None: peeked.append(span.to_json())
    capture.tracer_provider.add_span_processor(peeker)
    request = said("assistant", asks("1", "返金"), asks("2", name))
    with capture.agent():
        done(capture.chat("q", [request], {"gen_ai.tool.definitions": json.dumps([{"name": "返金"}])}))
        for each in ("返金", name, "run_by_the_application"):
            with capture.tool(each) as span:
                span.set_attribute("error.type", "KeyError")
    assert [call.name for call in capture.record().tool_calls][:3] == ["返金", "tool", "run_by_the_application"]
    assert capture.span("execute_tool 返金") and capture.span("execute_tool run_by_the_application")
    capture.assert_no_leak(name)
    assert name not in "".join(peeked)


def test_an_open_span_does_not_show_a_name_that_may_turn_out_to_be_made_up():
    capture, names = Capture("strands.telemetry.tracer", redactor=None), []
    peeker = Peeker()
    peeker.on_start = lambda span, parent_context=None: names.append(span.name)
    capture.tracer_provider.add_span_processor(peeker)
    for _ in range(2):
        done(capture.tool("refund"))
    assert names == ["execute_tool tool", "execute_tool refund"]


@pytest.mark.parametrize("name", ["look up order", "注文を検索"])
@pytest.mark.parametrize("scope", ["pydantic-ai", "autogen-core", "gcp.vertex.agent", "strands.telemetry.tracer"])
def test_a_real_tool_keeps_its_name_when_it_fails(name, scope):
    capture = Capture(scope, redactor=None)
    with capture.agent(), capture.tool(name) as span:
        span.set_attribute("error.type", "KeyError")
        if scope != "pydantic-ai":
            span.set_attribute("gen_ai.tool.description", "")
    assert names_and_errors(capture) == [(name, True)]
    assert capture.span(f"execute_tool {name}").attributes["gen_ai.tool.name"] == name
