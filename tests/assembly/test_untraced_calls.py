"""Tool calls that no span shows: the provider's own, and those whose span was lost or never made."""

import json

import pytest

from agent_capture import ToolActivity
from tests.readers.spans import Capture, asks, done, said, told

OPENAI_AGENTS = "opentelemetry.instrumentation.genai.openai_agents"
ANSWER = {"type": "text", "text": "Sunny."}
QUERY = {"query": "Paris"}
UNAVAILABLE = {"type": "web_search_tool_result_error", "error_code": "unavailable"}


def assistant(*parts):
    return [{"role": "assistant", "content": [*parts, ANSWER]}]


def response(*items):
    return {"object": "response", "output": [*items, {"type": "message", **assistant()[0]}]}


def calls_of(capture):
    event = capture.event()
    assert [(call.name, call.error) for call in event.tool_outline] == [(c.name, c.error) for c in event.tool_calls]
    return list(event.tool_calls)


PROVIDER_CALLS = {
    "conventions": (
        assistant(
            {"type": "server_tool_call", "id": "1", "name": "web_search", "server_tool_call": {"input": QUERY}},
            {"type": "server_tool_call_response", "id": "1", "server_tool_call_response": {"content": UNAVAILABLE}},
        ),
        ToolActivity("web_search", QUERY, UNAVAILABLE, True),
    ),
    "conventions, with the result inside": (
        assistant(
            {"type": "server_tool_call", "id": "0", "name": "list", "server_tool_call": {"type": "mcp_list_tools"}},
            {"type": "server_tool_call", "id": "1", "name": "find", "server_tool_call": {"error": "down"}},
        ),
        ToolActivity("find", None, "down", True),
    ),
    "anthropic": (
        assistant(
            {"type": "server_tool_use", "id": "1", "name": "web_search", "input": QUERY},
            {"type": "web_search_tool_result", "tool_use_id": "1", "content": UNAVAILABLE},
        ),
        ToolActivity("web_search", QUERY, UNAVAILABLE, True),
    ),
    "anthropic's mcp": (
        assistant(
            {"type": "mcp_tool_use", "id": "1", "name": "find", "input": QUERY},
            {"type": "mcp_tool_result", "tool_use_id": "1", "is_error": True, "content": [ANSWER]},
        ),
        ToolActivity("find", QUERY, "Sunny.", True),
    ),
    "known by its id": (assistant(asks("srvtoolu_1", "web_search", **QUERY)), ToolActivity("web_search", QUERY)),
    "known by its name": (assistant(asks("ws_1", "web_search_call", **QUERY)), ToolActivity("web_search", QUERY)),
    "known by its result": (
        assistant(asks("1", "run_code"), *told("1", "2")["parts"]),
        ToolActivity("run_code", {}, 2),
    ),
    "pydantic ai": (
        assistant(
            asks("1", "web_search", **QUERY) | {"builtin": True},
            {"type": "tool_call_response", "id": "1", "builtin": True, "result": {"status": "failed"}},
        ),
        ToolActivity("web_search", QUERY, {"status": "failed"}, True),
    ),
    "responses search": (
        response({"type": "web_search_call", "id": "1", "status": "completed", "action": QUERY}),
        ToolActivity("web_search", QUERY),
    ),
    "responses code": (
        response({"type": "code_interpreter_call", "id": "1", "status": "failed", "code": "1/0"}),
        ToolActivity("code_interpreter", {"code": "1/0"}, None, True),
    ),
    "responses mcp": (
        response({"type": "mcp_call", "id": "1", "name": "find", "arguments": json.dumps(QUERY), "output": "found"}),
        ToolActivity("find", QUERY, "found"),
    ),
    "responses image": (
        response({"type": "image_generation_call", "id": "1", "result": "QUJD" * 99}),
        ToolActivity("image_generation", None, "[image]"),
    ),
    "gemini": (
        assistant(
            {"executable_code": {"code": "1/0"}},
            {"code_execution_result": {"outcome": "OUTCOME_FAILED", "output": "division by zero"}},
        ),
        ToolActivity("code_execution", {"code": "1/0"}, "division by zero", True),
    ),
}


@pytest.mark.parametrize("shape", PROVIDER_CALLS)
def test_a_call_that_the_provider_runs_is_listed_and_is_no_pause(shape):
    reply, call = PROVIDER_CALLS[shape]
    capture = Capture(OPENAI_AGENTS)
    with capture.agent():
        done(capture.chat("q", reply))
    assert calls_of(capture) == [call]
    event = capture.event()
    assert (event.status, event.output_text, event.conversation.turns[0].tool_calls) == ("completed", "Sunny.", ())


def test_openinference_has_hosted_tools_only_in_the_whole_response():
    capture = Capture("openinference.instrumentation.openai")
    body = {"id": "r", **response({"type": "mcp_call", "id": "1", "name": "find", "error": "down"})}
    model = {
        "openinference.span.kind": "LLM",
        "llm.output_messages.0.message.content": "Sunny.",
        "output.value": json.dumps(body, separators=(",", ":")),
    }
    with capture.agent(scope="app"):
        done(capture.start("Response", model))
    assert calls_of(capture) == [ToolActivity("find", None, "down", True)]


