import json

import pytest
from msgspec.structs import astuple

from agent_capture import Limits, ToolActivity
from tests.conventions.spans import Capture, asks, done, said, told

TEXT_PART = {"type": "text", "text": "no such order"}


def only_call(result=None, arguments=None, **settings):
    capture = Capture(**settings)
    with capture.agent("q"):
        done(capture.tool(arguments=arguments, result=result))
    [call] = capture.record().tool_calls
    return call


@pytest.mark.parametrize("redactor", [None, lambda record: record], ids=["structure", "content"])
@pytest.mark.parametrize(
    ("result", "error"),
    [
        ({"content": [TEXT_PART], "isError": True}, True),
        ({"content": [TEXT_PART], "isError": False}, False),
        ({"content": [{"type": "text", "text": '{"error": "gone"}'}], "isError": False}, True),
        ({"status": "error"}, True),
        ({"error": "gone"}, True),
        ("{'error': 'gone'}", True),
        ({"error": None, "status": "ok"}, False),
        ({"rows": [{"error": "part of the data"}]}, False),
        ("error: this is only prose", False),
    ],
)
def test_an_error_flag_in_a_result_whose_span_is_ok(result, error, redactor):
    assert only_call(result, redactor=redactor).error is error


@pytest.mark.parametrize(
    ("recorded", "value"),
    [
        ("plain text", "plain text"),
        ('"a JSON string"', "a JSON string"),
        ('"Hi," she said', '"Hi," she said'),
        ("[3] is a footnote", "[3] is a footnote"),
        ("42", 42),
        ("true", True),
        ("007", "007"),
        ("1.10", "1.10"),
        ("{'ok': True, 'ids': (1, 2), 'none': None}", {"ok": True, "ids": [1, 2], "none": None}),
        ("{'at': datetime.date(2026, 1, 2)}", "{'at': datetime.date(2026, 1, 2)}"),
        ("[__import__('os').getpid()]", "[__import__('os').getpid()]"),
        ('{"n": NaN}', {"n": "nan"}),
        (f'{{"n": {2**70}}}', {"n": 2**70}),
        ('{"t": "\\ud83d"}', {"t": "\ufffd"}),
        ({"content": [TEXT_PART], "isError": False}, "no such order"),
        ([TEXT_PART, {"type": "image", "data": "QUJD" * 99}], [TEXT_PART, "[image]"]),
        ([{"type": "file", "path": "a.txt"}], [{"type": "file", "path": "a.txt"}]),
    ],
)
def test_results_are_parsed_and_unwrapped(recorded, value):
    assert only_call(recorded).result == value


@pytest.mark.parametrize("depth", [65, 300, 100_000])
def test_json_that_is_nested_too_deeply_stays_text(depth):
    text = "[" * depth + "]" * depth
    assert only_call(text, text) == ToolActivity("search", text, text)


def test_the_depth_limit_can_be_lowered():
    call = only_call("[[[1]]]", "[[1]]", limits=Limits(max_json_depth=2))
    assert (call.arguments, call.result) == ([[1]], "[[[1]]]")


def test_a_call_that_raised_has_its_error_text_as_result():
    capture = Capture()
    with capture.agent("q"):
        done(capture.tool(arguments={"n": 1}, result="told to the model", error=ValueError("no such order")))
    assert capture.event().tool_calls == (ToolActivity("search", {"n": 1}, "no such order", True),)


def test_one_call_traced_by_two_instrumentations_counts_once():
    capture = Capture()
    inner = {"openinference.span.kind": "LLM", "llm.token_count.prompt": 10, "llm.token_count.completion": 3}
    with capture.agent("q"):
        with capture.chat("q"), capture.start("POST"):
            done(capture.start("Completion", inner | {"llm.output_messages.0.message.content": "a"}, "other"))
        with capture.tool("files_search", {"n": 1}):
            done(capture.tool("search", result={"isError": True}, scope="mcp-client"))
    event = capture.event()
    assert astuple(event.usage)[1:] == (1, 10, 3)
    assert event.output_text == "a"
    assert event.tool_calls == (ToolActivity("files_search", {"n": 1}, {"isError": True}, True),)


def test_attempts_inside_one_model_span_are_turns_but_its_tokens_count_once():
    capture = Capture()
    attempt = {"gen_ai.operation.name": "chat"}
    with capture.agent("q"), capture.chat("q", "a"):
        done(
            *(capture.start("chat", attempt, "client", error=OSError()) for _ in range(2)), capture.chat(scope="client")
        )
    assert (astuple(capture.event().usage)[1:], capture.event().output_text) == ((3, 10, 3), "a")


def test_a_tool_that_calls_itself_or_another_makes_several_calls():
    capture = Capture()
    with capture.agent("q"), capture.tool("walk", {"depth": 1}), capture.tool("walk", {"depth": 2}):
        done(capture.tool("read", scope="other"))
    assert [call.name for call in capture.event().tool_calls] == ["walk", "walk", "read"]


@pytest.mark.parametrize("spans", ["with ids", "without ids", "none"])
def test_what_tool_spans_lack_comes_from_the_messages(spans):
    capture = Capture()
    history = [said("user", "q")]
    with capture.agent():
        # Some servers number each turn's calls afresh.
        for pages in ((1, 2), (3,)):
            request = said("assistant", *(asks(f"c{n}", page=page) for n, page in enumerate(pages)))
            done(capture.chat(history, [request]))
            history += [request, *(told(f"c{n}", json.dumps({"error": page == 2})) for n, page in enumerate(pages))]
            for n in range(len(pages) if spans != "none" else 0):
                done(capture.tool(call_id=f"c{n}" if spans == "with ids" else None))
        done(capture.chat(history, "a"))
    event = capture.event()
    assert event.tool_calls == tuple(ToolActivity("search", {"page": n}, {"error": n == 2}, n == 2) for n in (1, 2, 3))
    assert [call.error for call in event.tool_outline] == [False, True, False]


def test_positional_arguments_get_the_names_that_the_model_sent():
    capture = Capture("langfuse-sdk")
    kind, given = "langfuse.observation.type", "langfuse.observation.input"
    reply = json.dumps([said("assistant", asks("1", city="Oslo"), asks("2", city="Rome"))])
    with capture.start("helper", {kind: "agent"}):
        done(capture.start("model", {kind: "generation", "langfuse.observation.output": reply}))
        for city in ("Rome", "Oslo"):
            done(capture.start("search", {kind: "tool", given: json.dumps({"args": [city], "kwargs": {}})}))
    assert [call.arguments for call in capture.event().tool_calls] == [{"city": "Rome"}, {"city": "Oslo"}]