def test_a_provider_that_asks_for_approval_has_paused_the_run():
    capture = Capture(OPENAI_AGENTS)
    with capture.agent():
        done(capture.chat("q", {"output": [{"type": "mcp_approval_request", "id": "1", "name": "refund"}]}))
    assert (capture.event().status, calls_of(capture)) == ("interrupted", [])


def test_a_providers_call_that_has_a_span_too_counts_once():
    capture = Capture()
    with capture.agent(), capture.chat("q", PROVIDER_CALLS["anthropic"][0]):
        done(capture.tool("web_search", QUERY, "found", call_id="1"))
    assert calls_of(capture) == [ToolActivity("web_search", QUERY, "found")]


@pytest.mark.parametrize("ids", ["abc", ("", "", ""), "xxx"], ids=["distinct", "empty", "repeated"])
@pytest.mark.parametrize("traced", ["", "a", "b", "ca", "cba"])
def test_calls_with_and_without_spans_each_get_their_own_result(ids, traced):
    capture, id_of = Capture(), dict(zip("abc", ids, strict=True))
    request = said("assistant", *(asks(id_of[host], host=host) for host in "abc"))
    with capture.agent():
        done(capture.chat("q", [request]))
        done(*(capture.tool(arguments={"host": host}, call_id=id_of[host]) for host in traced))
        done(capture.chat([request, *(told(id_of[host], f"{host} is up") for host in "abc")], "a"))
    calls = sorted(calls_of(capture), key=lambda call: call.arguments["host"])
    assert calls == [ToolActivity("search", {"host": host}, f"{host} is up") for host in "abc"]


def test_a_call_without_a_span_keeps_its_place():
    capture, request = Capture(), said("assistant", *(asks(name, name) for name in "abc"))
    with capture.agent():
        done(capture.chat("q", [request]), capture.tool("b", call_id="b"))
        done(capture.chat([request, *(told(name, "done") for name in "abc")], "a"))
    assert [call.name for call in calls_of(capture)] == ["a", "b", "c"]


def test_a_request_with_neither_a_span_nor_a_result_was_not_run():
    capture, request = Capture(), said("assistant", asks("1"), asks("2", "refund"))
    with capture.agent():
        done(capture.chat("q", [request]), capture.tool(call_id="1"), capture.chat([request, told("1", "r")], "a"))
    assert [call.name for call in calls_of(capture)] == ["search"]


def test_a_span_under_another_name_than_the_models_is_not_listed_twice():
    capture, request = Capture(), said("assistant", asks("1", "lookup"), asks("2", "refund"))
    with capture.agent():
        done(capture.chat("q", [request]), capture.tool("dispatch"))
        done(capture.chat([request, told("1", "r"), told("2", "r")], "a"))
    assert len(calls_of(capture)) == 2


@pytest.mark.parametrize(
    ("asked", "answered"),
    [
        (
            {
                "role": "assistant",
                "tool_calls": [{"id": "1", "type": "custom", "custom": {"name": "sql", "input": "x"}}],
            },
            {"role": "tool", "tool_call_id": "1", "content": "one row"},
        ),
        (
            {"type": "custom_tool_call", "call_id": "1", "name": "sql", "input": "x"},
            {"type": "custom_tool_call_output", "call_id": "1", "output": "one row"},
        ),
    ],
    ids=["chat completions", "responses"],
)
@pytest.mark.parametrize("is_in_reply", [True, False])
def test_a_custom_call(asked, answered, is_in_reply):
    capture, question = Capture(), {"role": "user", "content": "q"}
    with capture.agent():
        done(capture.chat([question], [asked] if is_in_reply else None), capture.chat([question, asked, answered], "a"))
    assert calls_of(capture) == [ToolActivity("sql", "x", "one row")]
    assert [call.name for call in capture.event().conversation.turns[0].tool_calls] == ["sql"]


@pytest.mark.parametrize(("definitions", "error"), [('[{"name": "search"}]', True), ("", False)])
def test_a_made_up_tool_of_a_framework_that_traces_all_real_ones(definitions, error):
    capture, request = Capture(OPENAI_AGENTS, redactor=None), said("assistant", asks("1", "refund_jane"))
    with capture.agent():
        done(capture.chat("q", [request], {"gen_ai.tool.definitions": definitions}))
        done(capture.chat([request, told("1", "no such tool")], "a"))
    assert capture.record().tool_calls == (ToolActivity("tool", error=error),)


def test_calls_before_the_first_turn_and_after_the_last_hide_no_untraced_one():
    capture = Capture()
    request = said("assistant", asks("1", "lost"))
    with capture.agent("q"):
        done(capture.tool("prepare"), capture.chat("q", [request]))
        done(capture.chat([said("user", "q"), request, told("1", "r")], [said("assistant", asks("2", "submit"))]))
        done(capture.tool("submit", call_id="2"))
    assert [call.name for call in capture.event().tool_calls] == ["prepare", "lost", "submit"]


def test_geminis_search_is_a_call():
    capture, sources = Capture(), [{"web": {"title": "Trains"}}]
    grounding = {"web_search_queries": ["trains"], "grounding_chunks": sources}
    reply = {"content": {"role": "model", "parts": [{"text": "At nine."}]}, "grounding_metadata": grounding}
    with capture.agent("q"):
        done(capture.chat("q", reply))
    event = capture.event()
    [call] = event.tool_calls
    assert (call.name, call.arguments, call.result) == ("google_search", {"queries": ["trains"]}, sources)
    assert (event.status, event.output_text) == ("completed", "At nine.")
